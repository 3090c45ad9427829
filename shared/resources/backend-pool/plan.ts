// What a backend pool holds, what it should, and the request that closes the gap.
import { balancerId, vnetId } from "../../azure/ids.ts";
import { configurationOf, sharedPoolKind, sideOf } from "../../azure/names.ts";
import { type ArmPool, type ArmPoolMember, type LoadBalancer, named, stateOf } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { borrowsNodes, knowsNoNode, membersOf } from "../../nodes/backends.ts";
import { isServing } from "../../rollout/target.ts";
import type { Backends } from "../../state/documents.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import { type LoadBalancerSpec, rulesOf } from "../../state/specs.ts";
import { fingerprint, sortedSet } from "../../util/data.ts";
import { sameName } from "../../util/text.ts";
import { readAddress } from "../../util/values.ts";
import type { BatchItem, ChildWriter } from "../../writer/kind.ts";
import type { ChildPlan } from "../../writer/plan.ts";
import { refusalToTouch } from "../load-balancer/live.ts";

export interface PoolContext {
  config: ClusterConfig;
  balancer: string;
  backends: Backends | undefined;
}

interface PoolMember {
  node: string;
  address: string;
}

/** Azure's limit on a member's name. */
const MAX_NAME_LENGTH = 80;

/** Whether the configuration says that someone else fills this load balancer's pools. */
export function isPreconfigured({ config, balancer }: Omit<PoolContext, "backends">): boolean {
  const types = config.azure.preconfiguredPools;
  return types === "all" || types === (sideOf(balancer) === "internal" ? "internal" : "external");
}

export function isNicBased({ properties }: ArmPool): boolean {
  const members = properties.loadBalancerBackendAddresses ?? [];
  return (
    Boolean(properties.backendIPConfigurations?.length) ||
    members.some((member) => member.properties.networkInterfaceIPConfiguration)
  );
}

export function poolAddresses(pool: ArmPool | undefined): string[] {
  return (pool?.properties.loadBalancerBackendAddresses ?? []).flatMap((member) => addressOfMember(member) ?? []);
}

function addressOfMember({ properties }: ArmPoolMember): string | undefined {
  return readAddress(properties.ipAddress ?? "");
}

/** Undefined leaves the pool as it is. */
function desiredMembers(
  context: PoolContext,
  name: string,
  live: ArmPool | undefined,
): PoolMember[] | undefined {
  const { config, balancer, backends } = context;
  const members = isPreconfigured(context) ? undefined : membersOf(backends, config, balancer, name);
  // A shared pool is never emptied, nor is any pool while no node is known: its old members may still be serving.
  const keepsOldMembers = members?.size === 0 && (sharedPoolKind(config, name) !== undefined || knowsNoNode(backends));
  if (members === undefined || keepsOldMembers) return undefined;
  const all = [...members].map(([address, node]) => ({ node, address }));
  const isBorrowed =
    sharedPoolKind(config, name)?.nodes === "assigned" && borrowsNodes(backends, config, configurationOf(balancer));
  if (!isBorrowed) return all;
  // Other nodes may have no room for this load balancer's rules, so it takes them only when it has none left.
  const present = new Set(poolAddresses(live));
  const remaining = all.filter(({ address }) => present.has(address));
  return remaining.length > 0 ? remaining : all;
}

/** Whether traffic sent to this pool reaches a node, as far as there is one to reach. */
export function isFilled(context: PoolContext, pool: ArmPool): boolean {
  if (isPreconfigured(context)) return true;
  const members = membersOf(context.backends, context.config, context.balancer, pool.name);
  return members !== undefined && (members.size === 0 || poolAddresses(pool).some((address) => members.has(address)));
}

