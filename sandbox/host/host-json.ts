import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { messageOf } from "../../shared/util/text.ts";
import { LEVELS, type LogLevels } from "./log.ts";

export interface QueueSettings {
  messageEncoding: "base64" | "none";
  batchSize: number;
  newBatchThreshold: number;
  maxPollingIntervalMs: number;
  /** The delay after a failed invocation, which host.json calls `visibilityTimeout`. */
  retryDelayMs: number;
  maxDequeueCount: number;
  /** How long a fetched message stays hidden. No setting changes it. */
  invisibilityMs: number;
}

export interface HostSettings {
  /** Absent when invocations may run for ever. */
  functionTimeoutMs?: number;
  routePrefix: string;
  queues: QueueSettings;
  logLevels: LogLevels;
}

export const MIN_POLL_MS = 100;
const TIME_SPAN = /^(?:(\d+)\.)?(\d{1,2}):(\d{2}):(\d{2}(?:\.\d+)?)$/;

const timeSpan = z
  .string()
  .regex(TIME_SPAN, "expected a time span such as 00:00:30")
  .transform((text) => {
    const [, days, hours, minutes, seconds] = TIME_SPAN.exec(text)!;
    return Math.round(
      (((Number(days ?? 0) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000,
    );
  });

const queues = z.object({
  messageEncoding: z
    .string()
    .toLowerCase()
    .pipe(z.enum(["base64", "none"]))
    .default("base64"),
  batchSize: z.int().min(1).max(32).default(16),
  newBatchThreshold: z.int().min(0).optional(),
  maxPollingInterval: timeSpan.pipe(z.number().min(MIN_POLL_MS, "must be at least 100 ms")).default(60_000),
  visibilityTimeout: timeSpan.default(0),
  maxDequeueCount: z.int().min(1).default(5),
});

const logLevels = z.record(
  z.string().toLowerCase(),
  z
    .string()
    .toLowerCase()
    .pipe(z.enum([...LEVELS, "none"])),
);

const hostJson = z.object({
  version: z.literal("2.0"),
  functionTimeout: z.union([timeSpan, z.literal("-1")], "expected a time span or -1").default(30 * 60_000),
  extensions: z
    .object({
      queues: queues.prefault({}),
      http: z.object({ routePrefix: z.string().default("api") }).prefault({}),
    })
    .prefault({}),
  logging: z.object({ logLevel: logLevels.default({}) }).prefault({}),
});

/** App settings such as `AzureFunctionsJobHost__logging__logLevel__Function` win over host.json. */
function logLevelsIn(appSettings: NodeJS.ProcessEnv): LogLevels {
  const entries = Object.entries(appSettings).flatMap(([name, level]) => {
    const [, category] = /^AzureFunctionsJobHost__logging__logLevel__(.+)/i.exec(name) ?? [];
    return category === undefined ? [] : [[category, level]];
  });
  const parsed = logLevels.safeParse(Object.fromEntries(entries));
  if (parsed.success) return parsed.data;
  throw new Error(`A log level in the app settings is not valid:\n${z.prettifyError(parsed.error)}`);
}

export function parseHostSettings(document: unknown, cores: number, appSettings: NodeJS.ProcessEnv = {}): HostSettings {
  const parsed = hostJson.safeParse(document);
  if (!parsed.success) throw new Error(`host.json is not valid:\n${z.prettifyError(parsed.error)}`);
  const { functionTimeout, extensions, logging } = parsed.data;
  const queue = extensions.queues;
  return {
    functionTimeoutMs: functionTimeout === "-1" ? undefined : functionTimeout,
    routePrefix: extensions.http.routePrefix,
    queues: {
      messageEncoding: queue.messageEncoding,
      batchSize: queue.batchSize,
      newBatchThreshold: queue.newBatchThreshold ?? Math.floor(queue.batchSize / 2) * cores,
      maxPollingIntervalMs: queue.maxPollingInterval,
      retryDelayMs: queue.visibilityTimeout,
      maxDequeueCount: queue.maxDequeueCount,
      invisibilityMs: 10 * 60_000,
    },
    logLevels: { ...logging.logLevel, ...logLevelsIn(appSettings) },
  };
}

export function readHostSettings(root: string): HostSettings {
  return parseHostSettings(readJson(join(root, "host.json")), availableParallelism(), process.env);
}

export function readJson(file: string): unknown {
  try {
    return JSON.parse(readFileSync(file, "utf8").replace(/^\uFEFF/, ""));
  } catch (error) {
    throw new Error(`Cannot read ${file}: ${messageOf(error)}`);
  }
}

export function appSetting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`The app setting ${name} is not set`);
  return value;
}

/** A binding may name an app setting as %NAME%. */
export function expandSettings(text: string): string {
  return text.replace(/%([^%]+)%/g, (_, name: string) => appSetting(name));
}
