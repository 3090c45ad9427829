// Starts the stack's child processes, collects their logs, waits for them to be ready, and stops them.
import { spawn, type ChildProcessByStdio } from "node:child_process";
import { createWriteStream } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

export interface ChildOptions {
  name: string;
  command: string;
  args: string[];
  env?: Record<string, string>;
  cwd?: string;
  /** How long it gets to exit after SIGTERM. Use 0 for a process with no state, which is killed at once. */
  graceMs: number;
  onLine?: (line: string) => void;
}

const READY_TIMEOUT_MS = 120_000;
const TAIL_LINES = 15;
const INHERITED = ["HOME", "TMPDIR", "LANG", "TZ", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "BERTH_LOG_LEVEL"];

/**
 * Reads the current process groups, a line at a time. Its input ends when the launcher does, however
 * that happens; it then ends the groups of the last line and removes the folder named by $1.
 */
const REAPER = `
while read -r line; do groups=$line; done
alive() { for group in $groups; do kill -s 0 -- "-$group" && return; done; }
for group in $groups; do kill -s TERM -- "-$group"; done
tries=0
while [ -n "$groups" ] && [ $tries -lt 20 ] && alive; do sleep 0.1; tries=$((tries + 1)); done
for group in $groups; do kill -s KILL -- "-$group"; done
[ -z "$1" ] || rm -rf -- "$1"
`;

/** Only what is listed passes, so no child finds the user's Azure or Kubernetes credentials in a variable. */
function scrubbedEnvironment(): NodeJS.ProcessEnv {
  const PATH = [dirname(process.execPath), process.env.PATH ?? ""].join(delimiter);
  return { PATH, ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])) };
}

export class StackProcess {
  readonly name: string;
  readonly pid: number | undefined;
  /** Resolves with how it ended. */
  readonly exited: Promise<string>;
  ending: string | undefined;
  readonly #graceMs: number;
  readonly #tail: string[] = [];

  constructor({ name, command, args, env, cwd, graceMs, onLine }: ChildOptions, logDir: string | undefined) {
    // In its own process group it does not get the terminal's Ctrl-C, so the launcher controls the order of stopping.
    const child = spawn(command, args, { cwd, env: { ...scrubbedEnvironment(), ...env }, detached: true });
    this.name = name;
    this.pid = child.pid;
    this.#graceMs = graceMs;

    const log = logDir ? createWriteStream(join(logDir, `${name}.log`), { flags: "a" }) : undefined;
    log?.on("error", (error) => this.#tail.push(`(cannot write the log: ${error.message})`));
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        log?.write(`${line}\n`);
        if (this.#tail.push(line.slice(0, 400)) > TAIL_LINES) this.#tail.shift();
        onLine?.(line);
      });
    }

    child.on("error", (error) => this.#tail.push(error.message));
    // Kill the rest of its process group, so that no grandchild outlives it.
    child.once("exit", () => this.#signal("SIGKILL"));
    this.exited = new Promise((resolve) => {
      child.once("close", (code, signal) => {
        const ending = signal ? `was ended by ${signal}` : `exited with code ${code}`;
        this.ending = ending;
        if (log) log.end(() => resolve(ending));
        else resolve(ending);
      });
    });
  }

  failure(what: string): Error {
    const tail = this.#tail.map((line) => `\n  ${line}`).join("");
    return new Error(`${this.name} ${what}.${tail && ` Its log ends:${tail}`}`);
  }

  async stop(graceMs = this.#graceMs): Promise<void> {
    this.#signal(graceMs > 0 ? "SIGTERM" : "SIGKILL");
    const force = setTimeout(() => this.#signal("SIGKILL"), graceMs);
    await this.exited;
    clearTimeout(force);
  }

  #signal(signal: NodeJS.Signals): void {
    if (this.pid === undefined || this.ending) return;
    try {
      process.kill(-this.pid, signal);
    } catch {
      // The group is gone already.
    }
  }
}

export class Children {
  readonly #live = new Set<StackProcess>();
  readonly #logDir: string | undefined;
  readonly #aborter = new AbortController();
  readonly #reaper: ChildProcessByStdio<Writable, null, null>;
  readonly #reaperExited: Promise<unknown>;

  /** `tempDir` is removed after the last child has ended. */
  constructor({ logDir, tempDir = "" }: { logDir?: string; tempDir?: string | undefined } = {}) {
    this.#logDir = logDir;
    this.#reaper = spawn("/bin/sh", ["-c", REAPER, "berth-reaper", tempDir], {
      stdio: ["pipe", "ignore", "ignore"],
      env: scrubbedEnvironment(),
      detached: true,
    });
    this.#reaperExited = new Promise((resolve) => this.#reaper.once("close", resolve));
    // If someone ends the reaper, an orderly stop still works.
    this.#reaper.stdin.on("error", () => undefined);
  }

  get signal(): AbortSignal {
    return this.#aborter.signal;
  }

  start(options: ChildOptions): StackProcess {
    this.signal.throwIfAborted();
    const child = new StackProcess(options, this.#logDir);
    this.#live.add(child);
    this.#tellReaper();
    void child.exited.then(() => {
      this.#live.delete(child);
      this.#tellReaper();
    });
    return child;
  }

  /** Polls until `probe` gives something. A probe that throws means "not yet". */
  async waitFor<T>(child: StackProcess, probe: () => T | Promise<T>): Promise<NonNullable<T>> {
    const deadline = Date.now() + READY_TIMEOUT_MS;
    for (;;) {
      this.signal.throwIfAborted();
      if (child.ending) throw child.failure(`${child.ending} before it was ready`);
      if (Date.now() > deadline) throw child.failure(`was not ready within ${READY_TIMEOUT_MS / 1000} s`);
      const found = await Promise.resolve()
        .then(probe)
        .catch(() => undefined);
      if (found) return found;
      await sleep(50);
    }
  }

  /** Fails every wait, and every later start, with this reason. */
  abort(reason: unknown): void {
    this.#aborter.abort(reason);
  }

  /** Stops the children in reverse order of starting, so that none loses a process that it depends on. */
  async close(): Promise<void> {
    this.abort(new Error("The stack is stopping."));
    for (const child of [...this.#live].reverse()) await child.stop();
    this.#reaper.stdin.end("\n");
    await this.#reaperExited;
  }

  #tellReaper(): void {
    const { stdin } = this.#reaper;
    if (stdin.writable) stdin.write(`${[...this.#live].flatMap((child) => child.pid ?? []).join(" ")}\n`);
  }
}
