// What must hold once edits and faults have stopped. Each `find` function describes the first violation it meets.
import { configurationOf, sideOf } from "../../shared/azure/names.ts";
import { ingressOf, readyConditionOf } from "../../shared/kubernetes/objects.ts";
import { heldAddressesOf } from "../../shared/rollout/target.ts";
import { appliedSecurityRules } from "../../shared/state/records.ts";
import { isPrivate } from "../../shared/util/values.ts";
import { children, same } from "../arm/json.ts";
import { findMachineLeftOut, findReferenceLeft, findUnconverted } from "./machine-checks.ts";
import { nodesByAddress } from "./nodes.ts";
import { findWrongAdminState, isCutOff, namesPoolWithoutNodes } from "./pools.ts";
import { findWrongLink } from "./private-link-checks.ts";
import { linkReasons } from "./private-links.ts";
import { listsDrawnLimit } from "./problems.ts";
import { balancerOf, followsAnAddress } from "./promises.ts";
import { type SimulatedService, type Scenario } from "./scenario.ts";
import { isCurrent, isHeldBack } from "./sets.ts";
import { admits, allMembers, type Route, routeOf, sampleSources } from "./traffic.ts";
import {
  isRestricted,
  type Mistake,
  packetsTo,
  REJECTED_PORT,
  shouldAdmit,
  startsWithDenyRule,
  type DesiredService,
} from "./desired-service.ts";

const REASONS_BY_MISTAKE: Record<Mistake, string[]> = {
  timeout: ["InvalidSpec"],
  internal: ["InvalidSpec"],
  port: ["AzureRejected"],
  subnet: ["AzureRejected"],
  range: ["InvalidSource"],
  tag: ["AzureRejected"],
  manyRanges: ["InvalidSpec", "InvalidSource"],
  longRanges: ["InvalidSpec", "InvalidSource"],
  // The other Service may have given up the address since.
  additional: ["PolicyViolation", "AddressInUse", "Ready"],
  probes: ["InvalidSpec", "Unplaceable"],
};

/** Whether the message is Azure's refusal at a drawn limit that Berth had no means of staying within. */
function isAtDrawnLimit(
  { world, conditions, services, tableLost }: Scenario,
  { clusterName }: SimulatedService,
  message: string,
): boolean {
  if (conditions.securityRules !== undefined && message.includes("SecurityRuleCountLimitReached")) return true;
  // Listed configurations have the drawn limit as their `maxRules`, so there Berth must keep to it by itself.
  // It cannot with a pool of endpoints, whose rules reach any node but count only against their own configuration.
  const { multiple, localPools } = world.config.clusters.find(({ name }) => name === clusterName)!;
  const hasEndpointPool =
    localPools === "endpoints" &&
    services.some((one) => one.clusterName === clusterName && one.history.some(({ local }) => local));
  // A flip has rules on both sides, which may pass `maxRules` up to the 300 that real Azure allows. They count against
  // the nodes, so Azure may then refuse to fill any Service's pool.
  const isFlipping = services.some((one) => one.clusterName === clusterName && holdsOtherSide(world, one));
  const canCountRules = multiple && !hasEndpointPool && !isFlipping && !tableLost;
  return (
    conditions.rulesPerNode !== undefined &&
    !canCountRules &&
    message.includes("LoadBalancerRuleCountLimitReachedForNic")
  );
}

function holdsOtherSide(world: Scenario["world"], { cluster, clusterName, name, desired }: SimulatedService): boolean {
  const [live, record] = [cluster.services.get(name), world.state(clusterName).services.get(name)];
  const held = [...(live ? ingressOf(live).slice(0, 1) : []), ...(record ? heldAddressesOf(record) : [])];
  return (
    desired !== undefined && held.some((one) => !one.includes(":") && isPrivate(one) !== Boolean(desired.internal))
  );
}

