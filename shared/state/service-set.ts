// What Berth remembers about a ServiceSet.
import type { MemberState } from "../kubernetes/service-set.ts";
import type { Backoff, Repair } from "./backoff.ts";

export interface Recreation {
  /** The Service's name within the set's namespace. */
  service: string;
  /** The UID of the Service to be deleted. */
  uid: string;
  /** The immutable fields that change. */
  fields: string[];
  /** The old Service's type, which the replacement keeps if the set states none. */
  type: string | undefined;
  /** When the delete was last sent, or about to be. */
  askedAt: number;
}

export interface SetBackoff extends Backoff {
  state: MemberState;
  /** The API server's HTTP status, if it was asked. */
  code?: number | undefined;
}

/** Written by `serviceSet`. The row exists only while there is something in it. */
export interface SetState {
  /** The ServiceSet's UID. */
  uid: string;
  recreation?: Recreation | undefined;
  /** By Service name. */
  backoffs: Record<string, SetBackoff>;
  repairs: Record<string, Repair>;
}
