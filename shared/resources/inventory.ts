// All that Azure holds for one cluster, as `adopt`, `drift` and `berth purge` read it.
import type { Resource } from "../azure/resources.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { State } from "../state/documents.ts";

export interface Inventory {
  /** By ARM type, and then by the key that records use for the resource. */
  resources: Map<string, Map<string, Resource>>;
  /** The ids that were read. A resource's absence proves nothing unless its collection is among them. */
  read: Set<string>;
}

export interface InventoryScope {
  config: ClusterConfig;
  state: State;
  /** It decides how widely to look. `services` are the ones to adopt. */
  purpose: { type: "adopt"; services: readonly Service[] } | { type: "drift" } | { type: "purge" };
}

export interface InventoryRead {
  request: "list" | "get";
  id: string;
  /** Set when the id may come from a user's annotation, so that a bad one does not stop the whole inventory. */
  mayBeRefused?: boolean;
}

export function resourcesIn<T extends Resource>({ resources }: Inventory, armType: string): ReadonlyMap<string, T> {
  return (resources.get(armType) ?? new Map()) as Map<string, T>;
}