/** The reasons that the Service's LoadBalancerReady condition may end with, given what its user asked for. */
function acceptableReasons(scenario: Scenario, service: SimulatedService, desired: DesiredService): string[] {
  const { mistake, paused, pin, internal } = desired;
  const rules = (one: DesiredService): number => (one.ports.length + 1) * (one.dual ? 2 : 1);
  const peers = scenario.services.filter(
    ({ clusterName, history }) => clusterName === service.clusterName && history.length > 0,
  );
  const mayBeFull =
    peers.reduce((total, { history }) => total + Math.max(...history.map(rules)), 1) * 2 >
    scenario.maxRules(service.clusterName);
  const live = service.cluster.services.get(service.name)!;
  const [address = ""] = ingressOf(live);
  const message = readyConditionOf(live)?.message ?? "";
  const atLimit = isAtDrawnLimit(scenario, service, message);
  const listed = scenario.configurations[service.clusterName]!;
  const namesRemoved =
    listed.length > 0 && desired.configuration && !listed.some(({ name }) => same(name, desired.configuration));
  const portAccepted = routeOf(scenario.world.arm, { address, protocol: "Tcp", port: REJECTED_PORT }) !== undefined;
  const sharesOrPins = scenario.sharers.has(service) || pin !== undefined;
  // After the table is lost, Berth cannot tell a rejected rule on a Failed load balancer from one that was serving. It
  // keeps sending that rule, so Azure rejects other Services' writes too.
  const blocked =
    scenario.tableLost &&
    peers.some((peer) => {
      const theirs = peer.cluster.services.get(peer.name);
      const [shown] = theirs && peer.desired?.mistake !== undefined ? ingressOf(theirs) : [];
      const route = shown && routeOf(scenario.world.arm, { address: shown, protocol: "Tcp", port: REJECTED_PORT });
      return route && route.balancer.properties.provisioningState === "Failed";
    });
  return [
    ...linkReasons(scenario, service, desired),
    ...(blocked || atLimit ? ["AzureRejected"] : []),
    ...(atLimit && (isCutOff(scenario, service) || namesPoolWithoutNodes(scenario, service, message))
      ? ["NoBackends"]
      : []),
    ...(namesRemoved ? ["Unplaceable"] : []),
    ...(mistake === undefined || (mistake === "subnet" && !internal) ? ["Ready"] : REASONS_BY_MISTAKE[mistake]),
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
    const problem =
      findUnserved(scenario, service) ??
      findTooOpen(scenario, service) ??
      findTakenDown(scenario, service) ??
      findWrongAdminState(scenario, service) ??
      findMachineLeftOut(scenario, service) ??
      findWrongLink(scenario, service);
    if (problem !== undefined) return `${service.clusterName} ${service.name} ${problem}`;
  }
  const usedRejectedPort = scenario.services.some(
    ({ desired, history }) => desired && history.some(({ mistake }) => mistake === "port"),
  );
  const resources = [
    ...arm.peek("loadBalancers"),
    ...arm.peek("publicIPAddresses"),
    ...arm.peek("networkSecurityGroups"),
    ...arm.peek("privateLinkServices"),
  ];
  const failed = resources.find(({ properties }) => properties.provisioningState !== "Succeeded");
  return failed && !usedRejectedPort && !scenario.tableLost && !scenario.drifted
    ? `${failed.name} is not Succeeded`
    : findUnconverted(scenario);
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
  // No simulated user sets a tag, so one that is too long is Berth's own.
  const overflowsTag = condition?.message.includes("InvalidTagValueLength");
  if (overflowsTag || !acceptableReasons(scenario, service, desired).includes(condition?.reason ?? ""))
    return `says ${condition?.reason}: ${condition?.message}`;
  if (condition?.reason !== "Ready" || desired.paused) return undefined;

  const balancer = balancerOf(live) ?? "";
  // An additional address is listed after the Service's own.
  const addresses = ingressOf(live).filter(
    (address, i) => i === 0 || desired.mistake !== "additional" || address !== desired.additional,
  );
  const several = config.clusters.find(({ name }) => name === service.clusterName)?.multiple;
  if (addresses.length !== (desired.dual ? 2 : 1) || (desired.pin && !addresses.includes(desired.pin)))
    return `has the addresses ${addresses.join()}`;
  if (
    (sideOf(balancer) === "internal") !== Boolean(desired.internal) ||
    (several && desired.configuration && !same(configurationOf(balancer), desired.configuration))
  )
    return `is on ${balancer}`;
  const nodes = [...cluster.nodes.values()]
    .flatMap(({ status }) => status?.addresses ?? [])
    .map(({ address }) => address);
  for (const packet of packetsTo(addresses, desired)) {
    const route = routeOf(arm, packet);
    const where = `${packet.address}:${packet.port}`;
    if (!route || !same(route.balancer.name, balancer)) return `has no rule for ${where} on ${balancer}`;
    const hasStaleMember = allMembers(arm, route.pool).some((member) => !nodes.includes(member));
    if (route.members.length === 0 || (hasStaleMember && !listsDrawnLimit(scenario, service.clusterName)))
      return `sends ${where} to [${route.members.join()}] of [${allMembers(arm, route.pool).join()}]`;
    if (hasOrphanedRule(scenario, service, packet.address)) continue;
    for (const [who, source] of Object.entries(sampleSources(packet.address))) {
      const expected = shouldAdmit(desired, source);
      if (
        expected !== undefined &&
        expected !== admits(arm, packet, toExistingNodes(route, service), source) &&
        !hasUnreadySharer(scenario, service)
      )
        return `${expected ? "shuts out" : "admits"} the ${who} on ${where}`;
    }
  }
  return undefined;
}

