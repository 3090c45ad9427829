// Everything in this folder runs on Node 20, before any package is installed.
import { spawn } from "node:child_process";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { constants as os } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/** A failure whose message is all that the user needs. */
export class SetupError extends Error {}

class Interrupted extends Error {
  constructor(signal) {
    super(`Interrupted by ${signal}.`);
    this.signal = signal;
  }
}

/** Searched for, because this file is also bundled into dist/. */
export const packageRoot = findRoot(dirname(fileURLToPath(import.meta.url)));

function findRoot(dir) {
  return existsSync(join(dir, "package.json")) || dirname(dir) === dir ? dir : findRoot(dirname(dir));
}

export function say(message) {
  process.stderr.write(`${message}\n`);
}

export function pathDirs() {
  return (process.env.PATH ?? "").split(delimiter).filter(Boolean);
}

export function isExecutable(file) {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

export function findProgram(name, dirs = pathDirs()) {
  return dirs.map((dir) => resolve(dir, name)).find(isExecutable);
}

/** Runs a program to its end, handing it the signals that this process gets meanwhile. */
export function run(command, args, options = {}) {
  return new Promise((done, fail) => {
    const child = spawn(command, args, { stdio: "inherit", ...options });
    let received;
    const forward = (signal) => {
      received = signal;
      child.kill(signal);
    };
    for (const signal of SIGNALS) process.on(signal, forward);
    child.on("error", (error) => fail(new SetupError(`Cannot run ${command}: ${error.message}`)));
    child.on("close", (code, signal) => {
      for (const name of SIGNALS) process.off(name, forward);
      done({ code, signal, received });
    });
  });
}

/** Runs one part of the set-up and says whether it worked. Its output goes to stderr: stdout is the command's. */
export async function runStep(command, args, options = {}) {
  const { code, received } = await run(command, args, { stdio: ["ignore", 2, 2], ...options });
  if (received) throw new Interrupted(received);
  return code === 0;
}

/** Ends this process the way that a child ended. */
export function exitLike({ code, signal }) {
  if (signal) process.kill(process.pid, signal);
  process.exit(signal ? 128 + os.signals[signal] : code);
}

export async function main(action) {
  try {
    await action();
  } catch (error) {
    if (error instanceof Interrupted) exitLike(error);
    if (!(error instanceof SetupError)) throw error;
    say(error.message);
    process.exit(1);
  }
}
