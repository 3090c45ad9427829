// Checks of Berth's promises that must hold at every moment, even during faults.
import { configurationOf } from "../../shared/azure/names.ts";
import { ingressOf, readyConditionOf, type Service } from "../../shared/kubernetes/objects.ts";
import { inputsOf } from "../../shared/service/claim.ts";
import { progressOf } from "../../shared/service/progress.ts";
import { children, same, type StoredChild, text } from "../arm/json.ts";
import { findLastMemberTakenDown, reliesOnDepartingMachines } from "./pools.ts";
import { aliasOf, linkOf } from "./private-links.ts";
import type { ConfigurationEntry, SimulatedService, Scenario } from "./scenario.ts";
import { isCurrent } from "./sets.ts";
import { admits, routeOf, sampleSources } from "./traffic.ts";
import { type DesiredService, hasDenyRule, isRestricted, packetsTo, shouldAdmit } from "./desired-service.ts";

export class BrokenPromise extends Error {}

export function must(holds: unknown, promise: string, what: string): asserts holds {
  if (!holds) throw new BrokenPromise(`Promise ${promise}: ${what}`);
}

export function balancerOf(service: Service | undefined): string | undefined {
  const condition = service && readyConditionOf(service);
  return condition?.status === "True" ? /load balancer (\S+)/.exec(condition.message)?.[1] : undefined;
}

/** Returns the check to run before each advance of the virtual clock. */
export function watchPromises(scenario: Scenario): () => void {
  const { arm, clock } = scenario.world;
  let changes = -1;
  let lookedAt = 0;
  let statusChanged = false;
  for (const cluster of scenario.world.clusters.values()) cluster.listeners.push(() => (statusChanged = true));
  let pools = poolsIn(scenario);
  let badWrite: string | undefined;
  arm.onWrite(({ type, path, body }) => {
    if (type === "loadBalancers/backendAddressPools" && body !== undefined)
      badWrite ??= findLastMemberTakenDown(
        pools.find(({ id }) => same(id, path)),
        body as StoredChild,
      );
  });
  return () => {
    must(badWrite === undefined, "4", String(badWrite));
    if (statusChanged) for (const service of scenario.services) checkPlaceAndAddress(scenario, service);
    if (changes !== arm.changes) {
      pools = poolsIn(scenario);
      checkForeign(scenario);
      for (const service of scenario.services)
        for (const check of [checkStillServing, checkClosed]) check(scenario, service);
    }
    if (clock.now() - lookedAt > 2000) {
      for (const service of scenario.services) noteIfServed(scenario, service);
      lookedAt = clock.now();
    }
    [changes, statusChanged] = [arm.changes, false];
  };
}

function poolsIn({ world }: Scenario): StoredChild[] {
  return world.arm.peek("loadBalancers").flatMap((balancer) => children(balancer, "backendAddressPools"));
}

function checkDeclared({ counts }: Scenario, { cluster, name, uids, recreations }: SimulatedService): void {
  const uid = cluster.services.get(name)?.metadata.uid;
  if (uid !== undefined) uids.add(uid);
  // A worker that hung past its lease can still send its create later, so allow one extra create for each such fault.
  const late = counts.get("fault: stall past the lease") ?? 0;
  must(uids.size <= recreations + 1 + late, "2", `${name} was deleted for a change that can be made in place`);
  must(cluster.sets.earlyCreates <= late, "2", `${name} was created before its deletion was complete`);
}

/** A Service that pins an address moves when the address does. The address's owner moves only by its own edits. */
export function followsAnAddress({ history }: SimulatedService): boolean {
  return history.some(({ pin }) => pin !== undefined);
}

