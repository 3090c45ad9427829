// Runs the built `berth` command as a user would, with none of this process's settings.
import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

const CLI = fileURLToPath(new URL("../../dist/cli.mjs", import.meta.url));

export function startBerth(args: string[], { input = "", env = {} } = {}) {
  const child = spawn(process.execPath, [CLI, ...args], { env });
  const seen = { stdout: "", stderr: "" };
  child.stdout.on("data", (data) => (seen.stdout += data));
  child.stderr.on("data", (data) => (seen.stderr += data));
  child.stdin.end(input);
  const done = new Promise<number | null>((resolve) => child.on("close", resolve));
  return {
    seen,
    stop: (signal?: NodeJS.Signals) => child.kill(signal),
    result: done.then((code) => ({ code, ...seen })),
  };
}

export function berth(args: string[], options?: Parameters<typeof startBerth>[1]) {
  return startBerth(args, options).result;
}
