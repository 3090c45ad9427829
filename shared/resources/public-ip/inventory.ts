// Which resource groups to search for a cluster's public IPs.
import { AnnotationReader } from "../../annotations/reader.ts";
import { ANNOTATIONS } from "../../annotations/table.ts";
import { groupOfRef, publicIpsId, refOf } from "../../azure/ids.ts";
import type { ArmFrontend, PublicIp } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { nameOf, type Service } from "../../kubernetes/objects.ts";
import { memoize, sortedSet } from "../../util/data.ts";
import { sameName } from "../../util/text.ts";
import { readAddress } from "../../util/values.ts";
import { type Inventory, type InventoryScope, resourcesIn } from "../inventory.ts";
import type { InventoryFacet, InventoryFacts } from "../kind.ts";
import { balancersIn } from "../load-balancer/inventory.ts";
import { keyOfFrontend, privateAddressOf } from "../load-balancer/live.ts";
import { managedFor } from "./plan.ts";

export const PUBLIC_IP_TYPE = "publicIPAddresses";

export const publicIpInventory: InventoryFacet = {
  reads(scope, earlier) {
    const { azure } = scope.config;
    const attached = balancersIn(earlier)
      .flatMap(({ properties }) => properties.frontendIPConfigurations ?? [])
      .flatMap(({ properties }) => properties.publicIPAddress?.id.split("/")[4] ?? []);
    const groups = [azure.resourceGroup, ...attached, ...furtherGroups(scope)];
    return sortedSet(groups.map((group) => group.toLowerCase())).map((group) => ({
      request: "list",
      id: publicIpsId(azure, group),
      mayBeRefused: !sameName(group, azure.resourceGroup),
    }));
  },
  // Untagged ones are kept too, since a Service may use the user's own.
  select: (found, { id }) => found.map((ip) => [refOf(`${id}/${ip.name}`).toLowerCase(), ip]),
};

function furtherGroups({ config, state, purpose }: InventoryScope): string[] {
  if (purpose.type === "adopt")
    return purpose.services.flatMap((service) => new AnnotationReader(service).get(ANNOTATIONS.group) ?? []);
  const onRecord = [...state.services.values()].flatMap(({ publicIps }) => Object.keys(publicIps).map(groupOfRef));
  return purpose.type === "purge" ? [...onRecord, ...(config.policy.addressResourceGroups ?? [])] : onRecord;
}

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
