// Reads all that Azure holds for a cluster, in as many requests as there are pages.
import { failureKindOf } from "../azure/errors.ts";
import { faultOf, httpStatusOf } from "../azure/failure.ts";
import { balancersId, collectionId, lastName, publicIpsId, securityGroupId } from "../azure/ids.ts";
import type { LoadBalancer, PrivateLinkService, PublicIp, SecurityGroup } from "../azure/resources.ts";
import type { ClusterClients } from "../ports.ts";
import { sameName, startsWithName } from "../util/text.ts";
import { type Inventory, ownBalancers } from "./inventory.ts";

type Azure = Pick<ClusterClients, "cloud" | "config">;

/** By lower-case `group/name`. */
export async function listIps({ cloud, config }: Azure, group: string): Promise<Map<string, PublicIp>> {
  const ips = await cloud.list<PublicIp>(publicIpsId(config.azure, group));
  return new Map(ips.map((ip) => [`${group}/${ip.name}`.toLowerCase(), ip]));
}

/** `groups` comes back as those that could be read: one Service's bad annotation must not stop the rest. */
export async function takeInventory(
  site: Azure,
  onRecord: readonly string[],
  groupsFor: (balancers: LoadBalancer[]) => string[],
): Promise<Inventory & { groups: string[] }> {
  const { cloud, config } = site;
  const balancers = ownBalancers(await cloud.list<LoadBalancer>(balancersId(config.azure)), config, onRecord);
  const securityGroup =
    config.securityRules === "managed" ? await cloud.get<SecurityGroup>(securityGroupId(config.azure)) : undefined;
  const ips = new Map<string, PublicIp>();
  const groups: string[] = [];
  for (const group of groupsFor(balancers)) {
    try {
      for (const [key, ip] of await listIps(site, group)) ips.set(key, ip);
      groups.push(group);
    } catch (error) {
      if (![400, 403].includes(httpStatusOf(faultOf(error)) ?? 0) || sameName(group, config.azure.resourceGroup))
        throw error;
    }
  }
  return { balancers, securityGroup, ips, groups };
}

/** Only the Private Link service knows which frontend it is on. Should both lists be barred, Azure still refuses the removal. */
export async function linkedFrontends({ cloud, config: { azure } }: Azure, id: string): Promise<string[]> {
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