function checkPlaceAndAddress(scenario: Scenario, service: SimulatedService): void {
  const { served, name, clusterName } = service;
  if (service.declared) checkDeclared(scenario, service);
  const live = service.cluster.services.get(name);
  const balancer = balancerOf(live);
  if (served === undefined || live === undefined) return;
  const mayMove = service.mayMove || followsAnAddress(service);
  must(
    balancer === undefined || mayMove || same(configurationOf(balancer), served.configuration),
    "1",
    `${clusterName} ${name} moved from ${served.configuration} to ${balancer}`,
  );
  const [was, is] = [served.addresses, ingressOf(live)].map((addresses) =>
    addresses.find((address) => !address.includes(":")),
  );
  // Another cluster in the same subnet can be given a private address while it is between two load balancers.
  const mayLoseAddress = mayMove && served.options.internal && scenario.world.clusters.size > 1;
  must(
    is === undefined || service.mayChangeAddress || mayLoseAddress || is === was,
    "1",
    `${clusterName} ${name} changed its address from ${was} to ${is}`,
  );
}

/** Once a Service is Ready and reachable on its latest spec, that is its new baseline and no disruption is allowed. */
function noteIfServed(scenario: Scenario, service: SimulatedService): void {
  const { world } = scenario;
  const { desired, served } = service;
  const live = service.cluster.services.get(service.name);
  const balancer = balancerOf(live);
  if (
    !desired ||
    !live ||
    !balancer ||
    desired.clusterIp ||
    desired.mistake ||
    desired.paused ||
    world.clock.now() < service.staleUntil ||
    !isCurrent(service, live)
  )
    return;
  if (served?.options === desired && !service.mayGoDown && !service.mayMove && !service.mayChangeAddress) return;
  const listed = scenario.configurations[service.clusterName]!;
  if (scenario.conditions.configurationEdits && awaitsMove(listed, desired, configurationOf(balancer))) return;
  const config = world.config.clusters.find(({ name }) => name === service.clusterName)!;
  const record = world.state(service.clusterName).services.get(service.name);
  if (
    record?.claim.uid !== live.metadata.uid ||
    record.report?.served !== inputsOf(live, config) ||
    record.claim.inputs !== record.report.served
  )
    return;
  const { waitingFor, trouble, balancer: target } = progressOf(record, config);
  const flows = packetsTo(ingressOf(live), desired).every((packet) => {
    const route = routeOf(world.arm, packet);
    return route && same(route.balancer.name, balancer) && route.members.length > 0;
  });
  if (waitingFor.length > 0 || trouble || !same(target, balancer) || !flows) return;
  // Berth may still be taking those out, for the sake of a machine that has been deleted since.
  if (reliesOnDepartingMachines(scenario, service)) return;
  const alias = aliasOf(linkOf(scenario, service));
  service.served = {
    uid: live.metadata.uid,
    configuration: configurationOf(balancer),
    addresses: ingressOf(live),
    options: desired,
    // One that only a sharer asks for may still be in the making, and go again if that fails.
    alias: desired.link !== undefined || alias === served?.alias ? alias : undefined,
  };
  Object.assign(service, {
    mayMove: false,
    mayChangeAddress: false,
    mayDisconnect: false,
    mayGoDown: scenario.drifted,
  });
}

/** After a configuration edit, a Service stays Ready where it is until Berth starts the move that the edit calls for. */
function awaitsMove(
  listed: readonly ConfigurationEntry[],
  { gold, configuration }: DesiredService,
  current: string,
): boolean {
  const selecting = listed.filter(({ serviceLabelSelector }) => serviceLabelSelector && gold && !configuration);
  const eligible = selecting.length > 0 ? selecting : listed;
  return eligible.length > 0 && !eligible.some(({ name }) => same(name, current));
}

