// What Berth remembers. Each field of a row has one writer, so steps can work on a Service side by side.
import type { Failure } from "../azure/failure.ts";
import type { Labels } from "../kubernetes/selector.ts";
import type { Family } from "../util/values.ts";
import type { Backoff, Repair } from "./backoff.ts";
import type { Access, Intent, LoadBalancerSpec, PublicIpSpec, SecurityRuleSpec } from "./specs.ts";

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
export interface AppliedState<T> {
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
  addresses: Record<string, AppliedState<PublicIpSpec>>;
  /** By load balancer name. */
  balancers: Record<string, AppliedState<LoadBalancerSpec>>;
  firewall: AppliedState<SecurityRuleSpec[]> | undefined;
  report: Report | undefined;
  hold: Hold | undefined;
}

export function occupies(entry: AppliedState<unknown> | undefined): boolean {
  return entry !== undefined && (entry.applied !== undefined || entry.writing === true);
}

export function appliedStatesOf(record: ServiceRecord): AppliedState<unknown>[] {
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
