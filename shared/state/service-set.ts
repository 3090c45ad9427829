// What Berth remembers about a ServiceSet.
import type { LineState } from "../kubernetes/service-set.ts";
import type { Backoff, Repair } from "./backoff.ts";

export interface Recreation {
  /** The Service's name within the set's namespace. */
  service: string;
  /** The one to be deleted. */
  uid: string;
  /** The immutable fields that change. */
  fields: string[];
  /** Its type, for a set that states none. */
  type: string | undefined;
  /** When the delete was last about to be sent. */
  askedAt: number;
}

export interface SetBackoff extends Backoff {
  state: LineState;
  /** The API server's HTTP status, if it was asked. */
  code?: number | undefined;
}

/** Written by `serviceSet`. The row exists only while there is something in it. */
export interface SetState {
  /** The set's. */
  uid: string;
  recreation?: Recreation | undefined;
  /** By Service name. */
  backoffs: Record<string, SetBackoff>;
  repairs: Record<string, Repair>;
}
