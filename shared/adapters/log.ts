// pino, written through the invocation that is running, so that the host ties each line to it.
import { AsyncLocalStorage } from "node:async_hooks";
import { type LoggerOptions, pino } from "pino";
import type { Log } from "../ports.ts";
import { escapeCharacter, UNPRINTABLE } from "../util/text.ts";

const LEVELS = ["debug", "info", "warn", "error"] as const;

/** The part of the Functions invocation context that logging needs. */
interface InvocationLogger extends Record<(typeof LEVELS)[number], (line: string) => void> {
  invocationId: string;
}

export const invocations = new AsyncLocalStorage<InvocationLogger>();

export function createLog(level = "info"): Log {
  if (!(level in pino.levels.values) && level !== "silent")
    throw new Error(`BERTH_LOG_LEVEL must be one of ${LEVELS.join(", ")}.`);
  const write = (json: string): void => {
    // JSON escapes only the first 32 controls.
    const line = json.trimEnd().replace(UNPRINTABLE, escapeCharacter);
    const invocation = invocations.getStore();
    if (invocation === undefined) process.stderr.write(`${line}\n`);
    else invocation[LEVELS.find((name) => line.startsWith(`{"level":"${name}"`)) ?? "info"](line);
  };
  const options: LoggerOptions = {
    level,
    base: null,
    mixin: () => ({ invocationId: invocations.getStore()?.invocationId }),
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  };
  return pino(options, { write });
}
