import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { messageOf } from "../../shared/util/text.ts";
import { readHostSettings } from "./host-json.ts";
import { startTriggers } from "./host.ts";
import { captureConsole, createLog } from "./log.ts";
import { FunctionWorker } from "./worker.ts";

const DRAIN_MS = 8000;
const SETTLE_MS = 1000;

const { log, open } = createLog();

function readFlags(): { root: string; port: number; exitWithStdin: boolean } {
  const { values } = parseArgs({
    options: {
      root: { type: "string", default: "." },
      port: { type: "string", default: "0" },
      "exit-with-stdin": { type: "boolean", default: false },
    },
  });
  if (!/^\d+$/.test(values.port) || Number(values.port) > 65535) throw new Error("--port must be from 0 to 65535");
  return { root: values.root, port: Number(values.port), exitWithStdin: values["exit-with-stdin"] };
}

async function main(): Promise<void> {
  const { root, port, exitWithStdin } = readFlags();
  const settings = readHostSettings(root);
  const ended = Promise.withResolvers<number>();
  const worker = new FunctionWorker({ root, log, timeoutMs: settings.functionTimeoutMs, onTimeout: crash });

  // When a worker dies, Azure's host returns its messages to the queue. Do the same, and let the parent restart this
  // process.
  function crash(reason: string): void {
    log({ level: "critical", category: "Host", message: reason });
    process.stderr.write(`${reason}\n`);
    worker.crash(reason);
    ended.resolve(1);
  }

  captureConsole(log);
  // Writes to stdout and stderr fail once the parent process has died.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => ended.resolve(0));
  const triggers = await startTriggers(await worker.start(), settings, port);
  process.on("uncaughtException", (error) => crash(`Uncaught exception: ${error?.stack ?? messageOf(error)}`));
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => ended.resolve(0));
  if (exitWithStdin)
    process.stdin
      .on("close", () => ended.resolve(0))
      .on("end", () => ended.resolve(0))
      .resume();
  process.stdout.write(`listening on ${triggers.url}\n`);
  open();

  const code = await ended.promise;
  const drained = triggers.stop();
  if (await Promise.race([drained.then(() => false), delay(DRAIN_MS, true)])) {
    worker.crash("the host is shutting down");
    await Promise.race([drained, delay(SETTLE_MS)]);
  }
  await Promise.race([worker.terminate(), delay(DRAIN_MS)]);
  exit(code);
}

function exit(code: number): void {
  open();
  process.stdout.write("", () => process.exit(code));
}

main().catch((error: unknown) => process.stderr.write(`${messageOf(error)}\n`, () => exit(1)));
