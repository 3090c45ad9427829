// All that Azure holds for one cluster, as `adopt`, `drift` and `berth purge` read it.
import { AnnotationReader } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import { balancersOf, configurationOf, OWNER_TAG, sharedPoolKind } from "../azure/names.ts";
import type { LoadBalancer, PublicIp, SecurityGroup } from "../azure/resources.ts";
import { tagOf } from "../azure/tags.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { Node, Service } from "../kubernetes/objects.ts";
import { nodeAddress } from "../nodes/backends.ts";
import { poolAddresses } from "../resources/backend-pool/plan.ts";
import { isOwned } from "../resources/load-balancer/live.ts";
import type { Backends } from "../state/documents.ts";
import { sortedSet } from "../util/lists.ts";
import { sameName } from "../util/text.ts";
import { readAddress } from "../util/values.ts";

export interface Inventory {
  /** Only Berth's own, under their configured spelling. */
  balancers: LoadBalancer[];
  /** By lower-case `group/name`. */
  ips: Map<string, PublicIp>;
  securityGroup: SecurityGroup | undefined;
}

export function ownBalancers(
  listed: readonly LoadBalancer[],
  config: ClusterConfig,
  onRecord: readonly string[] = [],
): LoadBalancer[] {
  return listed.flatMap((live) => {
    const name = [...balancersOf(config), ...onRecord].find((known) => sameName(known, live.name));
    const ours = name === undefined ? sameName(tagOf(live.tags, OWNER_TAG), config.clusterName) : isOwned(live, config);
    return ours ? [{ ...live, name: name ?? live.name }] : [];
  });
}

/** The resource groups in which these Services' public IPs may be. */
export function addressGroups(
  config: ClusterConfig,
  services: readonly Service[],
  balancers: readonly LoadBalancer[],
): string[] {
  const annotated = services.flatMap((service) => new AnnotationReader(service).get(ANNOTATIONS.group) ?? []);
  const attached = balancers
    .flatMap(({ properties }) => properties.frontendIPConfigurations ?? [])
    .flatMap(({ properties }) => properties.publicIPAddress?.id.split("/")[4] ?? []);
  return sortedSet([config.azure.resourceGroup, ...annotated, ...attached].map((group) => group.toLowerCase()));
}

/** The Service prefix in a generated public IP's name. */
export function prefixOfIp({ name }: PublicIp): string | undefined {
  return /-(a[\da-f]{31})/i.exec(name)?.[1]?.toLowerCase();
}

export function addressOfIp(ip: PublicIp | undefined): string | undefined {
  return readAddress(ip?.properties.ipAddress ?? "");
}

/** Each node belongs to the configuration whose cluster pool it is in. */
export function adoptNodes(
  config: ClusterConfig,
  balancers: readonly LoadBalancer[],
  nodes: readonly Node[],
): Backends {
  const homes = new Map<string | undefined, string>();
  for (const { name, properties } of balancers) {
    const pools =
      properties.backendAddressPools?.filter((pool) => sharedPoolKind(config, pool.name)?.nodes === "assigned") ?? [];
    const configured = config.configurations.some((one) => one.name === configurationOf(name));
    for (const address of configured ? pools.flatMap(poolAddresses) : []) homes.set(address, configurationOf(name));
  }
  const entries = nodes.map((node) => [
    node.metadata.name,
    { configuration: homes.get(nodeAddress(node, "IPv4")) ?? homes.get(nodeAddress(node, "IPv6")) },
  ]);
  return { nodes: Object.fromEntries(entries) as Backends["nodes"], active: [], local: {} };
}
