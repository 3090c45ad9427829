// What is remembered of failures and repairs. runner/backoff.ts decides how long each waits.
import type { Failure } from "../azure/failure.ts";

export interface Backoff {
  failure: Failure;
  attempts: number;
  notBefore: number;
  /** A fingerprint of what was attempted. */
  inputs: string;
  /** The claim's `retryRequestedAt` at the time of the attempt. Only a later one overrides this backoff. */
  retryRequestedAt: number;
}

export type Attempt = Pick<Backoff, "inputs" | "retryRequestedAt">;

/** Something put back after another tool changed it. Putting the same thing back again waits longer each time. */
export interface Repair {
  what: string;
  /** A fingerprint of the desired state, so that the count starts again after an edit. */
  inputs: string;
  at: number;
  count: number;
  notBefore: number;
}

export type Drift = Pick<Repair, "what" | "inputs">;
