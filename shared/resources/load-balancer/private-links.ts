// Which frontends carry a Private Link service. Only the service says so: the load balancer does not show it.
import { collectionId, lastName } from "../../azure/ids.ts";
import type { PrivateLinkService } from "../../azure/resources.ts";
import type { AzureConfig } from "../../config/config.ts";
import { startsWithName } from "../../util/text.ts";

/** Where to look, widest first. If Berth may list neither, Azure itself still refuses to remove such a frontend. */
export function privateLinkCollections(azure: AzureConfig): string[] {
  return [
    `/subscriptions/${azure.subscriptionId}/providers/Microsoft.Network/privateLinkServices`,
    collectionId(azure, azure.privateLinkServiceResourceGroup, "privateLinkServices"),
  ];
}

/** The lower-case names of the load balancer's frontends that these Private Link services are on. */
export function linkedFrontendsIn(services: readonly PrivateLinkService[], balancer: string): Set<string> {
  const frontends = services.flatMap(({ properties }) => properties.loadBalancerFrontendIpConfigurations ?? []);
  return new Set(
    frontends.filter(({ id }) => startsWithName(id, `${balancer}/`)).map(({ id }) => lastName(id).toLowerCase()),
  );
}
