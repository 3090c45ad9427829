// How the driver writes backend pools. Azure changes a pool's members only through a request to the pool itself.
import { balancerId } from "../../azure/ids.ts";
import { sharedPoolKind } from "../../azure/names.ts";
import { type ArmPool, type LoadBalancer, named, stateOf } from "../../azure/resources.ts";
import { membersOf } from "../../nodes/backends.ts";
import { isServing } from "../../rollout/target.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import { type LoadBalancerSpec, rulesOf } from "../../state/specs.ts";
import { fingerprint, sortedSet } from "../../util/data.ts";
import { sameName } from "../../util/text.ts";
import type { BatchItem, ChildWriter } from "../../writer/kind.ts";
import type { ChildPlan } from "../../writer/plan.ts";
import { refusalToTouch } from "../load-balancer/live.ts";
import { desiredMembers, isNicBased, isPreconfigured, poolAddresses, poolBody, type PoolContext } from "./plan.ts";

type BalancerItem = BatchItem<LoadBalancerSpec>;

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
  const members = desiredMembers(context, name);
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
