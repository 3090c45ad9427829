// Reads all that Azure holds for a cluster, in as many requests as there are pages.
import { faultOf, httpStatusOf } from "../azure/failure.ts";
import type { Resource } from "../azure/resources.ts";
import type { Cloud } from "../ports.ts";
import { KINDS_IN_REMOVAL_ORDER } from "../resources/index.ts";
import type { Inventory, InventoryScope } from "../resources/inventory.ts";

export async function takeInventory(cloud: Cloud, scope: InventoryScope): Promise<Inventory> {
  const inventory: Inventory = { resources: new Map(), read: new Set() };
  for (const { armType, inventory: facet } of KINDS_IN_REMOVAL_ORDER) {
    if (facet === undefined) continue;
    const selected: [string, Resource][] = [];
    for (const read of facet.reads(scope, inventory)) {
      try {
        const found = read.request === "list" ? await cloud.list(read.id) : [await cloud.get(read.id)];
        const existing = found.filter((live) => live !== undefined);
        selected.push(...facet.select(existing, read, scope));
        inventory.read.add(read.id);
      } catch (error) {
        if (!read.mayBeRefused || ![400, 403].includes(httpStatusOf(faultOf(error)) ?? 0)) throw error;
      }
    }
    inventory.resources.set(armType, new Map(selected));
  }
  return inventory;
}
