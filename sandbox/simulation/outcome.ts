// What must hold once edits and faults have stopped. Each `find` function describes the first violation it meets.
import { configurationOf, sideOf } from "../../shared/azure/names.ts";
import { ingressOf, readyConditionOf } from "../../shared/kubernetes/objects.ts";
import { children } from "../arm/json.ts";
import { balancerOf } from "./promises.ts";
import { type SimulatedService, MAX_RULES, type Scenario } from "./scenario.ts";
import { isCurrent, isHeldBack } from "./sets.ts";
import { admits, routeOf, sampleSources } from "./traffic.ts";
import { packetsTo, REJECTED_PORT, shouldAdmit, type DesiredService } from "./desired-service.ts";

const REASON_BY_MISTAKE = {
  timeout: "InvalidSpec",
  internal: "InvalidSpec",
  port: "AzureRejected",
  subnet: "AzureRejected",
  range: "InvalidSource",
  tag: "AzureRejected",
};

/** The reasons that the Service's LoadBalancerReady condition may end with, given what its user asked for. */
function acceptableReasons(scenario: Scenario, service: SimulatedService, desired: DesiredService): string[] {
  const { mistake, paused, pin, internal } = desired;
  const rules = (one: DesiredService): number => (one.ports.length + 1) * (one.dual ? 2 : 1);
  const peers = scenario.services.filter(
    ({ clusterName, history }) => clusterName === service.clusterName && history.length > 0,
  );
  const mayBeFull = peers.reduce((total, { history }) => total + Math.max(...history.map(rules)), 1) * 2 > MAX_RULES;
  const [address = ""] = ingressOf(service.cluster.services.get(service.name)!);
  const portAccepted = routeOf(scenario.world.arm, { address, protocol: "Tcp", port: REJECTED_PORT }) !== undefined;
  const sharesOrPins = scenario.sharers.has(service) || pin !== undefined;
  // After the table is lost, Berth cannot tell a rejected rule on a Failed load balancer from one that was serving. It
  // keeps sending that rule, so Azure rejects other Services' writes too.
  const blocked =
    scenario.tableLost &&
    peers.some((peer) => {
      const live = peer.cluster.services.get(peer.name);
      const [shown] = live && peer.desired?.mistake !== undefined ? ingressOf(live) : [];
      const route = shown && routeOf(scenario.world.arm, { address: shown, protocol: "Tcp", port: REJECTED_PORT });
      return route && route.balancer.properties.provisioningState === "Failed";
    });
  return [
    ...(blocked ? ["AzureRejected"] : []),
    ...(mistake === undefined || (mistake === "subnet" && !internal) ? ["Ready"] : [REASON_BY_MISTAKE[mistake]]),
    ...(mistake === "port" && portAccepted ? ["Ready"] : []),
    ...(paused ? ["Paused", "Ready", "Unplaceable", "AzureRejected"] : []),
    ...(mayBeFull || sharesOrPins || (desired.gold && desired.configuration) ? ["Unplaceable"] : []),
    ...(sharesOrPins ? ["PortConflict", "AddressNotFound", "AddressInUse", "AzureRejected", "PolicyViolation"] : []),
    // A shared or orphaned public IP keeps its DNS label, so Azure refuses that label on a new one.
    ...(desired.label && scenario.tableLost ? ["AzureRejected"] : []),
  ];
}

export function findUnconverged(scenario: Scenario): string | undefined {
  const { arm } = scenario.world;
  for (const service of scenario.services) {
    const problem = findUnserved(scenario, service);
    if (problem !== undefined) return `${service.clusterName} ${service.name} ${problem}`;
  }
  const usedRejectedPort = scenario.services.some(
    ({ desired, history }) => desired && history.some(({ mistake }) => mistake === "port"),
  );
  const resources = [
    ...arm.peek("loadBalancers"),
    ...arm.peek("publicIPAddresses"),
    ...arm.peek("networkSecurityGroups"),
  ];
  const failed = resources.find(({ properties }) => properties.provisioningState !== "Succeeded");
  return failed && !usedRejectedPort && !scenario.tableLost && !scenario.drifted
    ? `${failed.name} is not Succeeded`
    : undefined;
}

