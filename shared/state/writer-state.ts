// What the driver remembers about one Azure resource between runs.
import type { Operation } from "../azure/resources.ts";
import { equal, own, withKey } from "../util/data.ts";
import type { Attempt, Backoff, Repair } from "./backoff.ts";

export interface WriterState {
  status: WriteStatus;
  /** The ETag under which a write that got no answer could still arrive. Any later write makes it harmless. */
  unconfirmedEtag?: string | undefined;
  readBackoff?: Backoff | undefined;
  /** The resource under ITSELF, and each child resource under its lower-case name. None waits on another's backoff. */
  targets: Readonly<Record<string, TargetState>>;
  /** Azure rejected a batch of these Services, and did not say which of them is at fault. */
  suspects?: string[] | undefined;
  /** How many Services whose specs were rejected before may be retried in one write. Unset means one. */
  retryBatchSize?: number | undefined;
  /** The resource is Failed, and Azure rejected even the specs that were last applied. */
  restoreRejected?: boolean | undefined;
  childWentLast?: boolean | undefined;
  /** For a resource that follows the nodes: a fingerprint of the backends that it was last planned for. */
  nodesSeen?: string | undefined;
  foreignUsage?: ForeignUsage | undefined;
  machineDemand?: MachineDemand | undefined;
  /** For a resource of the cluster: all that differed at its last read, whether or not Berth can write it. */
  outstanding?: Difference[] | undefined;
  /** For a resource of the cluster: no write goes before then, since its provider's bucket for it is low. */
  pausedUntil?: number | undefined;
}

export interface Difference {
  action: "add" | "change" | "remove";
  /** Such as `rule a1…-TCP-80`. */
  what: string;
}

/** What a load balancer's pools need of the nodes' machines. A pool that is left out is not Berth's to fill. */
export interface MachineDemand {
  /** By the pool's name. */
  pools: Record<string, PoolDemand>;
  /** The pools that are to be converted, and stay NIC-based because of a Private Link service. */
  unconverted?: string[] | undefined;
  /** Set once a Service is on the load balancer, and until it has no shared pool. It shows that those are Berth's. */
  hadServices?: boolean | undefined;
  /** The latest retry request of the load balancer's Services. */
  retryRequestedAt: number;
}

export type PoolDemand =
  /**
   * Of the departing nodes, the `spared` must be members, the `removed` must not, and the rest stay as they are.
   * `lastDeletionAt` is the time of the latest deletion of a Node that was known when the pool was read.
   */
  | { type: "join"; spared: string[]; removed: string[]; lastDeletionAt?: number | undefined }
  /** No machine may name the pool. */
  | LeaveDemand
  /** Every machine stays as it is, as during a conversion. */
  | { type: "keep" };

export type LeaveDemand =
  | { type: "leave"; because: "ipBased" }
  /** `frontendsAndRules` are those that the load balancer had when this was decided. */
  | { type: "leave"; because: "deletion" | "vacated"; frontendsAndRules?: string[] | undefined };

export type WriteStatus =
  | { type: "idle" }
  /** Stored before the write is sent. A run that finds this does not know whether Azure received it. */
  | { type: "recorded"; write: PendingWrite }
  /** Azure accepted the write, and its operation is running. */
  | { type: "polling"; write: PendingWrite; operation: Operation }
  /** The write has ended, and the resource must be read again before anything else can follow. */
  | { type: "answered" };

export interface PendingWrite {
  /** ITSELF, or a child resource's name. */
  target: string;
  /** The resource's ETag when the write was planned. Absent for a creation. */
  etag?: string | undefined;
  deletes?: boolean | undefined;
  /**
   * `change` carries Services' specs, and a rejection is blamed on one of them. The other two only repair a Failed
   * resource, and blame nobody: `restore` with the specs last applied, `retryAll` with every desired spec.
   */
  purpose: "change" | "restore" | "retryAll";
  items: SentItem[];
  /** For a child resource: a fingerprint of the content that is sent. */
  inputs?: string | undefined;
}

/** One Service's part in a write. */
export interface SentItem extends Attempt {
  service: string;
  fallbackLevel: number;
  /** A fingerprint of the parts that its spec needed then. They can change under the same spec, as when a node leaves. */
  parts?: string | undefined;
}

export interface TargetState {
  backoff?: Backoff | undefined;
  /** The last repair of something that is no one Service's, such as tags or a pool's members. */
  repair?: Repair | undefined;
  /** For a child resource: a fingerprint of the desired content when Azure was last known to match it. */
  matched?: string | undefined;
  /** Since when a child that differs has waited for its turn, or the resource itself for another that it names. */
  waitingSince?: number | undefined;
  /** For a child resource that differs: when it last had a turn. */
  writtenAt?: number | undefined;
  /** For a child resource: since when it has let no traffic through for want of a write. */
  cutOffSince?: number | undefined;
  summary?: PoolSummary | undefined;
}

/** A backend pool's members at its last read. */
export interface PoolSummary {
  up: number;
  /** With admin state Down. */
  down: number;
  /** The addresses of a limited number of each. A NIC counts by its node's address, or without a node by its name. */
  someUp: string[];
  someDown: string[];
}

/** What placement needs to know of an existing load balancer, beyond what Berth put there. */
export interface ForeignUsage {
  foreignRules: number;
  /** The address keys of frontends that something other than Berth's rules depends on. */
  foreignAddresses: string[];
  /** Those of them that carry a Private Link service, if the last plan looked. */
  linkedAddresses?: string[] | undefined;
  hasClusterPool: boolean;
}

/** What a step that writes many resources side by side remembers about them all. */
export interface WaveState {
  /** The drift report that `recheck` was last filled from. */
  driftReportAt?: number | undefined;
  /** Resources that the drift pass found changed, and that have not been read since. */
  recheck?: string[] | undefined;
  /** What ARM last said was left in its token bucket for writes. */
  budget?: WriteBudget | undefined;
}

export interface WriteBudget {
  remaining: number;
  at: number;
}

/** All that one writing task stores. */
export interface WriterRow {
  /** By the resource's key. */
  states: ReadonlyMap<string, WriterState>;
  wave: WaveState;
}

export const ITSELF = "";
export const IDLE: WriterState = { status: { type: "idle" }, targets: {} };

export function pendingWriteOf({ status }: WriterState): PendingWrite | undefined {
  return status.type === "recorded" || status.type === "polling" ? status.write : undefined;
}

export function pollTimeOf(state: WriterState | undefined): number | undefined {
  return state?.status.type === "polling" ? state.status.operation.pollAt : undefined;
}

export function targetStateOf(state: WriterState, target: string): TargetState {
  return own(state.targets, target) ?? {};
}

export function withTarget(state: WriterState, target: string, change: TargetState): WriterState {
  const changed = { ...targetStateOf(state, target), ...change };
  return { ...state, targets: withKey(state.targets, target, equal(changed, {}) ? undefined : changed) };
}

/** The backoffs of the resource as a whole: of reading it, of writing it, and of writing each child. */
export function backoffsOf(state: WriterState | undefined): Backoff[] {
  const writes = Object.values(state?.targets ?? {}).map(({ backoff }) => backoff);
  return [state?.readBackoff, ...writes].filter((backoff) => backoff !== undefined);
}
