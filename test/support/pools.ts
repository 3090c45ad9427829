// Nodes, endpoints and pool members, for tests of what backs a Service.
import { children } from "../../sandbox/arm/json.ts";
import { idOf, type TestWorld } from "./world.ts";

/** Each member's name, followed by ` down` if its admin state is Down. */
export function membersOfPool(world: TestWorld, balancer = "kubernetes", pool = "kubernetes"): string[] {
  const found = children(world.arm.get(idOf(`loadBalancers/${balancer}`)), "backendAddressPools").find(
    ({ name }) => name === pool,
  );
  const members = children(found, "loadBalancerBackendAddresses");
  return members.map(({ name, properties }) => (properties.adminState === "Down" ? `${name} down` : name)).sort();
}

export function addNode(world: TestWorld, number: number, pool = "system", labels = {}) {
  world.put(
    world.node({ name: `node-${number}`, pool, ips: [`10.224.${210 + (number >> 8)}.${number & 255}`], labels }),
  );
}

export function changeNode(world: TestWorld, name: string, change: (node: any) => unknown) {
  const node = structuredClone(world.cluster.nodes.get(name));
  change(node);
  world.cluster.applyNode(node!);
}

export const taint = (key: string) => (node: any) => (node.spec.taints = [{ key, effect: "NoSchedule" }]);
export const SCALE_IN = taint("ToBeDeletedByClusterAutoscaler");

export function setEndpoints(world: TestWorld, name: string, ready: string[], notReady: string[] = []) {
  const on = (nodes: string[], isReady: boolean) =>
    nodes.map((nodeName) => ({ nodeName, conditions: { ready: isReady } }));
  world.cluster.applySlice({
    metadata: { namespace: "default", name, labels: { "kubernetes.io/service-name": name } },
    endpoints: [...on(ready, true), ...on(notReady, false)],
  });
}