function findUnserved(scenario: Scenario, service: SimulatedService): string | undefined {
  const { arm, config } = scenario.world;
  const { desired, cluster } = service;
  const live = cluster.services.get(service.name);
  if (desired === undefined) return live && "still exists";
  if (live === undefined || live.metadata.deletionTimestamp) return "is missing";
  if (!isCurrent(service, live)) return isHeldBack(service) ? undefined : "is not as declared";
  const condition = readyConditionOf(live);
  if (desired.clusterIp) return (live.metadata.finalizers ?? condition) && "is ClusterIP, but still has Berth's marks";
  if (!acceptableReasons(scenario, service, desired).includes(condition?.reason ?? ""))
    return `says ${condition?.reason}: ${condition?.message}`;
  if (condition?.reason !== "Ready" || desired.paused) return undefined;

  const balancer = balancerOf(live) ?? "";
  const addresses = ingressOf(live);
  const several = config.clusters.find(({ name }) => name === service.clusterName)?.multiple;
  if (addresses.length !== (desired.dual ? 2 : 1) || (desired.pin && !addresses.includes(desired.pin)))
    return `has the addresses ${addresses.join()}`;
  if (
    (sideOf(balancer) === "internal") !== Boolean(desired.internal) ||
    (several && desired.configuration && configurationOf(balancer) !== desired.configuration)
  )
    return `is on ${balancer}`;
  const nodes = [...cluster.nodes.values()]
    .flatMap(({ status }) => status?.addresses ?? [])
    .map(({ address }) => address);
  for (const packet of packetsTo(addresses, desired)) {
    const route = routeOf(arm, packet);
    const where = `${packet.address}:${packet.port}`;
    if (route?.balancer.name !== balancer) return `has no rule for ${where} on ${balancer}`;
    if (route.members.length === 0 || route.members.some((member) => !nodes.includes(member)))
      return `sends ${where} to [${route.members.join()}]`;
    if (hasOrphanedRule(scenario, service, packet.address)) continue;
    for (const [who, source] of Object.entries(sampleSources(packet.address))) {
      const expected = shouldAdmit(desired, source);
      if (
        expected !== undefined &&
        expected !== admits(arm, packet, route, source) &&
        !hasUnreadySharer(scenario, service)
      )
        return `${expected ? "shuts out" : "admits"} the ${who} on ${where}`;
    }
  }
  return undefined;
}

/** After a lost table, another cluster still has a security rule for this address, and reports it as an orphan. */
function hasOrphanedRule({ world, tableLost }: Scenario, { clusterName }: SimulatedService, address: string): boolean {
  const others = [...world.clusters.keys()].filter((name) => tableLost && name !== clusterName);
  return others.some((name) =>
    world.state(name).driftReport?.orphans?.some((one) => one.startsWith(`destination ${address} `)),
  );
}

/** A sharer that is not Ready may still have security rules from an earlier spec, which can cover the same port. */
function hasUnreadySharer(scenario: Scenario, service: SimulatedService): boolean {
  return (
    scenario.sharers.has(service) &&
    [...scenario.sharers].some((other) => other.desired && !balancerOf(other.cluster.services.get(other.name)))
  );
}

/** Once every Service is deleted, only foreign resources may remain, or orphans of a lost table that Berth reports. */
export function findLeak(scenario: Scenario): string | undefined {
  const { world, foreign } = scenario;
  const states = [...world.clusters.keys()].map((name) => world.state(name));
  const remainingService = [...world.clusters.values()].flatMap(({ services }) => [...services.keys()])[0];
  const record = states
    .flatMap(({ services }) => [...services.values()])
    .find((one) => !scenario.tableLost || Object.values(one.balancers).some(({ spec }) => spec));
  if (remainingService ?? record) return `${remainingService ?? `the record of ${record?.name}`} is still there`;

  const parts = world.arm
    .peek("loadBalancers")
    .flatMap((balancer) =>
      ["frontendIPConfigurations", "loadBalancingRules"].flatMap((list) => children(balancer, list)),
    );
  const rules = world.arm.peek("networkSecurityGroups").flatMap((group) => children(group, "securityRules"));
  const extras = scenario.tableLost
    ? []
    : world.arm
        .peek("loadBalancers")
        .flatMap((balancer) => ["probes", "backendAddressPools"].flatMap((list) => children(balancer, list)));
  const reported = states
    .flatMap(({ driftReport, services }) => [
      ...(driftReport?.orphans ?? []),
      ...[...services.values()].map((one) => JSON.stringify(one)),
    ])
    .join()
    .toLowerCase();
  const left = [...parts, ...extras, ...world.arm.peek("publicIPAddresses"), ...rules].find(
    ({ name }) =>
      !["mine", "egress", ...foreign.rules].includes(name) &&
      !(scenario.tableLost && reported.includes(name.toLowerCase())),
  );
  return left && `${left.id.split("/").slice(7).join("/")} has leaked`;
}
