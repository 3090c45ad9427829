// The Azure machine behind a Node, and the NICs that Azure's back-references name. Ids come in any letter case.
import type { Node } from "../kubernetes/objects.ts";
import { GROUP_NAME } from "../util/values.ts";

/** A Node can set its own provider id, so the number of requests must not follow from the Nodes alone. */
const MAX_NODE_GROUPS = 10;

const MACHINE =
  /^azure:\/\/((\/subscriptions\/[\da-f-]{36}\/resourceGroups\/([^/]+))\/providers\/Microsoft\.Compute\/(virtualMachineScaleSets\/[^/]+\/)?virtualMachines\/[^/]+)$/i;

export interface Machine {
  /** In lower case. */
  id: string;
  /** The id of its resource group, in lower case. On AKS that is the node resource group. */
  group: string;
  /** In a uniform scale set, a NIC's id starts with its machine's. Any other NIC is a resource of its own. */
  inScaleSet: boolean;
}

export function machineOf({ spec }: Node): Machine | undefined {
  const [, id, group, groupName = "", scaleSet] = MACHINE.exec(spec?.providerID ?? "") ?? [];
  if (id === undefined || group === undefined || !GROUP_NAME.test(groupName)) return undefined;
  return { id: id.toLowerCase(), group: group.toLowerCase(), inScaleSet: scaleSet !== undefined };
}

/** The ids of the resource groups that hold the nodes' machines, those with the most first. */
export function nodeGroupsOf(nodes: readonly Node[]): string[] {
  const groups = Map.groupBy(
    nodes.flatMap((node) => machineOf(node) ?? []),
    ({ group }) => group,
  );
  return [...groups]
    .sort(([a, inA], [b, inB]) => inB.length - inA.length || a.localeCompare(b, "en"))
    .slice(0, MAX_NODE_GROUPS)
    .map(([group]) => group);
}

export function collectionIn(group: string, armType: string): string {
  return `${group}/providers/Microsoft.Network/${armType}`;
}

/** For the id of a NIC or of its IP configuration: its machine's id in a scale set, and otherwise the NIC's own. */
export function holderOfNic(id: string): string {
  const nic = id.toLowerCase().replace(/\/ipconfigurations\/[^/]+$/, "");
  return nic.replace(/(\/virtualmachines\/[^/]+)\/networkinterfaces\/[^/]+$/, "$1");
}

/** What the ids of the NICs beside a machine that is in no scale set start with. */
export function nicsBeside({ group }: Machine): string {
  return `${collectionIn(group, "networkInterfaces")}/`.toLowerCase();
}

export function isAksNode({ metadata }: Node): boolean {
  return metadata.labels?.["kubernetes.azure.com/cluster"] !== undefined;
}
