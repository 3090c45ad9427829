// Resource groups. A PUT creates or updates, whatever its conditions, and a DELETE takes all that the group holds.
import { ArmError, refuse } from "./errors.ts";
import { groupId } from "./ids.ts";
import { isObject, text, type Json } from "./json.ts";
import type { Operations } from "./operations.ts";
import { requireGroup } from "./reads.ts";
import { normalLocation, object } from "./resources/checks.ts";
import type { Group, ResourceStore } from "./store.ts";

interface GroupAddress {
  subscription: string;
  group: string;
}

export function groupBody(group: Group): Json {
  return { ...group, type: "Microsoft.Resources/resourceGroups", properties: { provisioningState: "Succeeded" } };
}

export function putGroup(store: ResourceStore, target: GroupAddress, body: unknown): { status: number; body: Json } {
  const id = groupId(target.subscription, target.group);
  if (!isObject(body) || !text(body.location)) refuse("LocationRequired", "A resource group needs a location.");
  const location = normalLocation(text(body.location));
  const existing = store.groups.get(id.toLowerCase());
  if (existing && existing.location !== location) {
    const message = `Resource group '${target.group}' already exists in location '${existing.location}'.`;
    throw new ArmError(409, "InvalidResourceGroupLocation", message);
  }
  const group = { id, name: target.group, location, ...existing, tags: object(body.tags, "tags", id) };
  store.groups.set(id.toLowerCase(), group);
  store.changes++;
  return { status: existing ? 200 : 201, body: groupBody(group) };
}

/** Everything goes at once. Only the operation takes time: its name, which this returns, says when it ends. */
export function deleteGroup(store: ResourceStore, operations: Operations, target: GroupAddress, due: number): string {
  const key = requireGroup(store, target.subscription, target.group).id.toLowerCase();
  for (const { id } of store.all().filter((resource) => resource.id.toLowerCase().startsWith(`${key}/`))) {
    operations.finishOn(id);
    store.delete(id);
  }
  store.groups.delete(key);
  store.changes++;
  return String(due);
}

export function isGroupDeleted(operation: string, now: number): boolean {
  return Number(operation) <= now;
}
