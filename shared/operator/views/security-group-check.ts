// Whether Berth's security rules are in the group that guards the nodes. Traffic must pass the group on a node's NIC and
// the one on its subnet, and each refuses the Internet by default. No view but this one shows a wrong choice.
import { lastName, securityGroupId, vnetId } from "../../azure/ids.ts";
import type { SecurityGroup } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import type { Node } from "../../kubernetes/objects.ts";
import { holderOfNic, isAksNode, machineOf, nicsBeside } from "../../nodes/machines.ts";
import { listSome, sameName, startsWithName } from "../../util/text.ts";
import { failed, type Finding, ok, skipped, type Subnet, warning } from "./checks.ts";
import { count } from "./words.ts";

export type Reading<T> = { type: "read"; value: T } | { type: "unread"; error: string };

export interface GuardFacts {
  config: ClusterConfig;
  group: SecurityGroup | undefined;
  /** Undefined if it is missing or cannot be read, which the `subnet` check reports. */
  subnet: Subnet | undefined;
  /** Those that may back a pool. */
  nodes: Reading<Node[]>;
  /** Every security group in the nodes' resource groups. */
  nodeGroups: Reading<SecurityGroup[]>;
}

const AKS_GROUP_NAME = /^aks-agentpool-.+-nsg$/i;
const LOCKDOWN =
  "Node resource group lockdown denies writes to AKS's group, so under lockdown only internal Services can work.";
const LOOK_AT_A_NIC =
  "Look at the effective security rules of a node's NIC, and name the group on that NIC in securityGroupName, or the subnet's if the NIC has none.";

const couldNotTell = (why: string, fix: string): Finding =>
  warning(`Could not tell whether the right security group is used: ${why}`, fix);

export function judgeUnmanaged(config: ClusterConfig, nodes: GuardFacts["nodes"]): Finding {
  if (!allowsPublic(config)) return skipped("securityRules is unmanaged, and no Service may be public");
  if (nodes.type === "unread") return unreadNodes(nodes.error);
  if (!nodes.value.some(isAksNode)) return skipped("securityRules is unmanaged");
  return warning(
    "securityRules is unmanaged, but AKS keeps a security group of its own on the nodes, even in a subnet that you bring. It refuses the Internet, so a public Service is Ready and gets no traffic until that group admits it.",
    `Set securityRules: managed, with AKS's group (aks-agentpool-…-nsg, in the node resource group) in securityGroupName, or add each SecurityRulesRequired Event's rules to that group yourself. ${LOCKDOWN} If no Service is to be public, set policy.publicNamespaces: [].`,
  );
}

export function judgeSecurityGroup(facts: GuardFacts): Finding {
  const { config, group, subnet, nodes } = facts;
  const name = `${config.azure.securityGroupName} in resource group ${config.azure.securityGroupResourceGroup}`;
  if (group === undefined) {
    return failed(
      `There is no security group ${name}.`,
      "Correct securityGroupName or securityGroupResourceGroup. On AKS it is aks-agentpool-…-nsg, in the node resource group.",
    );
  }
  if (nodes.type === "unread") return unreadNodes(nodes.error);
  const guarding = judgeGuarding(facts, group, nodes.value);
  if (guarding.result !== "ok") return guarding;
  const onSubnet = subnet?.properties.networkSecurityGroup?.id;
  if (onSubnet !== undefined && !isConfigured(config, onSubnet)) {
    return warning(
      `The subnet has a second security group, ${describeGroup(onSubnet)}, which Berth does not open. Traffic must pass both.`,
      "Allow the Services' traffic in the subnet's group yourself. Leave securityGroupName as it is: the group on the NICs needs Berth's rules.",
    );
  }
  return ok(`${name}, with ${count(group.properties.securityRules?.length ?? 0, "rule")}, ${guarding.detail}`);
}

