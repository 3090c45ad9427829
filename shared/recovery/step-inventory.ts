// Reads all that Azure holds for a cluster, in as many requests as there are pages.
import { failureKindOf } from "../azure/errors.ts";
import { faultOf, httpStatusOf } from "../azure/failure.ts";
import { collectionId, lastName, publicIpsId } from "../azure/ids.ts";
import type { PrivateLinkService, PublicIp, Resource } from "../azure/resources.ts";
import type { Cloud, ClusterClients } from "../ports.ts";
import { KINDS_IN_REMOVAL_ORDER } from "../resources/index.ts";
import type { Inventory, InventoryScope } from "../resources/inventory.ts";
import { startsWithName } from "../util/text.ts";

type AzureClients = Pick<ClusterClients, "cloud" | "config">;

/** By lower-case `group/name`. */
export async function listIps({ cloud, config }: AzureClients, group: string): Promise<Map<string, PublicIp>> {
  const ips = await cloud.list<PublicIp>(publicIpsId(config.azure, group));
  return new Map(ips.map((ip) => [`${group}/${ip.name}`.toLowerCase(), ip]));
}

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

/**
 * The frontends of a load balancer that carry a Private Link service, which only that service's own resource shows.
 * If neither list may be read, none is reported: Azure still refuses to remove such a frontend.
 */
export async function linkedFrontends({ cloud, config: { azure } }: AzureClients, id: string): Promise<string[]> {
  const everywhere = `/subscriptions/${azure.subscriptionId}/providers/Microsoft.Network/privateLinkServices`;
  for (const collection of [
    everywhere,
    collectionId(azure, azure.privateLinkServiceResourceGroup, "privateLinkServices"),
  ]) {
    try {
      const services = await cloud.list<PrivateLinkService>(collection);
      const frontends = services.flatMap(({ properties }) => properties.loadBalancerFrontendIpConfigurations ?? []);
      return frontends
        .filter((frontend) => startsWithName(frontend.id, `${id}/`))
        .map((frontend) => lastName(frontend.id).toLowerCase());
    } catch (error) {
      const fault = faultOf(error);
      if (failureKindOf(fault) !== "rejected" && ![403, 501].includes(httpStatusOf(fault) ?? 0)) throw error;
    }
  }
  return [];
}
