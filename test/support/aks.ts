// A cluster as AKS lays it out: nodes, load balancers and a security group in a node resource group.
import { defaultNodes, nodeManifest, type NodeSpec } from "../../sandbox/stack/nodes.ts";
import { AZURE, type Block, idOf, TestWorld } from "./world.ts";

export const NODE_GROUP = "MC_prod_prod_eastus";
export const AKS_GROUP = "aks-agentpool-12345678-nsg";
export const NODES = defaultNodes();
export const VNET = idOf("virtualNetworks/vnet");

export function aksNode(spec: NodeSpec, labels: object = { "kubernetes.azure.com/cluster": NODE_GROUP }): any {
  const inGroup = { subscriptionId: AZURE.subscriptionId, resourceGroup: NODE_GROUP.toLowerCase() };
  return nodeManifest({ ...spec, labels: { ...spec.labels, ...labels } }, inGroup);
}

/** In upper case, as Azure's back-references often are. */
export function nicOf(spec: NodeSpec): string {
  return `${aksNode(spec).spec.providerID.replace("azure://", "")}/networkInterfaces/${spec.pool}`.toUpperCase();
}

export function aksWorld(block: Block = {}): TestWorld {
  const world = new TestWorld({ mode: "beside", clusterName: "berth", ...block }, { nodes: [] });
  world.arm.addResourceGroup(AZURE.subscriptionId, NODE_GROUP);
  for (const spec of NODES) world.put(aksNode(spec));
  return world;
}
