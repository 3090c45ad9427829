import type { ResourceType } from "../ids.ts";
import { children, type StoredChild, type Json, type StoredResource } from "../json.ts";
import type { ResourceStore } from "../store.ts";
import { BALANCER_LISTS, buildLoadBalancer, checkBalancerDeletable } from "./load-balancer.ts";
import { buildNetwork } from "./network.ts";
import { MEMBERS, POOLS } from "./pools.ts";
import { buildPrivateLinkService } from "./private-link.ts";
import { buildPrefix, buildPublicIp, checkPrefixDeletable, checkPublicIpDeletable } from "./public-ip.ts";
import { buildSecurityGroup } from "./security-group.ts";

export type ProvisioningState = "Updating" | "Deleting" | "Succeeded" | "Failed";

interface ResourceHandler {
  /** Checks a PUT and gives the content that Azure would hold. Stores nothing. */
  build(store: ResourceStore, desired: StoredResource, existing: StoredResource | undefined): StoredResource;
  checkDeletable?(store: ResourceStore, existing: StoredResource): void;
  childLists: string[];
}

export const HANDLERS: Record<ResourceType, ResourceHandler> = {
  loadBalancers: {
    build: buildLoadBalancer,
    checkDeletable: (_, balancer) => checkBalancerDeletable(balancer),
    childLists: BALANCER_LISTS,
  },
  publicIPAddresses: {
    build: buildPublicIp,
    checkDeletable: (_, publicIp) => checkPublicIpDeletable(publicIp),
    childLists: [],
  },
  publicIPPrefixes: { build: buildPrefix, checkDeletable: checkPrefixDeletable, childLists: [] },
  networkSecurityGroups: { build: buildSecurityGroup, childLists: ["securityRules", "defaultSecurityRules"] },
  privateLinkServices: { build: (_, desired) => buildPrivateLinkService(desired), childLists: ["ipConfigurations"] },
  virtualNetworks: { build: (_, desired) => buildNetwork(desired), childLists: ["subnets"] },
};

/** A copy in which the resource and its children share a new ETag and state. */
export function stamp(
  type: ResourceType,
  resource: StoredResource,
  etag: string,
  provisioningState: ProvisioningState,
): StoredResource {
  const mark = <T extends StoredChild>(target: T): T => ({
    ...target,
    etag,
    properties: { ...target.properties, provisioningState },
  });
  const stamped = mark(resource);
  const properties: Json = stamped.properties;
  for (const list of HANDLERS[type].childLists) properties[list] = children(resource, list).map(mark);
  for (const pool of children(stamped, POOLS)) pool.properties[MEMBERS] = children(pool, MEMBERS).map(mark);
  return stamped;
}
