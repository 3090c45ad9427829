import { networkId } from "./ids.ts";
import { children, same, withProperties } from "./json.ts";
import type { ArmSimulator } from "./simulator.ts";

export interface NetworkSeed {
  subscriptionId: string;
  resourceGroup: string;
  location: string;
  vnetName: string;
  subnetName: string;
  securityGroupName: string;
  vnetResourceGroup?: string;
  securityGroupResourceGroup?: string;
  loadBalancerResourceGroup?: string;
}

/** Makes what a cluster has before Berth starts, and leaves alone whatever is there already. */
export function seedNetwork(simulator: ArmSimulator, seed: NetworkSeed): void {
  const { subscriptionId, resourceGroup, location } = seed;
  const { vnetResourceGroup = resourceGroup, securityGroupResourceGroup = resourceGroup } = seed;
  for (const group of [resourceGroup, vnetResourceGroup, securityGroupResourceGroup, seed.loadBalancerResourceGroup]) {
    if (group) simulator.addResourceGroup(subscriptionId, group, location);
  }
  const securityGroup = networkId(
    subscriptionId,
    securityGroupResourceGroup,
    `networkSecurityGroups/${seed.securityGroupName}`,
  );
  if (!simulator.get(securityGroup)) simulator.put(securityGroup, { location });
  const network = networkId(subscriptionId, vnetResourceGroup, `virtualNetworks/${seed.vnetName}`);
  seedVirtualNetwork(simulator, network, seed, { id: securityGroup });
}

function seedVirtualNetwork(
  simulator: ArmSimulator,
  id: string,
  { location, subnetName, vnetName }: NetworkSeed,
  networkSecurityGroup: { id: string },
): void {
  const addressSpace = { addressPrefixes: ["10.224.0.0/12", "fd00:224::/48"] };
  const network = simulator.get(id) ?? { id, name: vnetName, location, properties: { addressSpace } };
  const present = children(network, "subnets");
  const desired = [
    { name: subnetName, properties: { addressPrefixes: ["10.224.0.0/16", "fd00:224::/64"], networkSecurityGroup } },
    ...(same(subnetName, "frontends") ? [] : [{ name: "frontends", properties: { addressPrefix: "10.225.0.0/24" } }]),
  ];
  const missing = desired.filter((subnet) => !present.some(({ name }) => same(name, subnet.name)));
  if (missing.length > 0) simulator.put(id, withProperties(network, { subnets: [...present, ...missing] }));
}

/** The network of the recorded cases, which the tests and the benchmark use too. */
export const EXAMPLE_NETWORK = {
  subscriptionId: "00000000-0000-0000-0000-000000000000",
  resourceGroup: "cluster-rg",
  location: "eastus",
  vnetName: "vnet",
  subnetName: "nodes",
  securityGroupName: "nsg",
};
