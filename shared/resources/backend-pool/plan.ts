// Backend pools change through their own requests, apart from the rest of a load balancer.
import { vnetId } from "../../azure/ids.ts";
import { sharedPoolKind, sideOf } from "../../azure/names.ts";
import { type ArmPool, type ArmPoolMember, type LoadBalancer, named } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { knowsNoNode, membersOf } from "../../nodes/pool-members.ts";
import { isServing } from "../../rollout/target.ts";
import type { Backends } from "../../state/documents.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import { type LoadBalancerSpec, rulesOf } from "../../state/specs.ts";
import { fingerprint } from "../../util/json.ts";
import { sortedSet } from "../../util/lists.ts";
import { readAddress } from "../../util/values.ts";
import type { BatchItem } from "../../writer/items.ts";

export interface PoolContext {
  config: ClusterConfig;
  balancer: string;
  backends: Backends | undefined;
}

export function isPreconfigured({ config, balancer }: PoolContext): boolean {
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

/** The members that a pool should have, or undefined to leave it as it is. */
function wantedMembers(context: PoolContext, name: string): Map<string, string> | undefined {
  if (isPreconfigured(context)) return undefined;
  const members = membersOf(context.backends, context.config, context.balancer, name);
  // A shared pool is never emptied, nor is any while no node is known: whatever it holds is a better bet than nothing.
  const spared = sharedPoolKind(context.config, name) !== undefined || knowsNoNode(context.backends);
  return members?.size === 0 && spared ? undefined : members;
}

/** Whether traffic sent to this pool reaches a node, as far as there is one to reach. */
export function isFilled(context: PoolContext, pool: ArmPool): boolean {
  if (isPreconfigured(context)) return true;
  const members = membersOf(context.backends, context.config, context.balancer, pool.name);
  return members !== undefined && (members.size === 0 || poolAddresses(pool).some((address) => members.has(address)));
}

export function poolBody(context: PoolContext, name: string, live: ArmPool | undefined): ArmPool {
  const members = wantedMembers(context, name) ?? new Map<string, string>();
  const before = live?.properties.loadBalancerBackendAddresses ?? [];
  const kept = before.filter((member) => members.has(addressOfMember(member) ?? ""));
  const present = new Set(kept.map(addressOfMember));
  const names = new Set(kept.map((member) => member.name.toLowerCase()));
  // Azure takes the network on the pool or on every member, but not on both.
  const network = { virtualNetwork: live?.properties.virtualNetwork ?? { id: vnetId(context.config.azure) } };
  const onMembers = !live?.properties.virtualNetwork && before.some((member) => member.properties.virtualNetwork);
  const added = [...members]
    .filter(([address]) => !present.has(address))
    .map(([ipAddress, node]) => ({
      name: node.length > 80 || names.has(node) ? `${node.slice(0, 63)}-${fingerprint(ipAddress)}` : node,
      properties: { ipAddress, ...(onMembers && network) },
    }));
  return {
    name,
    ...live,
    properties: { ...live?.properties, ...(!onMembers && network), loadBalancerBackendAddresses: [...kept, ...added] },
  };
}

export interface PoolWrite {
  name: string;
  body: ArmPool;
  /** A fingerprint of the members. */
  inputs: string;
  differs: boolean;
  /** A Service that is serving waits to switch to this new pool, so it is made, full, beforehand. */
  neededBy: string[];
}

/** Every pool that is Berth's to fill, whether or not it differs. */
export function planPools(
  context: PoolContext,
  live: LoadBalancer,
  parties: readonly BatchItem<LoadBalancerSpec>[],
): PoolWrite[] {
  const existing = live.properties.backendAddressPools ?? [];
  const missing = new Map<string, string[]>();
  for (const { record, entry, want } of parties) {
    for (const name of sortedSet(
      isServing(entry) ? rulesOf(want ?? undefined).flatMap(({ pool }) => pool ?? []) : [],
    )) {
      if (named(existing, name) === undefined) missing.set(name, [...(missing.get(name) ?? []), record.name]);
    }
  }
  const inUse = new Set(parties.flatMap(({ entry }) => ownedNames(entry, "pool")));
  const ours = existing.filter(
    (pool) => !isNicBased(pool) && (sharedPoolKind(context.config, pool.name) ?? inUse.has(pool.name.toLowerCase())),
  );
  return [...missing.keys(), ...ours.map(({ name }) => name)].flatMap((name) => {
    const members = wantedMembers(context, name);
    const pool = named(ours, name);
    // A new pool whose nodes are not known yet is listed all the same, so that its Service waits.
    const awaited =
      pool === undefined &&
      !isPreconfigured(context) &&
      membersOf(context.backends, context.config, context.balancer, name) === undefined;
    if (members === undefined && !awaited) return [];
    const inputs = fingerprint([...(members?.keys() ?? [])].sort());
    const differs = !awaited && (pool === undefined || inputs !== fingerprint(poolAddresses(pool).sort()));
    return [{ name, body: poolBody(context, name, pool), inputs, differs, neededBy: missing.get(name) ?? [] }];
  });
}
