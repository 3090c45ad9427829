// What Berth's list of problems must hold while something fails, and that it holds nothing once all is well.
import { problemsOf } from "../../shared/health/problems.ts";
import type { Problem, ProblemKind } from "../../shared/health/problem.ts";
import { readyConditionOf } from "../../shared/kubernetes/objects.ts";
import { hasDepartingNode } from "../../shared/nodes/backends.ts";
import { INSTANCES, NICS, SCALE_SETS } from "../arm/ids.ts";
import { children } from "../arm/json.ts";
import { isInRollingScaleSet } from "./nodes.ts";
import { carriesLink } from "./private-links.ts";
import type { Scenario, SimulatedService } from "./scenario.ts";
import { isHeldBack } from "./sets.ts";

export function problemsIn({ world }: Scenario, clusterName: string): Problem[] {
  const config = world.config.clusters.find(({ name }) => name === clusterName)!;
  return problemsOf({ config, timing: world.config.timing, state: world.state(clusterName), now: world.clock.now() });
}

export function reasonOf({ cluster, name }: SimulatedService): string | undefined {
  const live = cluster.services.get(name);
  return live && readyConditionOf(live)?.reason;
}

export function isFailing(service: SimulatedService): boolean {
  return !["Ready", "Provisioning", "Deleting", "Paused"].includes(reasonOf(service) ?? "Ready");
}

/** Whether a problem of the resource's cluster says that Azure refuses Berth. Both clusters write the security group. */
export function listsRefusal(scenario: Scenario, resource: string): boolean {
  const owner = /^(b\d|berth-b)/.test(resource) ? "b" : "a";
  const clusters = resource === "nsg" ? [...scenario.world.clusters.keys()] : [owner];
  return clusters
    .flatMap((name) => problemsIn(scenario, name))
    .some(({ kind, subject }) => kind === "AzureAccess" || subject.toLowerCase().endsWith(` ${resource}`));
}

/** One that is Failed, or one that should join NIC-based pools but is in a scale set that Berth must not write. */
function hasUnwritableMachine(scenario: Scenario): boolean {
  const { arm, cluster } = scenario.world;
  const machines = ([SCALE_SETS, INSTANCES, NICS] as const).flatMap((type) => arm.peek(type));
  const isRefused = [...cluster.nodes.values()].some((node) => isInRollingScaleSet(scenario, node));
  const hasServices = scenario.services.some(({ clusterName, desired }) => clusterName === "a" && desired);
  // A rule that a lost table orphaned keeps its pool in use.
  const needsPools = hasServices || scenario.tableLost;
  return (
    machines.some(({ properties }) => properties.provisioningState === "Failed") ||
    (isRefused && needsPools && (scenario.backendPools === "nic" || arm.peek("loadBalancers").some(carriesLink)))
  );
}

/** The kinds of problem that a seed may rightly have while every Service is well. */
function standingKinds(scenario: Scenario, cluster: string): ProblemKind[] {
  const { world, conditions, services, counts, tableLost, foreign } = scenario;
  // Another tool's rule counts against `maxRules` too, and so does one that a lost table has orphaned.
  const hasOrphanedRules =
    tableLost && world.arm.peek("loadBalancers").some((one) => children(one, "loadBalancingRules").length > 0);
  const hasRules = foreign.outbound || hasOrphanedRules || services.some(({ desired }) => desired !== undefined);
  const isLinked = world.arm.peek("loadBalancers").some(carriesLink);
  // Only an event that arrives shows that events flow again.
  const lostEvents = counts.has("fault: event lost") || counts.has("fault: event late and out of order");
  return [
    ...(hasRules ? (["RuleCapacity"] as const) : []),
    ...(conditions.securityRules !== undefined ? (["SecurityRuleCapacity"] as const) : []),
    ...(hasDepartingNode(world.state(cluster).backends) ? (["NodesDeparting"] as const) : []),
    ...(hasUnwritableMachine(scenario) ? (["MachineFailing"] as const) : []),
    ...(isLinked && scenario.backendPools === "convertToIp" ? (["NotConverted"] as const) : []),
    ...(tableLost ? (["Orphans"] as const) : []),
    ...(lostEvents ? (["ClusterEventsQuiet", "AzureEventsQuiet"] as const) : []),
  ];
}

/**
 * Berth cannot keep a node within a drawn limit of rules that no `maxRules` tells it, or with a pool of endpoints, which
 * reaches any node. Azure then refuses a pool's write for good. Berth lists that, and retries.
 */
export function listsDrawnLimit(scenario: Scenario, clusterName: string): boolean {
  if (scenario.conditions.rulesPerNode === undefined) return false;
  return problemsIn(scenario, clusterName).some((problem) => isDrawnLimit(scenario, clusterName, problem));
}

function isDrawnLimit(
  { conditions, configurations, services }: Scenario,
  clusterName: string,
  { kind, subject, message }: Problem,
): boolean {
  const cannotCount = configurations[clusterName]!.length === 0 || services.some(({ desired }) => desired?.local);
  // A machine's problem has the machine as its subject, and Azure's code in its message.
  const cause = kind === "MachineFailing" ? message : subject;
  return conditions.rulesPerNode !== undefined && cannotCount && cause.includes("RuleCountLimitReachedForNic");
}

export function findLingeringProblem(scenario: Scenario): string | undefined {
  const { world, services } = scenario;
  for (const name of world.clusters.keys()) {
    if (services.some((one) => one.clusterName === name && (isFailing(one) || isHeldBack(one)))) continue;
    const standing = standingKinds(scenario, name);
    const problem = problemsIn(scenario, name).find(
      (one) => !standing.includes(one.kind) && !isDrawnLimit(scenario, name, one),
    );
    if (problem)
      return `all is well in ${name}, but it lists ${problem.kind} of ${problem.subject}: ${problem.message}`;
  }
  return undefined;
}
