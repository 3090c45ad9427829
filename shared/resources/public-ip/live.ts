// Reads live public IPs in Berth's terms: whose they are, and what they are attached to.
import { CLUSTER_TAG, SERVICE_TAG } from "../../azure/names.ts";
import { type ArmFrontend, type PublicIp, tagOf } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { nameOf, type Service } from "../../kubernetes/objects.ts";
import { memoize } from "../../util/data.ts";
import { sameName } from "../../util/text.ts";
import { readAddress, splitList } from "../../util/values.ts";
import { type Inventory, type InventoryFacts, resourcesIn } from "../kind.ts";
import { keyOfFrontend, privateAddressOf } from "../load-balancer/live.ts";

export const PUBLIC_IP_TYPE = "publicIPAddresses";

/** By lower-case `group/name`. */
export function publicIpsIn(inventory: Inventory): ReadonlyMap<string, PublicIp> {
  return resourcesIn(inventory, PUBLIC_IP_TYPE);
}

/** The Service prefix in a generated public IP's name. */
export function prefixOfIp({ name }: PublicIp): string | undefined {
  return /-(a[\da-f]{31})/i.exec(name)?.[1]?.toLowerCase();
}

export function addressOfIp(ip: PublicIp | undefined): string | undefined {
  return readAddress(ip?.properties.ipAddress ?? "");
}

export function addressOfFrontend(inventory: Inventory, frontend: ArmFrontend): string | undefined {
  return privateAddressOf(frontend) ?? addressOfIp(publicIpsIn(inventory).get(keyOfFrontend(frontend) ?? ""));
}

/** The public IPs whose ownership tags name this Service. */
export function ipsTaggedFor({ inventory, config }: InventoryFacts, service: Service): PublicIp[] {
  return (ipsByService(inventory, config).get(nameOf(service)) ?? []).map(({ ip }) => ip);
}

const ipsByService = memoize((inventory: Inventory, config: ClusterConfig) => {
  const uses = [...publicIpsIn(inventory).values()].flatMap((ip) =>
    managedFor(ip, config).map((service) => ({ service, ip })),
  );
  return Map.groupBy(uses, ({ service }) => service);
});

/** The Services that a public IP is managed for. None means that it is the user's own, or another cluster's. */
export function managedFor(ip: PublicIp, config: ClusterConfig): string[] {
  const cluster = tagOf(ip.tags, CLUSTER_TAG) ?? tagOf(ip.tags, "kubernetes-cluster-name");
  const services = splitList(tagOf(ip.tags, SERVICE_TAG) ?? tagOf(ip.tags, "service") ?? "").filter(
    (name) => name !== "",
  );
  const ours = cluster ? sameName(cluster, config.clusterName) : config.mode === "instead";
  return ours && services.every((name) => name.includes("/")) ? services.map((name) => name.toLowerCase()) : [];
}

export function attachmentOf(ip: PublicIp | undefined): string | undefined {
  return (ip?.properties.ipConfiguration ?? ip?.properties.natGateway)?.id;
}

/** An attachment's types and names, without its group. Names are in lower case, since Azure's case for them varies. */
export function pathOfAttachment(id: string): string[] {
  return id
    .split("/")
    .slice(7)
    .map((part, position) => (position % 2 === 1 ? part.toLowerCase() : part));
}
