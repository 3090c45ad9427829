// Shares the nodes out among the configurations in use and the Local Services, and so gives each pool its members.
import { configurationOf, localPoolName, sharedPoolKind } from "../azure/names.ts";
import { type ClusterConfig, type Configuration, managesMachines } from "../config/config.ts";
import { departureOf, isEligible, nodesWithEndpoints } from "../kubernetes/nodes.ts";
import { type EndpointSlice, nameOf, type Node, SERVICE_NAME_LABEL } from "../kubernetes/objects.ts";
import { matches } from "../kubernetes/selector.ts";
import { targetOf } from "../rollout/target.ts";
import type { BackendNode, Backends, State } from "../state/documents.ts";
import { assignmentOf, occupies, type ServiceRecord } from "../state/records.ts";
import { equal, memoize, own, sortedSet } from "../util/data.ts";
import { sameName } from "../util/text.ts";
import { type Family, familyOf, readAddress } from "../util/values.ts";
import { machineKeyOf, otherMachinesOf } from "./machines.ts";

/** What the records ask of the `nodes` step. */
interface NodeDemand {
  /** The configurations in use. */
  active: string[];
  /** Each Service's own pool, with the Services that use it: two names can collide. */
  local: Map<string, string[]>;
  /** The Services with `externalTrafficPolicy: Local`, whichever pool they are on. */
  localServices: string[];
}

/** How long after a list without eligible nodes another one confirms that there are none. */
export const CONFIRM_EMPTY_MS = 10_000;

export function demandOf(
  { services, writers: { balancers } }: Pick<State, "services" | "writers">,
  config: ClusterConfig,
): NodeDemand {
  const active = new Set(
    [...balancers].filter(([, writer]) => writer.foreignUsage?.hasClusterPool).map(([name]) => configurationOf(name)),
  );
  const local = new Map<string, string[]>();
  for (const record of services.values()) {
    const { configurations, ownPools } = demandOfService(record, config);
    for (const name of configurations) active.add(name);
    for (const pool of ownPools) local.set(pool, sortedSet([...(local.get(pool) ?? []), record.name]));
  }
  const localServices = [...services.values()].filter(({ claim }) => claim.isLocal).map(({ name }) => name);
  return { active: [...active].sort(), local, localServices };
}

const demandOfService = memoize((record: ServiceRecord, config: ClusterConfig) => {
  const occupied = Object.entries(record.balancers).filter(([, applied]) => occupies(applied));
  const configurations = [assignmentOf(record)?.configuration ?? [], occupied.map(([name]) => configurationOf(name))];
  const specs = [targetOf(record)?.intent.loadBalancer, ...occupied.map(([, applied]) => applied.spec)];
  const ownPools = specs
    .flatMap((spec) => spec?.frontends ?? [])
    .flatMap(({ family, rules }) => {
      const own = localPoolName(config, record.name, record.claim.prefix, family);
      return rules[0]?.pool?.toLowerCase() === own ? own : [];
    });
  return { configurations: configurations.flat(), ownPools };
});

export function meetsDemand(backends: Backends | undefined, demand: NodeDemand): boolean {
  return (
    equal(backends?.active ?? [], demand.active) &&
    equal(Object.keys(backends?.local ?? {}).sort(), [...demand.local.keys()].sort())
  );
}

export function nodeAddress(node: Node, family: Family): string | undefined {
  const internal = node.status?.addresses?.find(
    ({ type, address }) => type === "InternalIP" && familyOf(address) === family,
  );
  return internal && readAddress(internal.address);
}

