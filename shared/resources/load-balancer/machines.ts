// What a load balancer needs of the nodes' machines, and how its deletion waits until none of them names its pools.
import { sharedPoolKind } from "../../azure/names.ts";
import { type ArmPool, type LoadBalancer, stateOf } from "../../azure/resources.ts";
import { type ClusterConfig, managesMachines } from "../../config/config.ts";
import { membersOf } from "../../nodes/backends.ts";
import { isInMachineGroup, machineKey } from "../../nodes/machines.ts";
import { isServing, targetOf } from "../../rollout/target.ts";
import type { LoadBalancerSpec } from "../../state/specs.ts";
import type { MachineDemand, PoolDemand, WriterState } from "../../state/writer-state.ts";
import { equal, own } from "../../util/data.ts";
import { desiredItem } from "../../writer/items.ts";
import type { BatchItem, Observation } from "../../writer/kind.ts";
import type { Plan, PlanItem, PlanOutcome } from "../../writer/plan.ts";
import { poolContextOf } from "../backend-pool/context.ts";
import { isConversionHeldUp, poolsToConvert } from "../backend-pool/conversion.ts";
import {
  addressesUp,
  desiredMembers,
  isJoinedByMachines,
  isPreconfigured,
  type PoolContext,
  type PoolUse,
} from "../backend-pool/members.ts";
import { addressedPool, nicsIn } from "../backend-pool/nic-members.ts";
import { poolUseOf, rulesByPoolOf } from "../backend-pool/plan.ts";
import { vacatedPools } from "../backend-pool/vacated.ts";
import { detachmentFrom } from "../machine/progress.ts";
import { frontendsAndRulesOf, otherRules } from "./live.ts";
import { planBalancer } from "./plan.ts";

type BalancerItems = readonly BatchItem<LoadBalancerSpec>[];

function sharedPoolsOf(config: ClusterConfig, live: LoadBalancer | undefined): ArmPool[] {
  return live?.properties.backendAddressPools?.filter(({ name }) => sharedPoolKind(config, name)) ?? [];
}

/** Whether one of Berth's pools has a member that it may not write. */
export function isJoinedFromOutside(config: ClusterConfig, live: LoadBalancer): boolean {
  return sharedPoolsOf(config, live).some((pool) =>
    nicsIn(pool).some((id) => !isInMachineGroup(machineKey(config.azure, id))),
  );
}

export function machineDemandOf(
  observation: Observation<LoadBalancer>,
  items: BalancerItems,
): MachineDemand | undefined {
  const { config, key, live } = observation;
  if (!managesMachines(config) || isPreconfigured({ config, balancer: key })) return undefined;
  const context = poolContextOf(observation);
  const rules = rulesByPoolOf(items);
  const toConvert = poolsToConvert(config, key, live);
  const isDoomed = isToBeDeleted(observation, items);
  // Azure lets no machine join a pool of a Failed load balancer, so that is tried only for traffic that already flows.
  const isUnusable = stateOf(live) === "failed" && !items.some(({ applied }) => isServing(applied));
  const vacated = isDoomed ? [] : vacatedPools(context, live, items);
  const demandOf = (pool: ArmPool): PoolDemand => {
    if (vacated.includes(pool))
      return { type: "leave", because: "vacated", frontendsAndRules: frontendsAndRulesOf(live) };
    if (!isJoinedByMachines(context, pool.name, pool)) return { type: "leave", because: "ipBased" };
    if (isDoomed) return { type: "leave", because: "deletion", frontendsAndRules: frontendsAndRulesOf(live) };
    if (isUnusable || (toConvert.includes(pool.name) && !isConversionHeldUp(observation))) return { type: "keep" };
    return demandToJoin(context, pool, poolUseOf(rules.get(pool.name.toLowerCase()) ?? []));
  };
  const claims = items.map(({ record }) => record.claim).filter(({ state }) => state === "active");
  const pools = sharedPoolsOf(config, live);
  return {
    pools: Object.fromEntries(pools.map((pool) => [pool.name.toLowerCase(), demandOf(pool)])),
    hadServices: (pools.length > 0 && (items.length > 0 || context.lastDemand?.hadServices)) || undefined,
    unconverted: context.isLinked && toConvert.length > 0 ? toConvert : undefined,
    retryRequestedAt: claims.reduce((latest, { retryRequestedAt }) => Math.max(latest, retryRequestedAt), 0),
  };
}

