import { expect, test, vi } from "vitest";
import { diagnose } from "../../shared/operator/commands/doctor.ts";
import { AKS_GROUP, aksNode, aksWorld, nicOf, NODE_GROUP, NODES, VNET } from "../support/aks.ts";
import { idOf } from "../support/world.ts";
import { operatorOf } from "./world-operator.ts";

const AKS = idOf(`networkSecurityGroups/${AKS_GROUP}`, NODE_GROUP);
const OWN = idOf("networkSecurityGroups/nsg");
const NAMES_AKS = { azure: { securityGroupName: AKS_GROUP, securityGroupResourceGroup: NODE_GROUP } };
const UNMANAGED = { securityRules: "unmanaged" };
const INTERNAL_ONLY = { policy: { publicNamespaces: [] } };
const ON_NICS = { networkInterfaces: NODES.map((node) => ({ id: nicOf(node) })) };
const UNSURE = /^warning: Could not tell/;

const selfManaged = (world) => NODES.forEach((node) => world.put(aksNode(node, {})));
const unlistable = (world) =>
  world.arm.inject({ when: ({ path }) => path.endsWith("networkSecurityGroups"), refuse: { status: 403 } });
const noNodes = (world) => vi.spyOn(world.cluster, "listNodes").mockRejectedValue(new Error("Forbidden."));

function standalone(world) {
  for (const spec of NODES) {
    const node = aksNode(spec, {});
    node.spec.providerID = node.spec.providerID.replace(/virtualMachineScaleSets.*/, `virtualMachines/${spec.name}`);
    world.put(node);
  }
}
const nics = (suffix: string) => ({
  networkInterfaces: NODES.map(({ name }) => ({ id: idOf(`networkInterfaces/${name}${suffix}`, NODE_GROUP) })),
});

/** `aks` and `own` are the back-references of AKS's group and of the user's, and `subnet` is the group on the subnet. */
async function verdict({ block = {}, aks, own = {}, subnet, change }: any) {
  const world = aksWorld(block);
  if (aks) world.arm.put(AKS, { location: "eastus", properties: aks });
  world.arm.put(OWN, { location: "eastus", properties: own });
  world.tamper("virtualNetworks/vnet", ({ subnets: [nodes] }) => {
    nodes.properties.networkSecurityGroup = subnet && { id: subnet };
  });
  change?.(world);
  const [operator, clients] = operatorOf(world, { withStorage: false });
  clients.admin = { may: async () => true, hasServiceSets: async () => true };
  const { result, detail, fix } = (await diagnose(operator as any, "app")).find(
    ({ check }) => check === "security group",
  )!;
  return `${result}: ${detail} Fix: ${fix}`;
}

test.each([
  ["AKS's group is named, and is on the subnet", { block: NAMES_AKS, aks: {}, subnet: AKS }, /^ok/],
  ["AKS's group is named, and is on the NICs", { block: NAMES_AKS, aks: ON_NICS }, /^ok: .*on the nodes' NICs/],
  ["AKS's group is named, and lists no NIC", { block: NAMES_AKS, aks: {} }, /^ok: .*AKS's own/],
  [
    "AKS's group is named, and the subnet has another",
    { block: NAMES_AKS, aks: ON_NICS, subnet: OWN },
    /^warning: The subnet has a second security group, nsg .*Leave securityGroupName as it is/,
  ],
  [
    "the subnet's group is named, and AKS's is on the NICs",
    { aks: ON_NICS, subnet: OWN },
    /^failed: The NICs of node-0, node-1, node-2 .*Fix: Name aks-agentpool-12345678-nsg in securityGroupName.*lockdown/,
  ],
  ["the same, with no public Services", { block: INTERNAL_ONLY, aks: ON_NICS, subnet: OWN }, /^warning: The NICs/],
  ["the same, without AKS", { aks: ON_NICS, subnet: OWN, change: selfManaged }, /^warning: The NICs/],
  ["the subnet's group is named, and AKS's lists no NIC", { aks: {}, subnet: OWN }, UNSURE],
  ["the node resource group cannot be listed", { aks: ON_NICS, subnet: OWN, change: unlistable }, UNSURE],
  ["that list is not needed", { block: NAMES_AKS, aks: ON_NICS, change: unlistable }, /^ok/],
  ["the nodes cannot be listed", { subnet: OWN, change: noNodes }, UNSURE],
  ["the only group is on the subnet", { subnet: OWN, change: selfManaged }, /^ok: .*on the subnet/],
  ["the group is attached to nothing", { change: selfManaged }, UNSURE],
  ["the group is on another subnet", { own: { subnets: [{ id: `${VNET}/subnets/frontends` }] } }, UNSURE],
  ["the group is on some NICs", { own: { networkInterfaces: ON_NICS.networkInterfaces.slice(1) } }, UNSURE],
  [
    "the group is on another network",
    { own: { subnets: [{ id: `${VNET}-2/subnets/nodes` }] } },
    /^failed: nsg is attached only to other/,
  ],
  ["NICs are named after their machines", { own: nics("-nic"), change: standalone }, /^ok: .*on the nodes' NICs/],
  ["NICs are named otherwise", { own: nics("-eth0"), change: standalone }, UNSURE],
  [
    "the group is missing",
    { change: (world) => world.arm.remove(OWN) },
    /^failed: There is no security group (?!.*unmanaged)/,
  ],
  ["rules are unmanaged on AKS", { block: UNMANAGED }, /^warning: .*gets no traffic.*Fix: Set securityRules: managed/],
  ["rules are unmanaged, and no Service may be public", { block: { ...UNMANAGED, ...INTERNAL_ONLY } }, /^skipped/],
  ["rules are unmanaged, without AKS", { block: UNMANAGED, change: selfManaged }, /^skipped/],
  ["rules are unmanaged, and the nodes cannot be listed", { block: UNMANAGED, change: noNodes }, UNSURE],
])("when %s", async (_, setUp, expected) => {
  expect(await verdict(setUp)).toMatch(expected);
});