function checkStillServing(scenario: Scenario, service: SimulatedService): void {
  const { arm } = scenario.world;
  const { served, name, clusterName } = service;
  if (served === undefined || service.mayGoDown || followsAnAddress(service)) return;
  // ARM returns the last content sent even if the write is running or has failed, so judge only Succeeded resources.
  const resources = [...arm.peek("loadBalancers"), ...arm.peek("networkSecurityGroups")];
  if (resources.some(({ properties }) => properties.provisioningState !== "Succeeded")) return;
  for (const packet of packetsTo(served.addresses, served.options)) {
    const route = routeOf(arm, packet);
    must(route?.members.length, "4", `${clusterName} ${name} stopped serving ${packet.address}:${packet.port}`);
    // Without floating IP, security rules list node addresses. A new node joins the pool and the rule in separate
    // writes, so access is checked only with floating IP.
    const sources = route.rule.properties.enableFloatingIP ? Object.values(sampleSources(packet.address)) : [];
    const blocked = sources.find(
      (source) =>
        shouldAdmit(served.options, source) &&
        !source.tags.includes("VirtualNetwork") &&
        !admits(arm, packet, route, source),
    );
    must(!blocked, "4", `${clusterName} ${name} shut out ${blocked?.address} on ${packet.address}:${packet.port}`);
  }
}

function checkClosed(scenario: Scenario, { name, clusterName, history, cluster }: SimulatedService): void {
  const { arm } = scenario.world;
  const clusterTag = clusterName === "a" ? "kubernetes" : "berth-b";
  if (history.every(({ internal, mistake }) => internal || mistake === "internal")) {
    const ip = arm
      .peek("publicIPAddresses")
      .find(
        ({ tags }) =>
          tags?.["k8s-azure-service"]?.split(",").includes(name) && tags["k8s-azure-cluster-name"] === clusterTag,
      );
    must(!ip, "7", `${clusterName} ${name} never asked to be public, but has ${ip?.name}`);
  }
  const live = cluster.services.get(name);
  if (live === undefined || scenario.drifted || scenario.tableLost || !history.every(isRestricted)) return;
  const prefix = `a${live.metadata.uid.replaceAll("-", "")}`.slice(0, 32);
  for (const balancer of arm.peek("loadBalancers")) {
    for (const { properties } of children(balancer, "loadBalancingRules").filter(
      (rule) => rule.name.startsWith(prefix) && rule.properties.enableFloatingIP,
    )) {
      const frontend = children(balancer, "frontendIPConfigurations").find(
        ({ id }) => id === (properties.frontendIPConfiguration as { id: string }).id,
      );
      const packet = {
        address: text(frontend?.properties.privateIPAddress),
        protocol: properties.protocol as "Tcp",
        port: Number(properties.frontendPort),
      };
      const route =
        packet.address === "" || scenario.sharers.size > 0 || !history.every(hasDenyRule)
          ? undefined
          : routeOf(arm, packet);
      must(
        !route || !admits(arm, packet, route, sampleSources(packet.address).neighbour),
        "7",
        `${clusterName} ${name} was open on ${packet.address}:${packet.port} before its deny rule`,
      );
    }
  }
}

export function checkNoFalseDrift({ world, drifted, adminStateDrifted, tableLostDuringFreeze }: Scenario): void {
  const repair = [...world.clusters.values()]
    .flatMap(({ events }) => events)
    .find(
      ({ reason, message }) =>
        reason === "RepairedLoadBalancer" && !(adminStateDrifted && message.includes("members of pool")),
    );
  must(
    drifted || tableLostDuringFreeze || !repair,
    "of true reports",
    `there was no drift, but ${repair?.object} was told: ${repair?.message}`,
  );
}

function checkForeign({ world: { arm }, foreign }: Scenario): void {
  const rules = arm.peek("networkSecurityGroups").flatMap((group) => children(group, "securityRules"));
  const lost = foreign.rules.find((name) => !rules.some((rule) => rule.name === name));
  must(!lost, "5", `another tool's security rule ${lost} is gone`);
  const mine = arm.peek("publicIPAddresses").find(({ name }) => name === "mine");
  must(
    mine?.properties.ipAddress === foreign.address && Object.keys(mine.tags ?? {}).length === 0,
    "5",
    "the user's own public IP was deleted or tagged",
  );
  const outbound = arm.peek("loadBalancers").some((balancer) => children(balancer, "outboundRules").length > 0);
  must(outbound === foreign.outbound, "5", "the outbound rule is gone");
}
