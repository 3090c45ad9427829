import { ArmError } from "./errors.ts";
import { fullId, groupId, networkId, type ListTarget, type ResourceTarget } from "./ids.ts";
import type { StoredChild, Json, StoredResource } from "./json.ts";
import { REGIONS, REGIONS_WITHOUT_ZONES } from "./regions.ts";
import { ZONES } from "./resources/checks.ts";
import type { Group, ResourceStore } from "./store.ts";

export function requireGroup(store: ResourceStore, subscription: string, name: string): Group {
  const group = store.groups.get(groupId(subscription, name).toLowerCase());
  if (group) return group;
  throw new ArmError(404, "ResourceGroupNotFound", `Resource group '${name}' could not be found.`);
}

export function lookUp(store: ResourceStore, target: ResourceTarget): StoredChild | undefined {
  return target.child ? store.getChild(fullId(target), target.child.list) : store.get(target.id);
}

export function notFound(store: ResourceStore, target: ResourceTarget): ArmError {
  if (store.get(target.id)) return new ArmError(404, "NotFound", `Resource ${fullId(target)} not found.`);
  return resourceNotFound(target);
}

export function resourceNotFound(target: ResourceTarget): ArmError {
  const message = `The Resource 'Microsoft.Network/${target.type}/${target.name}' under resource group '${target.group}' was not found.`;
  return new ArmError(404, "ResourceNotFound", message);
}

/**
 * A page starts after the previous page's last id, so that a change between pages cannot make the list skip a resource.
 */
export function listPage(
  store: ResourceStore,
  target: ListTarget,
  after: string,
  size: number,
): { value: StoredResource[]; next?: string } {
  const { subscription, group, type } = target;
  const scope = (group ? networkId(subscription, group, "") : `/subscriptions/${subscription}/`).toLowerCase();
  const rest = store
    .ofType(type)
    .map((resource) => ({ key: resource.id.toLowerCase(), resource }))
    .filter(({ key }) => key > after && key.startsWith(scope))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  const page = rest.slice(0, size);
  return { value: page.map(({ resource }) => resource), next: rest.length > size ? page.at(-1)?.key : undefined };
}

export function computeProvider(subscription: string): Json {
  const zoneMappings = REGIONS.map((location) => ({
    location,
    zones: REGIONS_WITHOUT_ZONES.includes(location) ? [] : ZONES,
  }));
  return {
    id: `/subscriptions/${subscription}/providers/Microsoft.Compute`,
    namespace: "Microsoft.Compute",
    registrationState: "Registered",
    resourceTypes: [
      { resourceType: "availabilitySets", locations: REGIONS },
      { resourceType: "virtualMachines", locations: REGIONS, zoneMappings },
    ],
  };
}
