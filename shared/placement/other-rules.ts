// Azure's limit on a node's rules is for all load balancers together, so others' rules leave less room for Berth's.
import { vnetId } from "../azure/ids.ts";
import { balancersOf } from "../azure/names.ts";
import type { ArmPool, LoadBalancer } from "../azure/resources.ts";
import type { ClusterConfig } from "../config/config.ts";
import { isEligible } from "../kubernetes/nodes.ts";
import type { Node } from "../kubernetes/objects.ts";
import { candidatesFor, nodeAddress } from "../nodes/backends.ts";
import { holderOfNic, machineOf, nicsBeside } from "../nodes/machines.ts";
import { addressOfMember } from "../resources/backend-pool/members.ts";
import type { InventoryFacts } from "../resources/kind.ts";
import { balancersIn, otherRules, poolsOf } from "../resources/load-balancer/live.ts";
import type { Backends, OtherRules } from "../state/documents.ts";
import { memoize, own, sortedSet } from "../util/data.ts";
import { sameName } from "../util/text.ts";

/** The rules that reach a node through one pool, or a NAT rule that names its NIC. */
interface RuleSource {
  balancer: string;
  rules: number;
}

/** By a node's address, or by what `holderOfNic` gives for its NIC. */
type SourcesByBackend = ReadonlyMap<string, readonly RuleSource[]>;

/** `listed` are those of Berth's resource group. One with a configured name is counted from the records, whoever owns it. */
export function notBerths({ config, inventory }: InventoryFacts, listed: readonly LoadBalancer[]): LoadBalancer[] {
  const berths = [...balancersOf(config), ...balancersIn(inventory).map(({ name }) => name)];
  return listed.filter((live) => !berths.some((name) => sameName(name, live.name)));
}

/** For each configuration, what `balancers` put on the busiest of its nodes. One without such rules is left out. */
export function countOtherRules(
  config: ClusterConfig,
  balancers: readonly LoadBalancer[],
  listed: readonly Node[],
  backends: Backends | undefined,
): OtherRules[] {
  const sources = sourcesByBackend(config, balancers);
  const nodes = listed.filter((node) => isEligible(node, config.azure.admitsControlPlane));
  return config.configurations.flatMap(({ name: configuration }) => {
    const reaching = busiest(nodesOf(config, configuration, nodes, backends).map((node) => sourcesOf(node, sources)));
    const rules = rulesIn(reaching);
    return rules === 0 ? [] : { configuration, rules, balancers: sortedSet(reaching.map(({ balancer }) => balancer)) };
  });
}

/** The nodes that back the configuration, and those that it could be given: all that suit it, if it is not in use yet. */
function nodesOf(config: ClusterConfig, name: string, nodes: readonly Node[], backends: Backends | undefined): Node[] {
  const active = backends?.active ?? [];
  const inUse = config.configurations.filter((one) => one.name === name || active.includes(one.name));
  return nodes.filter((node) => {
    const assigned = active.includes(name) ? own(backends?.nodes, node.metadata.name)?.configuration : undefined;
    return assigned === undefined ? candidatesFor(node, inUse).includes(name) : assigned === name;
  });
}

function sourcesByBackend(config: ClusterConfig, balancers: readonly LoadBalancer[]): SourcesByBackend {
  const byBackend = new Map<string, RuleSource[]>();
  const add = (backend: string, source: RuleSource): void =>
    void byBackend.set(backend, [...(byBackend.get(backend) ?? []), source]);
  for (const live of balancers) {
    const { loadBalancingRules = [], inboundNatRules = [], backendAddressPools = [] } = live.properties;
    const targets = [...loadBalancingRules, ...otherRules(live)].flatMap((rule) => sortedSet(poolsOf(rule)));
    const byPool = Map.groupBy(targets, (pool) => pool);
    for (const pool of backendAddressPools) {
      const source = { balancer: live.name, rules: byPool.get(pool.name.toLowerCase())?.length ?? 0 };
      if (source.rules > 0) for (const backend of backendsIn(config, pool)) add(backend, source);
    }
    for (const { properties } of inboundNatRules) {
      const nic = properties.backendIPConfiguration;
      if (nic) add(holderOfNic(nic.id), { balancer: live.name, rules: 1 });
    }
  }
  return byBackend;
}

function backendsIn({ azure }: ClusterConfig, { properties }: ArmPool): Set<string> {
  const { loadBalancerBackendAddresses: members = [], backendIPConfigurations = [] } = properties;
  const nics = [
    ...backendIPConfigurations,
    ...members.flatMap((member) => member.properties.networkInterfaceIPConfiguration ?? []),
  ];
  // Another virtual network may use the same addresses.
  const inNetwork = members.filter((member) => {
    const network = member.properties.virtualNetwork ?? properties.virtualNetwork;
    return !network || sameName(network.id, vnetId(azure));
  });
  return new Set([...nics.map(({ id }) => holderOfNic(id)), ...inNetwork.flatMap((one) => addressOfMember(one) ?? [])]);
}

function sourcesOf(node: Node, sources: SourcesByBackend): RuleSource[] {
  const machine = machineOf(node);
  const keys = [nodeAddress(node, "IPv4"), nodeAddress(node, "IPv6"), machine?.id];
  const ofNic = machine?.inScaleSet === false ? busiestNics(sources).get(nicsBeside(machine)) : undefined;
  return [...new Set([...keys.flatMap((key) => sources.get(key ?? "") ?? []), ...(ofNic ?? [])])];
}

/** Nothing that Berth reads ties a NIC outside a scale set to its machine, so the busiest in the resource group counts. */
const busiestNics = memoize((sources: SourcesByBackend) => {
  const byCollection = Map.groupBy(sources, ([backend]) => backend.slice(0, backend.lastIndexOf("/") + 1));
  return new Map([...byCollection].map(([start, nics]) => [start, busiest(nics.map(([, reaching]) => reaching))]));
});

function busiest(backends: readonly (readonly RuleSource[])[]): readonly RuleSource[] {
  return backends.reduce((most, one) => (rulesIn(one) > rulesIn(most) ? one : most), []);
}

function rulesIn(sources: readonly RuleSource[]): number {
  return sources.reduce((total, { rules }) => total + rules, 0);
}

/** An incomplete read is no evidence that rules have gone, so it can only raise a count. */
export function withHigherCounts(last: readonly OtherRules[], found: readonly OtherRules[]): OtherRules[] {
  const byConfiguration = Map.groupBy([...found, ...last], ({ configuration }) => configuration);
  return [...byConfiguration.values()].map((same) => same.reduce((most, one) => (one.rules > most.rules ? one : most)));
}