/** Azure lists where a group is attached. Only what such a list holds proves a mistake, never what it lacks. */
function judgeGuarding(facts: GuardFacts, group: SecurityGroup, nodes: readonly Node[]): Finding {
  const { config, subnet, nodeGroups } = facts;
  if (nodes.length > 0 && nodesBehind(group, nodes).length === nodes.length) return ok("on the nodes' NICs");

  const isOnSubnet = isConfigured(config, subnet?.properties.networkSecurityGroup?.id);
  const all = nodeGroups.type === "read" ? nodeGroups.value : [];
  const others = all.filter(({ id }) => !isConfigured(config, id));
  const onNics = others.find((other) => nodesBehind(other, nodes).length > 0);
  if (onNics !== undefined) return otherGroupOnNics(config, onNics, nodes, isOnSubnet);
  if (!isOnSubnet && guardsOnlyOthers(config, group, nodes)) {
    const detail = `${group.name} is attached only to other networks or machines, so Berth's rules do not reach the nodes.`;
    return failed(detail, LOOK_AT_A_NIC);
  }
  if (nodeGroups.type === "unread") {
    const why = `the groups in the nodes' resource group cannot be listed, and one may be on their NICs. ${nodeGroups.error}`;
    return couldNotTell(why, "Run doctor with Reader on the nodes' resource group.");
  }

  const ofAks = nodes.some(isAksNode) ? all.filter(({ name }) => AKS_GROUP_NAME.test(name)) : [];
  if (ofAks.some(({ id }) => isConfigured(config, id))) return ok("AKS's own for the nodes");
  if (ofAks[0]?.id !== undefined) {
    return couldNotTell(
      `AKS normally keeps its own, ${describeGroup(ofAks[0].id)}, on the nodes' NICs, though Azure does not list them for it. If it is there, public Services get no traffic.`,
      LOOK_AT_A_NIC,
    );
  }
  if (isOnSubnet) return ok("on the subnet");
  const why = `Azure shows ${group.name} neither on subnet ${config.azure.subnetName} nor on every node's NIC.`;
  return couldNotTell(why, LOOK_AT_A_NIC);
}

function otherGroupOnNics(
  config: ClusterConfig,
  other: SecurityGroup,
  nodes: readonly Node[],
  isOnSubnet: boolean,
): Finding {
  const guarded = nodesBehind(other, nodes).map(({ metadata }) => metadata.name);
  const detail = `The NICs of ${listSome(guarded, 3)} have the security group ${describeGroup(other.id ?? other.name)}, but Berth writes its rules to ${config.azure.securityGroupName}. A public Service is Ready, and gets no traffic through those nodes unless ${other.name} admits it.`;
  const fix = `Name ${other.name} in securityGroupName, and its resource group in securityGroupResourceGroup.`;
  const fixForSubnet = isOnSubnet ? " Then allow the Services' traffic in the subnet's group yourself." : "";
  const isAks = nodes.some(isAksNode);
  // With Berth's rules on the subnet, a group of the user's own on the NICs may have been opened on purpose.
  const mayBeMeant = isOnSubnet && (!isAks || !allowsPublic(config));
  return (mayBeMeant ? warning : failed)(detail, `${fix}${fixForSubnet}${isAks ? ` ${LOCKDOWN}` : ""}`);
}

/** The nodes whose NICs the group lists. Outside a scale set, a NIC is known only by being named after its machine. */
function nodesBehind({ properties }: SecurityGroup, nodes: readonly Node[]): Node[] {
  const holders = new Set(properties.networkInterfaces?.map(({ id }) => holderOfNic(id)));
  return nodes.filter((node) => {
    const machine = machineOf(node);
    if (machine === undefined) return false;
    const nic = nicsBeside(machine) + lastName(machine.id);
    return machine.inScaleSet ? holders.has(machine.id) : holders.has(nic) || holders.has(`${nic}-nic`);
  });
}

/** Whether the group is attached, and to nothing that could be a node's NIC or subnet. */
function guardsOnlyOthers({ azure }: ClusterConfig, { properties }: SecurityGroup, nodes: readonly Node[]): boolean {
  const { subnets = [], networkInterfaces = [] } = properties;
  const machines = nodes.map(machineOf);
  const mayBeANodes = (nic: string): boolean =>
    machines.some((machine) => !machine?.inScaleSet || machine.id === holderOfNic(nic));
  return (
    nodes.length > 0 &&
    subnets.length + networkInterfaces.length > 0 &&
    !subnets.some(({ id }) => startsWithName(id, `${vnetId(azure)}/`)) &&
    !networkInterfaces.some(({ id }) => mayBeANodes(id))
  );
}

function unreadNodes(error: string): Finding {
  return couldNotTell(
    `the nodes cannot be listed. ${error}`,
    "Mend the `cluster` or `rbac` check, and run doctor again.",
  );
}

function allowsPublic({ policy }: ClusterConfig): boolean {
  return policy.publicNamespaces?.length !== 0;
}

function isConfigured({ azure }: ClusterConfig, id: string | undefined): boolean {
  return sameName(id, securityGroupId(azure));
}

function describeGroup(id: string): string {
  return `${lastName(id)} in resource group ${id.split("/")[4]}`;
}
