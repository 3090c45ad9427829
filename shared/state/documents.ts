// What Berth remembers about a cluster as a whole. Each of these is one row.
import type { Departure } from "../kubernetes/nodes.ts";
import { fingerprint, memoize } from "../util/data.ts";
import type { Backoff } from "./backoff.ts";
import type { Collection, ServiceRecord } from "./records.ts";
import type { SetState } from "./service-set.ts";
import type { WaveState, WriterState } from "./writer-state.ts";

/** Written by `nodes`: which node backs which configuration. */
export interface Backends {
  nodes: Record<string, BackendNode>;
  /** The configurations that nodes were shared among. */
  active: string[];
  /** For each Service's own pool, the nodes with an endpoint, or all of them while no slice is known. */
  local: Record<string, string[] | "all">;
  /**
   * For each Local Service with a ready endpoint on a departing node: those nodes, and for each configuration one
   * node that has a ready endpoint and stays. That is enough to tell whether a pool would lose its last one.
   */
  readyEndpoints?: Record<string, string[]> | undefined;
  /** The cluster lists no eligible node. `nodes` stays as it was, and counts as gone once a later list confirms it. */
  emptyList?: { since: number; confirmed: boolean } | undefined;
}

export interface BackendNode {
  configuration?: string | undefined;
  IPv4?: string | undefined;
  IPv6?: string | undefined;
  departure?: Departure | undefined;
}

/** Written by `adopt`: which cluster these records belong to. */
export interface Registration {
  identity?: Record<string, string> | undefined;
  backoff?: Backoff | undefined;
}

/** Written, on condition of its ETag, by whichever step first runs with a changed configuration. */
export interface RecordedNames {
  /** By setting: every name that it has had, in the letter case that the records use. */
  spellings: Record<string, string[]>;
  /** The group that Berth writes its rules to. */
  securityGroup?: string | undefined;
  formerSecurityGroups: FormerSecurityGroup[];
}

/** A group that Berth wrote to before `securityGroupName` changed, and that may still hold its rules. */
export interface FormerSecurityGroup {
  name: string;
  leftAt: number;
  /** What Berth owned there at that time. */
  destinations: string[];
}

/** Written by `drift`. */
export interface DriftReport {
  at: number;
  /** Public IPs that are not as their records say. */
  changed: string[];
  orphans: string[];
  backoff?: Backoff | undefined;
}

/** Written by `sweep`. */
export interface Heartbeat {
  at: number;
  driftAt: number;
  services: number;
  pending: number;
  failing: number;
  oldestPendingSeconds: number;
  /** Why the latest sweep did not complete. The other fields are then from the last one that did. */
  trouble?: string | undefined;
  triedAt?: number | undefined;
}

export interface State {
  services: Map<string, ServiceRecord>;
  /** By collection, and then by the resource's key. */
  writers: Record<Collection, ReadonlyMap<string, WriterState>>;
  waves: Record<Collection, WaveState>;
  /** Only the sets that have something to remember. */
  sets: Map<string, SetState>;
  registration: Registration | undefined;
  names: RecordedNames | undefined;
  backends: Backends | undefined;
  driftReport: DriftReport | undefined;
  heartbeat: Heartbeat | undefined;
}

export function backendsFingerprint(backends: Backends | undefined): string {
  return backends === undefined ? fingerprint(backends) : fingerprintOnce(backends);
}

const fingerprintOnce = memoize((backends: Backends) => fingerprint(backends));
