// What Berth remembers. Each field of a row has one writer, so steps can work on a Service side by side.
import type { Backoff, Repair } from "./backoff.ts";
import type { Failure } from "./failure.ts";
import type { Access, AddressUse, Holding, Intent, Opening } from "./intent/intent.ts";
import type { Labels } from "./selector.ts";
import type { Family } from "./values.ts";

/** Written by `service`: what the Service asks for. */
export interface Claim {
  uid: string;
  /** Starts its resources' names. A successor inherits it. */
  prefix: string;
  /** Tells this life of the record from an earlier one under the same name. */
  epoch: string;
  /** `held`: deleted, but its address and place wait for a successor. `gone`: a tombstone. */
  state: "active" | "held" | "gone";
  /** A fingerprint of the inputs that the rest was read from. */
  inputs: string;
  createdAt: number;
  changedAt: number;
  /** The last good one. */
  intent?: Intent | undefined;
  /** The labels that some configuration selects by. */
  labels?: Labels | undefined;
  allowed?: string[] | undefined;
  problem?: Failure | undefined;
  /** A failed search for a pinned public IP. */
  lookup?: Backoff | undefined;
  /** Served, but not quite as asked. */
  shortfall?: Failure | undefined;
  /** With a shortfall and no intent: the most that the security rules found in Azure may still admit. */
  closeTo?: Access | undefined;
  warnings?: string[] | undefined;
  paused?: "idle" | "editWaiting" | undefined;
  retry?: string | undefined;
  /** When it was last deleted or retried by hand, which overrides backoff. */
  urgedAt: number;
  retainSeconds?: number | undefined;
  heldUntil?: number | undefined;
  /** Private addresses that status showed when the record was rebuilt, though Azure held none. */
  reclaim?: string[] | undefined;
}

/** Written by `placement`: where the Service lives, and the intent that was let in there. */
export interface Assignment {
  epoch: string;
  /** A fingerprint of the claim that was last considered. */
  seen: string;
  /** Names a configuration, never a side. */
  configuration?: string | undefined;
  why?: string | undefined;
  uid?: string | undefined;
  intent?: Intent | undefined;
  /** Why the latest claim was not let in. */
  refusal?: Failure | undefined;
  /** During a move: what to go back to. */
  from?: { configuration: string; intent: Intent | undefined } | undefined;
  /** A move that Azure rejected. */
  setback?: Backoff | undefined;
}

export interface HeldAddress {
  family: Family;
  address: string;
  /** For a private address. */
  subnet?: string | undefined;
  /** It is another Service's, which this one pinned. */
  borrowed?: boolean | undefined;
}

/** Written by `address`, `balancer` or `firewall`: one Service's account with one Azure resource. */
export interface Entry<T> {
  /** What was last read back as Succeeded. */
  applied?: T | undefined;
  /** Set before a write and cleared by the read-back, so that no crash can hide a write. */
  writing?: boolean | undefined;
  /** All that Berth may have put there for this Service, and so may remove. */
  traces: string[];
  addresses?: HeldAddress[] | undefined;
  /** The Service's own failure. `rung` says how far down its fallbacks it has had to go. */
  backoff?: (Backoff & { rung?: number }) | undefined;
  /** A failure of the whole resource, which this Service waits for. */
  stalled?: Pick<Backoff, "failure" | "attempts"> | undefined;
  /** A stalled worker might still create the resource until then. */
  watchUntil?: number | undefined;
  /** What Azure refused and Berth does without: a private address that it could not have back, or a source. */
  forsaken?: string[] | undefined;
  repair?: Repair | undefined;
  warning?: string | undefined;
}

/** Written by `service`: what it has told Kubernetes. */
export interface Report {
  ingress: string[];
  notices: string[];
  /** The claim's `inputs` when it was last ready. */
  served?: string | undefined;
}

/** Written by `serviceSet` before it deletes a Service to recreate it. */
export interface Hold {
  uid: string;
  /** Unset while the recreation is under way. */
  until?: number | undefined;
}

