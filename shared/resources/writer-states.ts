// Where recovery and the operator's commands find what the writers remember.
import type { State } from "../state/documents.ts";
import { type Collection, SECURITY_GROUP } from "../state/records.ts";
import type { WriterState } from "../state/writer-state.ts";

/** By the key that records use for the resource. Empty for a kind that has no collection. */
export function writerStatesOf(state: State, collection: Collection | undefined): ReadonlyMap<string, WriterState> {
  switch (collection) {
    case "publicIps":
      return new Map(Object.entries(state.address?.ips ?? {}));
    case "balancers":
      return state.balancers;
    case "securityGroups":
      return new Map(state.firewall && [[SECURITY_GROUP, state.firewall]]);
    case undefined:
      return new Map();
  }
}
