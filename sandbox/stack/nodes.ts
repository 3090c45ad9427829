import type { RawObject } from "./kube-client.ts";

export interface NodeSpec {
  name: string;
  /** Its scale set, and its `agentpool` label. */
  pool: string;
  ips: string[];
  labels?: Record<string, string>;
}

/** Clusters may share a subnet, so each gets addresses of its own. */
export function defaultNodes(clusterIndex = 0): NodeSpec[] {
  const pools = ["system", "system", "user"];
  return pools.map((pool, i) => {
    const host = 10 + clusterIndex * pools.length + i;
    return { name: `node-${i}`, pool, ips: [`10.224.200.${host}`, `fd00:224::c8:${host}`] };
  });
}

/** A Ready Node with no kubelet. It stays Ready because the node lifecycle controller does not run. */
export function nodeManifest(
  { name, pool, ips, labels }: NodeSpec,
  { subscriptionId, resourceGroup }: { subscriptionId: string; resourceGroup: string },
): RawObject {
  const scaleSet = `/subscriptions/${subscriptionId}/resourceGroups/${resourceGroup}/providers/Microsoft.Compute/virtualMachineScaleSets/${pool}`;
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, labels: { "kubernetes.io/hostname": name, agentpool: pool, ...labels } },
    spec: { providerID: `azure://${scaleSet}/virtualMachines/${/\d+$/.exec(name)?.[0] ?? 0}` },
    status: {
      addresses: ips.map((address) => ({ type: "InternalIP", address })),
      conditions: [{ type: "Ready", status: "True" }],
    },
  };
}