/** What the `machines` step acts on in a load balancer's state: its demand and, while it has one, its pools' summaries. */
export function readByMachines(state: WriterState | undefined): unknown {
  const { machineDemand, targets = {} } = state ?? {};
  return machineDemand && [machineDemand, Object.values(targets).flatMap(({ summary }) => summary ?? [])];
}

/** Only the load balancer's writer knows the pool's rules, so it decides what becomes of each departing node. */
function demandToJoin(context: PoolContext, pool: ArmPool, use: PoolUse): PoolDemand {
  const { config, balancer, backends } = context;
  const { addressed } = addressedPool(context, pool);
  const members = desiredMembers(context, pool.name, addressed, use) ?? [];
  const upNow = new Set(addressesUp(addressed));
  const keepsOneUp = members.some(({ address }) => upNow.has(address));
  const states = new Map(members.map(({ node, adminState }) => [node, adminState]));
  const departing = [...(membersOf(backends, config, balancer, pool.name)?.values() ?? [])].filter(
    (node) => own(backends?.nodes, node)?.departure !== undefined,
  );
  const deletions = Object.values(backends?.machines?.deleted ?? {});
  return {
    type: "join",
    spared: departing.filter((node) => states.get(node) === "None"),
    removed: keepsOneUp ? departing.filter((node) => !states.has(node)) : [],
    lastDeletionAt: deletions.length > 0 ? Math.max(...deletions) : undefined,
  };
}

function isToBeDeleted(observation: Observation<LoadBalancer>, items: BalancerItems): boolean {
  // This spares planning a load balancer that plainly stays.
  if (items.length === 0 || items.some(({ desired }) => desired?.frontends.length)) return false;
  const planned = items.map(desiredItem);
  return deletionBy(planBalancer(observation, planned), observation, planned) === "due";
}

/** What becomes of the deletion that a plan may ask for. The machines leave the pools only for one that is `due`. */
function deletionBy(
  { body, outcomes }: Plan<LoadBalancer>,
  { config, key, live }: Observation<LoadBalancer>,
  items: readonly PlanItem<LoadBalancerSpec>[],
): "none" | "joinedFromOutside" | "stillWanted" | "refused" | "due" {
  if (live === undefined || body !== undefined) return "none";
  if (isJoinedFromOutside(config, live)) return "joinedFromOutside";
  // A Service that is backing off is planned as removed, but its next attempt needs the machines where they are.
  if (items.some(({ record }) => targetOf(record)?.balancer === key)) return "stillWanted";
  return [...outcomes.values()].some(({ refusal }) => refusal !== undefined) ? "refused" : "due";
}

/**
 * As `planBalancer`, but a deletion waits for the machines. If they cannot leave, or must not, the load balancer stays
 * with its last frontend, so that no Service's removal depends on a machine.
 */
export function planAfterDetaching(
  observation: Observation<LoadBalancer>,
  items: readonly PlanItem<LoadBalancerSpec>[],
): Plan<LoadBalancer> {
  const { config, key, live } = observation;
  const plan = planBalancer(observation, items);
  const deletion = managesMachines(config) ? deletionBy(plan, observation, items) : "none";
  if (deletion === "none") return plan;
  if (deletion === "joinedFromOutside") return planBalancer(observation, items, true);

  const detachment = detachmentFrom(observation, key, sharedPoolsOf(config, live));
  if (detachment === "done") return plan;
  if (detachment === "obstructed" || deletion === "stillWanted") return planBalancer(observation, items, true);
  const waiting = [...plan.outcomes].map(([service, { facts, refusal }]): [string, PlanOutcome] => [
    service,
    { facts, refusal, differences: [], incomplete: true },
  ]);
  return { body: live, common: [], outcomes: new Map(waiting) };
}

/** Whether nothing was added to the load balancer, or taken from it, between two reads. */
export function hasSameParts(a: LoadBalancer, b: LoadBalancer): boolean {
  const namesIn = (live: LoadBalancer): string[][] => {
    const { frontendIPConfigurations, backendAddressPools, loadBalancingRules, probes } = live.properties;
    const lists = [frontendIPConfigurations, backendAddressPools, loadBalancingRules, probes, otherRules(live)];
    return lists.map((parts = []) => parts.map(({ name }) => name.toLowerCase()).sort());
  };
  return equal(namesIn(a), namesIn(b));
}