/** Members that stay are sent back exactly as Azure has them. */
export function poolBody(context: PoolContext, name: string, live: ArmPool | undefined): ArmPool {
  const members = desiredMembers(context, name, live) ?? [];
  const addresses = new Set(members.map(({ address }) => address));
  const before = live?.properties.loadBalancerBackendAddresses ?? [];
  const kept = before.filter((member) => addresses.has(addressOfMember(member) ?? ""));
  const keptAddresses = new Set(kept.map(addressOfMember));
  const keptNames = new Set(kept.map((member) => member.name.toLowerCase()));
  const memberName = ({ node, address }: PoolMember): string =>
    node.length > MAX_NAME_LENGTH || keptNames.has(node) ? `${node.slice(0, 63)}-${fingerprint(address)}` : node;
  // Azure takes the network on the pool or on every member, but not on both.
  const network = { virtualNetwork: live?.properties.virtualNetwork ?? { id: vnetId(context.config.azure) } };
  const isOnMembers = !live?.properties.virtualNetwork && before.some((member) => member.properties.virtualNetwork);
  const added = members
    .filter(({ address }) => !keptAddresses.has(address))
    .map((member) => ({
      name: memberName(member),
      properties: { ipAddress: member.address, ...(isOnMembers && network) },
    }));
  return {
    name,
    ...live,
    properties: {
      ...live?.properties,
      ...(!isOnMembers && network),
      loadBalancerBackendAddresses: [...kept, ...added],
    },
  };
}

type BalancerItem = BatchItem<LoadBalancerSpec>;

/** Azure changes a pool's members only through a request to the pool itself. */
export const backendPoolWriter: ChildWriter<LoadBalancerSpec, LoadBalancer> = {
  partType: "pool",
  plan({ config, key, state, live }, items) {
    if (live === undefined || refusalToTouch(config, key, live) !== undefined) return [];
    const context = { config, balancer: key, backends: state.backends };
    const existing = live.properties.backendAddressPools ?? [];
    const owned = new Set(items.flatMap(({ applied }) => ownedNames(applied, "pool")));
    const isBerths = ({ name }: ArmPool): boolean =>
      sharedPoolKind(config, name) !== undefined || owned.has(name.toLowerCase());
    const awaited = awaitedPools(existing, items);
    const names = [
      ...awaited.keys(),
      ...existing.filter((pool) => !isNicBased(pool) && isBerths(pool)).map(({ name }) => name),
    ];
    return names.flatMap((name) => planPool(context, live, name, awaited.get(name) ?? [], items) ?? []);
  },
};

/** By name, the missing pools that a serving Service is about to switch to. Each is made, and filled, beforehand. */
function awaitedPools(existing: readonly ArmPool[], items: readonly BalancerItem[]): Map<string, string[]> {
  const awaited = new Map<string, string[]>();
  for (const { record, desired } of items.filter(({ applied }) => isServing(applied))) {
    for (const name of sortedSet(rulesOf(desired).flatMap(({ pool }) => pool ?? []))) {
      if (named(existing, name) === undefined) awaited.set(name, [...(awaited.get(name) ?? []), record.name]);
    }
  }
  return awaited;
}

function planPool(
  context: PoolContext,
  live: LoadBalancer,
  name: string,
  awaitedBy: string[],
  items: readonly BalancerItem[],
): ChildPlan | undefined {
  const { config, balancer, backends } = context;
  const pool = named(live.properties.backendAddressPools, name);
  const members = desiredMembers(context, name, pool);
  const awaitsNodes =
    pool === undefined && !isPreconfigured(context) && membersOf(backends, config, balancer, name) === undefined;
  if (members === undefined && !awaitsNodes) return undefined;

  const inputs = fingerprint((members ?? []).map(({ address }) => address).sort());
  const matches = pool !== undefined && inputs === fingerprint(poolAddresses(pool).sort());
  const carriesTraffic = items.some(({ applied }) => rulesOf(applied?.spec).some((rule) => sameName(rule.pool, name)));
  // A write to a pool of a Failed load balancer may well fail too, so it is tried only for traffic that already flows.
  const isBlocked = awaitsNodes || (stateOf(live) === "failed" && !carriesTraffic);
  const id = `${balancerId(config.azure, balancer)}/backendAddressPools/${name}`;
  const difference = isBlocked ? "blocked" : "differs";
  return {
    name: name.toLowerCase(),
    what: `the members of pool ${name}`,
    inputs,
    state: matches ? "matches" : difference,
    request: { id, body: poolBody(context, name, pool), etag: pool && (pool.etag ?? live.etag) },
    awaitedBy,
  };
}
