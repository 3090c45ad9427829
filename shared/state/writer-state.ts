// What a writer remembers about one Azure resource.
import type { Operation } from "../azure/resources.ts";
import type { Backoff, Repair } from "./backoff.ts";

/** A write, recorded before it is sent. Without `operation`, nobody knows yet whether it arrived. */
export interface PendingWrite {
  /** What `If-Match` carried. Absent for a creation. */
  etag?: string | undefined;
  operation?: Operation | undefined;
  items: SentItem[];
  /** Set when it writes a pool, not the resource itself. */
  pool?: string | undefined;
  /** For a pool, a fingerprint of its members. */
  inputs?: string | undefined;
  /** It only mends a Failed resource, so no rider is blamed if it fails. */
  restoring?: boolean | undefined;
}

export interface SentItem {
  service: string;
  inputs: string;
  retryRequestedAt: number;
  fallbackLevel: number;
}

/** What `balancer` or `firewall` remembers of its resource. */
export interface WriterState {
  pending?: PendingWrite | undefined;
  /** The ETag under which an unanswered write could still land. */
  unconfirmedEtag?: string | undefined;
  /** Backoff for `read`, for `write`, and for each `pool:<name>`, so that none waits on another. */
  backoffs?: Record<string, Backoff | undefined> | undefined;
  /** One of these Services had a batch rejected. */
  suspects?: string[] | undefined;
  /** How many earlier culprits may retry together. */
  retryBatchSize?: number | undefined;
  /** A write was refused, so the resource needs another look even if nobody may retry yet. */
  review?: boolean | undefined;
  /** A fingerprint of the backends last seen, and of each pool as last left. */
  backends?: string | undefined;
  pools?: Record<string, string> | undefined;
  /** Repairs that are no one Service's, under the same keys as `gates`. */
  repairs?: Record<string, Repair | undefined> | undefined;
  foreignUsage?: ForeignUsage | undefined;
}

/** What placement needs to know of an existing load balancer, beyond Berth's own entries. */
export interface ForeignUsage {
  foreignRules: number;
  foreignAddresses: string[];
  hasClusterPool: boolean;
}

export interface WaveState {
  /** Only those with a write in flight, or in trouble. */
  ips?: Record<string, WriterState> | undefined;
  /** The survey that `recheck` was last filled from. */
  driftReportAt?: number | undefined;
  recheck?: string[] | undefined;
  /** What ARM last said was left in its token bucket. */
  budget?: { remaining: number; at: number } | undefined;
}
