// What `berth purge` removes from load balancers. Each stray prefix is planned as a deleted Service.
import { balancerId } from "../../azure/ids.ts";
import { prefixIn, SHARED_PROBE } from "../../azure/names.ts";
import type { ArmRule, LoadBalancer } from "../../azure/resources.ts";
import { ownedNames, type OwnedParts } from "../../state/owned-parts.ts";
import type { LoadBalancerSpec } from "../../state/specs.ts";
import { sortedSet } from "../../util/data.ts";
import { LEAVE, type PlanItem } from "../../writer/plan.ts";
import { poolAddresses } from "../backend-pool/plan.ts";
import type { PurgeFacet, Removal, RemovalScope } from "../kind.ts";
import { addressOfFrontend } from "../public-ip/inventory.ts";
import { balancersIn } from "./inventory.ts";
import { frontendsOf, nameIn, poolsOf } from "./live.ts";
import { planBalancer } from "./plan.ts";
import { linkedFrontendsIn, privateLinkCollections } from "./private-links.ts";

export const loadBalancerPurge: PurgeFacet = {
  related: ({ azure }) => privateLinkCollections(azure),
  plan(scope) {
    const removals = balancersIn(scope.inventory).flatMap((live) => removalFrom(live, scope) ?? []);
    return {
      revisions: removals.flatMap(({ revisions }) => revisions),
      left: removals.flatMap(({ left }) => left),
      addresses: removals.flatMap(({ addresses }) => addresses),
    };
  },
};

function removalFrom(live: LoadBalancer, scope: RemovalScope): Removal | undefined {
  const { config, inventory, spared } = scope;
  const { frontendIPConfigurations: frontends = [], loadBalancingRules: rules = [], probes = [] } = live.properties;
  const prefixes = sortedSet([...frontends, ...rules, ...probes].flatMap(({ name }) => prefixIn(name) ?? []));
  const strays = prefixes.filter((prefix) => !spared.prefixes.has(prefix));
  // A full purge still plans for a load balancer with no frontend, since the planner may delete an empty one.
  if (strays.length === 0 && (scope.orphansOnly || frontends.length > 0)) return undefined;

  const isStray = ({ name }: { name: string }): boolean => strays.includes(prefixIn(name) ?? "");
  const strayRules = rules.filter(isStray);
  const body = withoutStrays(live, strays, strayRules, scope);
  const used = new Set(strayRules.flatMap(frontendsOf));
  const reachedDirectly = strayRules.filter(({ properties }) => !properties.enableFloatingIP).flatMap(poolsOf);
  const claimed = new Set(spared.records.flatMap(({ balancers }) => ownedNames(balancers[live.name], "frontend")));
  return {
    revisions: [{ id: balancerId(config.azure, live.name), before: live, after: body && { ...body, tags: live.tags } }],
    left: (body?.properties.frontendIPConfigurations ?? [])
      .filter((frontend) => isStray(frontend) && !claimed.has(frontend.name.toLowerCase()))
      .map(({ name }) => `frontend ${name} of load balancer ${live.name}: something that is not Berth's needs it`),
    addresses: [
      ...frontends
        .filter((frontend) => isStray(frontend) || used.has(frontend.name.toLowerCase()))
        .flatMap((frontend) => addressOfFrontend(inventory, frontend) ?? []),
      ...(live.properties.backendAddressPools ?? [])
        .filter(({ name }) => reachedDirectly.includes(name.toLowerCase()))
        .flatMap(poolAddresses),
    ],
  };
}

/** Undefined if the whole load balancer goes. */
function withoutStrays(
  live: LoadBalancer,
  strays: readonly string[],
  strayRules: readonly ArmRule[],
  { config, spared, related, tombstone }: RemovalScope,
): LoadBalancer | undefined {
  const leaving = (name: string, prefix: string, owned: OwnedParts): PlanItem<LoadBalancerSpec> => ({
    record: tombstone(name, prefix),
    applied: { owned: { prefix: [prefix], ...owned } },
    goal: { type: "remove" },
  });
  const pools = sortedSet(strayRules.flatMap(poolsOf));
  const sharesProbe = strayRules.some(({ properties }) => nameIn(properties.probe) === SHARED_PROBE);
  const items = [
    ...spared.records.map((record) => ({ record, applied: record.balancers[live.name], goal: LEAVE })),
    ...strays.map((prefix) => leaving(prefix, prefix, { probe: sharesProbe ? [SHARED_PROBE] : [] })),
    // The planner removes a Service's own pool only if it is named after that Service, so name one after each pool.
    ...pools.map((pool) => leaving(pool.replace(/-ipv6$/, ""), strays[0]!, { pool: [pool] })),
  ];
  const context = {
    config,
    balancer: live.name,
    backends: undefined,
    zones: [],
    linked: linkedFrontendsIn(related, balancerId(config.azure, live.name)),
  };
  return planBalancer(context, live, items).body ?? undefined;
}
