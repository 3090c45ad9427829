// How the writers' states are stored: a row for each load balancer, one for the security group, and one for all of each other kind.
import * as z from "zod";
import { equal, memoize, own } from "../../util/data.ts";
import type { Collection } from "../records.ts";
import { type Change, type Row, rowKey, splitRowKey } from "../rows.ts";
import {
  IDLE,
  ITSELF,
  type MachineDemand,
  type PendingWrite,
  pendingWriteOf,
  type SentItem,
  type TargetState,
  type WaveState,
  type WriterRow,
  type WriterState,
  type WriteStatus,
} from "../writer-state.ts";
import { STORED_BACKOFF, STORED_REPAIR } from "./failures.ts";
import { decodeValue, encodeValue, FLAG, mapOf, NUMBER, storedAs, storedObject, TEXT, TEXTS } from "./fields.ts";

const SENT_ITEM = storedObject<SentItem>(
  { service: TEXT, inputs: TEXT, retryRequestedAt: NUMBER, fallbackLevel: NUMBER, parts: TEXT.optional() },
  { retryRequestedAt: "urgedAt", fallbackLevel: "rung" },
);

const MACHINE_DEMAND = storedObject<MachineDemand>({
  pools: mapOf(
    z.discriminatedUnion("type", [
      z.object({ type: z.literal("join"), spared: TEXTS, removed: TEXTS, lastDeletionAt: NUMBER.optional() }),
      z.object({
        type: z.literal("leave"),
        because: z.enum(["ipBased", "deletion", "vacated"]),
        frontendsAndRules: TEXTS.optional(),
      }),
      z.object({ type: z.literal("keep") }),
    ]),
  ),
  unconverted: TEXTS.optional(),
  hadServices: FLAG,
  retryRequestedAt: NUMBER,
});

/** The released field names. `decodeWriter` shows what the code calls each. */
const STORED = z.object({
  flight: z
    .object({
      etag: TEXT.optional(),
      operation: z
        .object({
          url: TEXT,
          via: z.enum(["status", "location"]),
          startedAt: NUMBER,
          pollAt: NUMBER,
          notBefore: NUMBER.optional(),
        })
        .optional(),
      riders: z.array(SENT_ITEM),
      pool: TEXT.optional(),
      inputs: TEXT.optional(),
      restoring: FLAG,
      retryAll: FLAG,
      deletes: FLAG,
    })
    .optional(),
  review: FLAG,
  doubt: TEXT.optional(),
  // `gates` and `repairs` are keyed by `read`, `write` or `pool:<name>`, and `pools` and `children` by the bare name.
  gates: mapOf(STORED_BACKOFF).optional(),
  repairs: mapOf(STORED_REPAIR).optional(),
  pools: mapOf(TEXT).optional(),
  children: mapOf(
    z.object({
      waitingSince: NUMBER.optional(),
      writtenAt: NUMBER.optional(),
      cutOffSince: NUMBER.optional(),
      summary: z.object({ up: NUMBER, down: NUMBER, someUp: TEXTS, someDown: TEXTS }).optional(),
    }),
  ).optional(),
  childWentLast: FLAG,
  suspects: TEXTS.optional(),
  stride: NUMBER.optional(),
  restoreRejected: FLAG,
  backends: TEXT.optional(),
  outlook: z
    .object({
      foreignRules: NUMBER,
      foreignAddresses: TEXTS,
      linkedAddresses: TEXTS.optional(),
      hasClusterPool: z.boolean(),
    })
    .optional(),
  machineDemand: MACHINE_DEMAND.optional(),
  outstanding: z.array(z.object({ action: z.enum(["add", "change", "remove"]), what: TEXT })).optional(),
  pausedUntil: NUMBER.optional(),
});

type StoredWriter = z.output<typeof STORED>;

const POOL = "pool:";
const storedTarget = (target: string): string => (target === ITSELF ? "write" : POOL + target);

function statusFrom({ flight, review }: StoredWriter): WriteStatus {
  if (flight === undefined) return { type: review ? "answered" : "idle" };
  const { etag, operation, riders: items, pool: target = ITSELF, inputs, deletes } = flight;
  const repair = flight.retryAll ? "retryAll" : "restore";
  const write: PendingWrite = { target, etag, deletes, items, inputs, purpose: flight.restoring ? repair : "change" };
  return operation === undefined ? { type: "recorded", write } : { type: "polling", write, operation };
}