export interface ServiceRecord {
  /** `namespace/name` */
  name: string;
  etag: string;
  claim: Claim;
  assignment: Assignment | undefined;
  /** By lower-case `group/name`. */
  addresses: Record<string, Entry<AddressUse>>;
  /** By load balancer name. */
  balancers: Record<string, Entry<Holding>>;
  firewall: Entry<Opening[]> | undefined;
  report: Report | undefined;
  hold: Hold | undefined;
}

/** An asynchronous ARM operation to ask after. */
export interface Operation {
  url: string;
  via: "status" | "location";
  startedAt: number;
  pollAt: number;
}

/** A write, recorded before it is sent. Without `operation`, nobody knows yet whether it arrived. */
export interface Flight {
  /** What `If-Match` carried. Absent for a creation. */
  etag?: string | undefined;
  operation?: Operation | undefined;
  riders: Rider[];
  /** Set when it writes a pool, not the resource itself. */
  pool?: string | undefined;
  /** For a pool, a fingerprint of its members. */
  inputs?: string | undefined;
  /** It only mends a Failed resource, so no rider is blamed if it fails. */
  restoring?: boolean | undefined;
}

export interface Rider {
  service: string;
  inputs: string;
  urgedAt: number;
  rung: number;
}

/** What `balancer` or `firewall` remembers of its resource. */
export interface WriterMemo {
  flight?: Flight | undefined;
  /** The ETag under which an unanswered write could still land. */
  doubt?: string | undefined;
  /** Backoff for `read`, for `write`, and for each `pool:<name>`, so that none waits on another. */
  gates?: Record<string, Backoff | undefined> | undefined;
  /** One of these Services had a batch rejected. */
  suspects?: string[] | undefined;
  /** How many earlier culprits may retry together. */
  stride?: number | undefined;
  /** A write was refused, so the resource needs another look even if nobody may retry yet. */
  review?: boolean | undefined;
  /** A fingerprint of the backends last seen, and of each pool as last left. */
  backends?: string | undefined;
  pools?: Record<string, string> | undefined;
  /** Repairs that are no one Service's, under the same keys as `gates`. */
  repairs?: Record<string, Repair | undefined> | undefined;
  outlook?: Outlook | undefined;
}

/** What placement needs to know of an existing load balancer, beyond Berth's own entries. */
export interface Outlook {
  foreignRules: number;
  foreignAddresses: string[];
  hasClusterPool: boolean;
}

export interface AddressMemo {
  /** Only those with a write in flight, or in trouble. */
  ips?: Record<string, WriterMemo> | undefined;
  /** The survey that `recheck` was last filled from. */
  surveyAt?: number | undefined;
  recheck?: string[] | undefined;
  /** What ARM last said was left in its token bucket. */
  budget?: { remaining: number; at: number } | undefined;
}

/** Written by `nodes`: which node backs which configuration. */
export interface Backends {
  nodes: Record<string, { configuration?: string | undefined; IPv4?: string | undefined; IPv6?: string | undefined }>;
  /** The configurations that nodes were shared among. */
  active: string[];
  /** For each Service's own pool, the nodes with an endpoint, or all of them while no slice is known. */
  local: Record<string, string[] | "all">;
}

/** Written by `adopt`: which cluster these records belong to. */
export interface Registration {
  identity?: Record<string, string> | undefined;
  backoff?: Backoff | undefined;
}

/** Written by `drift`. */
export interface Survey {
  at: number;
  /** Public IPs that are not as their records say. */
  suspects: string[];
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

export function occupies(entry: Entry<unknown> | undefined): boolean {
  return entry !== undefined && (entry.applied !== undefined || entry.writing === true);
}

export function entriesOf(record: ServiceRecord): Entry<unknown>[] {
  return [
    ...Object.values(record.addresses),
    ...Object.values(record.balancers),
    ...(record.firewall ? [record.firewall] : []),
  ];
}

/** An assignment left over from the record's earlier life counts for nothing. */
export function assignmentOf({ claim, assignment }: ServiceRecord): Assignment | undefined {
  return assignment?.epoch === claim.epoch && claim.state !== "gone" ? assignment : undefined;
}