export function shareNodes(
  config: ClusterConfig,
  demand: NodeDemand,
  previous: Backends | undefined,
  listed: { nodes: readonly Node[]; slices: readonly EndpointSlice[]; at: number; listedAt?: number | undefined },
): Backends {
  const active = config.configurations.filter(({ name }) => demand.active.includes(name));
  const nodes = listed.nodes
    .filter((node) => isEligible(node, config.azure.admitsControlPlane))
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  const retained = nodesOfRemovedConfigurations(config, demand, previous, nodes);
  const candidates = new Map(
    nodes.filter((node) => !retained.has(node)).map((node) => [node, candidatesFor(node, active)]),
  );
  const assigned = new Map<Node, string | undefined>();
  const counts = new Map<string | undefined, number>();
  const assign = (node: Node, name: string | undefined): void => {
    assigned.set(node, name);
    counts.set(name, (counts.get(name) ?? 0) + 1);
  };
  const emptiest = (names: string[]): string | undefined =>
    names.toSorted((a, b) => (counts.get(a) ?? 0) - (counts.get(b) ?? 0))[0];
  // Nodes that stay put or have one candidate go first, so that the rest are balanced against complete counts.
  for (const [node, names] of candidates) {
    const current = own(previous?.nodes, node.metadata.name)?.configuration;
    if (current !== undefined && names.includes(current)) assign(node, current);
    else if (names.length <= 1) assign(node, names[0]);
  }
  for (const [node, names] of candidates) {
    if (!assigned.has(node)) assign(node, emptiest(names));
  }
  // A node in two configurations' pools has the rules of both, so a removed one gives its nodes only to one with none.
  const backed = new Set(counts.keys());
  for (const [node, name] of retained)
    assign(node, emptiest(candidatesFor(node, active).filter((one) => !backed.has(one))) ?? name);

  const describe = (node: Node): BackendNode => ({
    configuration: assigned.get(node),
    IPv4: nodeAddress(node, "IPv4"),
    IPv6: nodeAddress(node, "IPv6"),
    departure: departureOf(node, config.drainCordonedNodes),
    machine: managesMachines(config) ? machineKeyOf(config.azure, node) : undefined,
  });
  const endpoints = endpointsByService(listed.slices);
  const known = Object.fromEntries(nodes.map((node) => [node.metadata.name, describe(node)]));
  const common = {
    active: demand.active,
    local: endpointNodes(demand, endpoints, listed.nodes),
    machines: otherMachinesOf(config, previous, listed),
  };
  if (nodes.length > 0) return { ...common, nodes: known, readyEndpoints: readyEndpointsOf(demand, endpoints, known) };
  // One empty list is no evidence that every node has gone, and no pool is emptied even if they have.
  const since = previous?.emptyList?.since ?? listed.at;
  return {
    ...common,
    nodes: previous?.nodes ?? {},
    emptyList: { since, confirmed: listed.at >= since + CONFIRM_EMPTY_MS },
  };
}

/** Whether the configuration has been taken out of the file. */
export function isRemovedConfiguration(config: ClusterConfig, configuration: string | undefined): boolean {
  return configuration !== undefined && !config.configurations.some(({ name }) => name === configuration);
}

export function configurationsWithNodes(backends: Backends | undefined): Set<string | undefined> {
  return new Set(Object.values(backends?.nodes ?? {}).map(({ configuration }) => configuration));
}

/**
 * The nodes of each removed configuration that is still in use, and new nodes of the same scale sets. If all of its
 * nodes were replaced at once, it gets the new nodes of one scale set that is no configuration's `primaryVMSet`.
 * If they went earlier, it must be a scale set that had no node until now.
 */
function nodesOfRemovedConfigurations(
  config: ClusterConfig,
  demand: NodeDemand,
  previous: Backends | undefined,
  nodes: readonly Node[],
): Map<Node, string> {
  const names = demand.active.filter((name) => isRemovedConfiguration(config, name));
  const retained = new Map<Node, string>();
  for (const node of nodes) {
    const name = own(previous?.nodes, node.metadata.name)?.configuration;
    if (name !== undefined && names.includes(name)) retained.set(node, name);
  }
  const bySet = new Map([...retained].map(([node, name]) => [scaleSetOf(node), name]));
  const isNew = (node: Node): boolean => own(previous?.nodes, node.metadata.name) === undefined;
  const added = nodes.filter(isNew);
  const isFree = (set: string | undefined): boolean =>
    set !== undefined &&
    !bySet.has(set) &&
    !config.configurations.some(({ primaryVMSet }) => sameName(primaryVMSet, set));
  const backed = new Set(retained.values());
  const knownSets = new Set(nodes.filter((node) => !isNew(node)).map(scaleSetOf));
  const startsSet = (node: Node): boolean => !knowsNoNode(previous) && !knownSets.has(scaleSetOf(node));
  for (const name of names.filter((one) => !backed.has(one))) {
    const successors = configurationsWithNodes(previous).has(name) ? added : added.filter(startsSet);
    const set = successors.map(scaleSetOf).find(isFree);
    if (set !== undefined) bySet.set(set, name);
  }
  for (const node of added) {
    const name = bySet.get(scaleSetOf(node));
    if (name !== undefined) retained.set(node, name);
  }
  return retained;
}

/** Outside a uniform scale set, the provider id does not name the set. */
function scaleSetOf({ metadata: { labels }, spec }: Node): string | undefined {
  return (
    /\/virtualMachineScaleSets\/([^/]+)/i.exec(spec?.providerID ?? "")?.[1] ??
    labels?.["kubernetes.azure.com/agentpool"] ??
    labels?.agentpool
  );
}