function decodeWriter(stored: StoredWriter): WriterState {
  const { gates = {}, repairs = {}, pools = {}, children = {} } = stored;
  const prefixed = [...Object.keys(gates), ...Object.keys(repairs)].filter((key) => key.startsWith(POOL));
  const names = new Set([
    ITSELF,
    ...Object.keys({ ...pools, ...children }),
    ...prefixed.map((key) => key.slice(POOL.length)),
  ]);
  const targets = [...names].map((name): [string, TargetState] => [
    name,
    {
      backoff: gates[storedTarget(name)],
      repair: repairs[storedTarget(name)],
      matched: own(pools, name),
      ...own(children, name),
    },
  ]);
  return {
    status: statusFrom(stored),
    unconfirmedEtag: stored.doubt,
    readBackoff: gates.read,
    targets: Object.fromEntries(targets.filter(([, target]) => !equal(target, {}))),
    childWentLast: stored.childWentLast,
    suspects: stored.suspects,
    retryBatchSize: stored.stride,
    restoreRejected: stored.restoreRejected,
    // A load balancer that was adopted and has not been planned since has seen no nodes.
    nodesSeen: stored.backends ?? (stored.outlook && ""),
    foreignUsage: stored.outlook,
    machineDemand: stored.machineDemand,
    outstanding: stored.outstanding,
    pausedUntil: stored.pausedUntil,
  };
}

function encodeWriter(state: WriterState): StoredWriter {
  const { status } = state;
  const write = pendingWriteOf(state);
  const targets = Object.entries(state.targets);
  return {
    flight: write && {
      etag: write.etag,
      operation: status.type === "polling" ? status.operation : undefined,
      riders: write.items,
      pool: write.target === ITSELF ? undefined : write.target,
      inputs: write.inputs,
      deletes: write.deletes,
      restoring: write.purpose !== "change" || undefined,
      retryAll: write.purpose === "retryAll" || undefined,
    },
    review: status.type === "answered" || undefined,
    doubt: state.unconfirmedEtag,
    gates: mapIfAny([
      ["read", state.readBackoff],
      ...targets.map(([name, { backoff }]) => [storedTarget(name), backoff] as const),
    ]),
    repairs: mapIfAny(targets.map(([name, { repair }]) => [storedTarget(name), repair])),
    pools: mapIfAny(targets.map(([name, { matched }]) => [name, matched])),
    children: mapIfAny(
      targets.map(([name, { waitingSince, writtenAt, cutOffSince, summary }]) => [
        name,
        (waitingSince ?? writtenAt ?? cutOffSince ?? summary) === undefined
          ? undefined
          : { waitingSince, writtenAt, cutOffSince, summary },
      ]),
    ),
    childWentLast: state.childWentLast,
    suspects: state.suspects,
    stride: state.retryBatchSize,
    restoreRejected: state.restoreRejected,
    backends: state.nodesSeen,
    outlook: state.foreignUsage,
    machineDemand: state.machineDemand,
    outstanding: state.outstanding,
    pausedUntil: state.pausedUntil,
  };
}

function mapIfAny<T>(pairs: readonly (readonly [string, T | undefined])[]): Record<string, T> | undefined {
  const present = pairs.filter((pair): pair is [string, T] => pair[1] !== undefined);
  return present.length > 0 ? Object.fromEntries(present) : undefined;
}

export const STORED_WRITER = storedAs(STORED, { decode: decodeWriter, encode: encodeWriter });

const WAVE = storedObject<WaveState & { states?: Record<string, WriterState> | undefined }>(
  {
    states: mapOf(STORED_WRITER).optional(),
    driftReportAt: NUMBER.optional(),
    recheck: TEXTS.optional(),
    budget: z.object({ remaining: NUMBER, at: NUMBER }).optional(),
  },
  { states: "ips", driftReportAt: "surveyAt" },
);

/** The row key of each collection's writers, and whether one row holds them all. */
export const WRITER_ROWS: Record<Collection, { key: string; holdsAll: boolean }> = {
  publicIps: { key: "address", holdsAll: true },
  balancers: { key: "balancer", holdsAll: false },
  securityGroups: { key: "firewall", holdsAll: false },
  privateLinks: { key: "privateLink", holdsAll: true },
  natSubnets: { key: "natSubnet", holdsAll: true },
};

/** `name` is that of the writing task. */
export function writerRowKey(collection: Collection, name: string): string {
  return rowKey(WRITER_ROWS[collection].key, name);
}

export const writerRowFrom = memoize(({ key, fields }: Row, collection: Collection): WriterRow => {
  if (WRITER_ROWS[collection].holdsAll) {
    const { states = {}, ...wave } = decodeValue(WAVE, fields.value, `Row ${key}`);
    return { states: new Map(Object.entries(states)), wave };
  }
  return {
    states: new Map([[splitRowKey(key).name, decodeValue(STORED_WRITER, fields.value, `Row ${key}`)]]),
    wave: {},
  };
});

export function putWriterRow(collection: Collection, name: string, { states, wave }: WriterRow): Change {
  const value = WRITER_ROWS[collection].holdsAll
    ? encodeValue(WAVE, { ...wave, states: mapIfAny([...states]) })
    : encodeValue(STORED_WRITER, states.get(name) ?? IDLE);
  return { op: "put", key: writerRowKey(collection, name), fields: { value } };
}
