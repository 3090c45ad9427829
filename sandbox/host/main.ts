import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { messageOf } from "../../shared/util/text.ts";
import { readHostSettings } from "./host-json.ts";
import { startTriggers } from "./host.ts";
import { captureOutput, createLog, type HostLog, isLogged, output } from "./log.ts";
import { functionsIn } from "./scale-groups.ts";
import { FunctionWorker } from "./worker.ts";

const DRAIN_MS = 8000;
const SETTLE_MS = 1000;

const { log: write, open } = createLog();

function readFlags(): { root: string; port: number; group: string | undefined; exitWithStdin: boolean } {
  const { values } = parseArgs({
    options: {
      root: { type: "string", default: "." },
      port: { type: "string", default: "0" },
      group: { type: "string" },
      "exit-with-stdin": { type: "boolean", default: false },
    },
  });
  if (!/^\d+$/.test(values.port) || Number(values.port) > 65535) throw new Error("--port must be from 0 to 65535");
  return {
    root: values.root,
    port: Number(values.port),
    group: values.group,
    exitWithStdin: values["exit-with-stdin"],
  };
}

async function main(): Promise<void> {
  const { root, port, group, exitWithStdin } = readFlags();
  const settings = readHostSettings(root);
  const log: HostLog = (record) => {
    if (isLogged(record, settings.logLevels)) write(record);
  };
  const ended = Promise.withResolvers<number>();
  const worker = new FunctionWorker({ root, log, timeoutMs: settings.functionTimeoutMs, onTimeout: crash });

  // When a worker dies, Azure's host returns its messages to the queue. Do the same, and let the parent restart this
  // process.
  function crash(reason: string): void {
    log({ level: "critical", category: "Host", message: reason });
    output.stderr(`${reason}\n`);
    worker.crash(reason);
    ended.resolve(1);
  }

  captureOutput(log);
  // Writes to stdout and stderr fail once the parent process has died.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => ended.resolve(0));
  const functions = await worker.start();
  const triggers = await startTriggers(group ? functionsIn(group, functions) : functions, settings, port);
  process.on("uncaughtException", (error) => crash(`Uncaught exception: ${error?.stack ?? messageOf(error)}`));
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => ended.resolve(0));
  if (exitWithStdin)
    process.stdin
      .on("close", () => ended.resolve(0))
      .on("end", () => ended.resolve(0))
      .resume();
  output.stdout(`listening on ${triggers.url}\n`);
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
  output.stdout("", () => process.exit(code));
}

main().catch((error: unknown) => output.stderr(`${messageOf(error)}\n`, () => exit(1)));
