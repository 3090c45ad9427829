// pino, written through the invocation that is running, so that the host ties each line to it.
import { AsyncLocalStorage } from "node:async_hooks";
import { pino } from "pino";
import type { Log } from "../ports.ts";

/** The part of the Functions invocation context that logging needs. */
export interface InvocationLogger {
  invocationId: string;
  debug(line: string): void;
  info(line: string): void;
  warn(line: string): void;
  error(line: string): void;
}

export const invocations = new AsyncLocalStorage<InvocationLogger>();

const LEVELS = ["debug", "info", "warn", "error"] as const;

export function createLog(level = "info"): Log {
  if (!(level in pino.levels.values) && level !== "silent")
    throw new Error(`BERTH_LOG_LEVEL must be one of ${LEVELS.join(", ")}.`);
  const write = (line: string): void => {
    const invocation = invocations.getStore();
    if (invocation === undefined) process.stderr.write(line);
    else invocation[LEVELS.find((name) => line.startsWith(`{"level":"${name}"`)) ?? "info"](line.trimEnd());
  };
  const mixin = (): object => ({ invocationId: invocations.getStore()?.invocationId });
  return pino(
    {
      level,
      base: null,
      mixin,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write },
  );
}