export function candidatesFor(node: Node, active: readonly Configuration[]): string[] {
  const labels = node.metadata.labels ?? {};
  const set = scaleSetOf(node);
  const hasSelector = ({ nodeSelector }: Configuration): boolean =>
    Object.keys(nodeSelector?.matchLabels ?? {}).length + (nodeSelector?.matchExpressions?.length ?? 0) > 0;
  const tiers = [
    active.filter(({ primaryVMSet }) => set !== undefined && sameName(primaryVMSet, set)),
    active.filter((one) => hasSelector(one) && matches(one.nodeSelector ?? {}, labels)),
    active.filter((one) => !hasSelector(one)),
  ];
  return tiers.find((tier) => tier.length > 0)?.map(({ name }) => name) ?? [];
}

export function namesUnlistedNode(slices: readonly EndpointSlice[], nodes: readonly Node[]): boolean {
  const listed = new Set(nodes.map(({ metadata }) => metadata.name));
  return slices.some(({ endpoints }) => endpoints?.some(({ nodeName }) => nodeName && !listed.has(nodeName)));
}

type Endpoints = ReadonlyMap<string, EndpointSlice["endpoints"]>;

function endpointsByService(slices: readonly EndpointSlice[]): Endpoints {
  const byService = Map.groupBy(slices, ({ metadata }) =>
    nameOf({ metadata: { ...metadata, name: metadata.labels?.[SERVICE_NAME_LABEL] ?? "" } }),
  );
  return new Map(
    [...byService].map(([service, group]) => [service, group.flatMap(({ endpoints }) => endpoints ?? [])]),
  );
}

/** A pool takes all nodes while it is unknown where the pods are, and the probes then find them. */
function endpointNodes(demand: NodeDemand, endpoints: Endpoints, nodes: readonly Node[]): Backends["local"] {
  const listed = new Set(nodes.map(({ metadata }) => metadata.name));
  const nodesOf = (services: string[]): string[] | "all" => {
    const names = nodesWithEndpoints(
      services.flatMap((service) => endpoints.get(service) ?? []),
      "any",
    );
    const areOutOfDate = listed.size > 0 && names.length > 0 && !names.some((name) => listed.has(name));
    return areOutOfDate || !services.every((service) => endpoints.has(service)) ? "all" : names;
  };
  return Object.fromEntries([...demand.local].map(([pool, services]) => [pool, nodesOf(services)]));
}

function readyEndpointsOf(
  { localServices }: NodeDemand,
  endpoints: Endpoints,
  nodes: Backends["nodes"],
): Backends["readyEndpoints"] {
  const affected = localServices.flatMap((service) => {
    const ready = nodesWithEndpoints(endpoints.get(service), "ready").filter((name) => own(nodes, name) !== undefined);
    const { departing = [], staying = [] } = Object.groupBy(ready, (name) =>
      nodes[name]?.departure ? "departing" : "staying",
    );
    const oneEach = new Map(staying.map((name) => [nodes[name]?.configuration, name]));
    return departing.length > 0 ? [{ service, names: [...departing, ...oneEach.values()] }] : [];
  });
  return affected.length > 0 ? Object.fromEntries(affected.map(({ service, names }) => [service, names])) : undefined;
}

export function hasDepartingNode(backends: Backends | undefined): boolean {
  return Object.values(backends?.nodes ?? {}).some(({ departure }) => departure !== undefined);
}

/** True if the table was lost and only empty node lists have been read since. Nothing may be removed on that basis. */
export function knowsNoNode(backends: Backends | undefined): boolean {
  return Object.values(backends?.nodes ?? {}).every((node) => (node?.IPv4 ?? node?.IPv6) === undefined);
}

/** A removed configuration that has no node of its own left may serve from any. */
export function borrowsNodes(backends: Backends | undefined, config: ClusterConfig, configuration: string): boolean {
  return isRemovedConfiguration(config, configuration) && !configurationsWithNodes(backends).has(configuration);
}

/** Address → node name. Undefined if Berth does not manage the pool, or the `nodes` step has not yet covered it. */
export function membersOf(
  backends: Backends | undefined,
  config: ClusterConfig,
  balancer: string,
  pool: string,
): Map<string, string> | undefined {
  if (backends === undefined) return undefined;
  const shared = sharedPoolKind(config, pool);
  const configuration = configurationOf(balancer);
  const endpoints = shared === undefined ? own(backends.local, pool.toLowerCase()) : "all";
  if (endpoints === undefined || !backends.active.includes(configuration)) return undefined;

  const assignedOnly = shared?.nodes === "assigned" && !borrowsNodes(backends, config, configuration);
  const family = shared?.family ?? (pool.toLowerCase().endsWith("-ipv6") ? "IPv6" : "IPv4");
  const members = new Map<string, string>();
  for (const name of endpoints === "all" ? Object.keys(backends.nodes) : endpoints) {
    const node = own(backends.nodes, name);
    const address = node?.[family];
    if (address !== undefined && (!assignedOnly || node?.configuration === configuration)) members.set(address, name);
  }
  return members;
}
