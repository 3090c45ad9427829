// Links to Berth's resources in the Azure portal.
import { balancerId, lastName, publicIpId, securityGroupId } from "../../azure/ids.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { CLOUDS } from "../../config/schema.ts";
import type { ServiceRecord } from "../../state/records.ts";
import { sortedSet } from "../../util/data.ts";

export interface PortalLink {
  kind: "load balancer" | "public IP" | "security group";
  name: string;
  url: string;
}

const PORTALS = new Map<string, string>([
  [CLOUDS.AzurePublicCloud, "https://portal.azure.com"],
  [CLOUDS.AzureChinaCloud, "https://portal.azure.cn"],
  [CLOUDS.AzureUSGovernmentCloud, "https://portal.azure.us"],
]);

/** Ends with the security group, if Berth manages it. Empty for an endpoint whose portal is not known. */
export function portalLinks(config: ClusterConfig, balancers: readonly string[], ips: readonly string[]): PortalLink[] {
  const { azure, securityRules } = config;
  const portal = PORTALS.get(new URL(azure.resourceManagerEndpoint).origin);
  if (portal === undefined) return [];
  const link = (kind: PortalLink["kind"], id: string): PortalLink => ({
    kind,
    name: lastName(id),
    url: `${portal}/#resource${id.split("/").map(encodeURIComponent).join("/")}`,
  });
  return [
    ...sortedSet(balancers).map((name) => link("load balancer", balancerId(azure, name))),
    ...sortedSet(ips).map((ref) => link("public IP", publicIpId(azure, ref))),
    ...(securityRules === "managed" ? [link("security group", securityGroupId(azure))] : []),
  ];
}

/** The load balancers that are known to hold something for the Service. */
export function appliedBalancers({ balancers }: ServiceRecord): string[] {
  return Object.keys(balancers).filter((name) => balancers[name]?.spec !== undefined);
}