/** Whatever a Service reports, and whichever of its specs its rules come from, they admit only whom it now asks for. */
function findTooOpen(scenario: Scenario, service: SimulatedService): string | undefined {
  const { world, conditions } = scenario;
  const { desired, history } = service;
  const live = service.cluster.services.get(service.name);
  if (!desired || !live || !isRestricted(desired) || desired.paused || !isCurrent(service, live)) return undefined;
  const record = world.state(service.clusterName).services.get(service.name);
  if (record === undefined || hasUnreadySharer(scenario, service)) return undefined;
  const { prefix } = record.claim;
  // An edit that is held up before the security group never has its unknown tag rejected.
  const isTagUnjudged = desired.mistake === "tag" && appliedSecurityRules(record)?.backoff === undefined;
  const expectsDeny = conditions.securityRules === undefined && (startsWithDenyRule(desired) || !isTagUnjudged);
  const ports = [...new Set(history.flatMap((one) => one.ports))];
  for (const packet of packetsTo(ingressOf(live), { ports })) {
    const route = routeOf(world.arm, packet);
    if (!route?.rule.name.startsWith(prefix) || hasOrphanedRule(scenario, service, packet.address)) continue;
    const { neighbour, ...outsiders } = sampleSources(packet.address);
    // Only a deny rule keeps the virtual network out, and a full security group has no room for one.
    const sources = expectsDeny ? { ...outsiders, neighbour } : outsiders;
    for (const [who, source] of Object.entries(sources))
      if (shouldAdmit(desired, source) === false && admits(world.arm, packet, toExistingNodes(route, service), source))
        return `says ${readyConditionOf(live)?.reason}, and is left open to the ${who} on ${packet.address}:${packet.port}`;
  }
  return undefined;
}

/** At a drawn rule limit a pool can keep the address of a deleted node, where nothing receives the packet. */
function toExistingNodes(route: Route, { cluster }: SimulatedService): Route {
  const nodes = nodesByAddress(cluster);
  return { ...route, members: route.members.filter((address) => nodes.has(address)) };
}

function findTakenDown({ world }: Scenario, service: SimulatedService): string | undefined {
  const { mustServeAgain: served } = service;
  const live = service.cluster.services.get(service.name);
  if (served === undefined || live === undefined || followsAnAddress(service)) return undefined;
  // The addresses are those in status, since another cluster may be given a private one during the move.
  const addresses = ingressOf(live).slice(0, served.addresses.length);
  const serves =
    addresses.length > 0 &&
    packetsTo(addresses, served.options).every((packet) => routeOf(world.arm, packet)?.members.length);
  return serves ? undefined : `has not served since a configuration edit, and says ${readyConditionOf(live)?.message}`;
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
  const left = [
    ...world.arm.peek("privateLinkServices"),
    ...parts,
    ...extras,
    ...world.arm.peek("publicIPAddresses"),
    ...rules,
  ].find(
    ({ name }) =>
      !["mine", "egress", ...foreign.rules].includes(name) &&
      !(scenario.tableLost && reported.includes(name.toLowerCase())),
  );
  // A pool that a lost table leaves behind keeps its machines.
  const reference = scenario.tableLost ? undefined : findReferenceLeft(scenario);
  return reference ?? (left && `${left.id.split("/").slice(7).join("/")} has leaked`);
}
