// The promises that must hold at every step, faults or no faults.
import { configurationOf } from "../../shared/azure/names.ts";
import { ingressOf, readyConditionOf, type Service } from "../../shared/kubernetes/objects.ts";
import { inputsOf } from "../../shared/service/claim.ts";
import { progressOf } from "../../shared/service/progress.ts";
import { children, text } from "../arm/json.ts";
import type { Actor, Scene } from "./scene.ts";
import { isCurrent } from "./sets.ts";
import { admits, routeOf, visitors } from "./traffic.ts";
import { denies, isRestricted, packetsTo, shouldAdmit } from "./wish.ts";

export class Broken extends Error {}

export function must(holds: unknown, promise: string, what: string): asserts holds {
  if (!holds) throw new Broken(`Promise ${promise}: ${what}`);
}

export function balancerOf(service: Service | undefined): string | undefined {
  const condition = service && readyConditionOf(service);
  return condition?.status === "True" ? /load balancer (\S+)/.exec(condition.message)?.[1] : undefined;
}

/** Returns the check to run whenever the world is at rest. */
export function watchPromises(scene: Scene): () => void {
  const { arm, clock } = scene.world;
  let changes = -1;
  let lookedAt = 0;
  let statusChanged = false;
  for (const cluster of scene.world.clusters.values()) cluster.listeners.push(() => (statusChanged = true));
  return () => {
    if (statusChanged) for (const actor of scene.actors) checkPlaceAndAddress(scene, actor);
    if (changes !== arm.changes) {
      checkForeign(scene);
      for (const actor of scene.actors) for (const check of [checkStillServing, checkClosed]) check(scene, actor);
    }
    if (clock.now() - lookedAt > 2000) {
      for (const actor of scene.actors) noteIfServed(scene, actor);
      lookedAt = clock.now();
    }
    [changes, statusChanged] = [arm.changes, false];
  };
}

function checkDeclared({ counts }: Scene, { cluster, name, uids, recreations }: Actor): void {
  const uid = cluster.services.get(name)?.metadata.uid;
  if (uid !== undefined) uids.add(uid);
  // A stalled worker's create arrives whenever it does, and the API server refuses or collects it.
  const late = counts.get("fault: stall past the lease") ?? 0;
  must(uids.size <= recreations + 1 + late, "2", `${name} was deleted for a change that can be made in place`);
  must(cluster.sets.earlyCreates <= late, "2", `${name} was created before its deletion was complete`);
}

function checkPlaceAndAddress(scene: Scene, actor: Actor): void {
  const { served, name, site } = actor;
  if (actor.declared) checkDeclared(scene, actor);
  const live = actor.cluster.services.get(name);
  const balancer = balancerOf(live);
  if (served === undefined || live === undefined) return;
  // Those who share an address move together.
  const mayMove = actor.mayMove || scene.shared.has(actor);
  must(
    balancer === undefined || mayMove || configurationOf(balancer) === served.configuration,
    "1",
    `${site} ${name} moved from ${served.configuration} to ${balancer}`,
  );
  const [was, is] = [served.addresses, ingressOf(live)].map((addresses) =>
    addresses.find((address) => !address.includes(":")),
  );
  // Another cluster in the same subnet can be given a private address while it is between two load balancers.
  const robbed = mayMove && served.wish.internal && scene.world.clusters.size > 1;
  must(
    is === undefined || actor.mayChangeAddress || robbed || is === was,
    "1",
    `${site} ${name} changed its address from ${was} to ${is}`,
  );
}

/** Once a Service is ready on its latest spec, and traffic really flows, the promises bind afresh. */
function noteIfServed(scene: Scene, actor: Actor): void {
  const { world } = scene;
  const { wish, served } = actor;
  const live = actor.cluster.services.get(actor.name);
  const balancer = balancerOf(live);
  if (!wish || !live || !balancer || wish.clusterIp || wish.mistake || wish.paused || !isCurrent(actor, live)) return;
  if (served?.wish === wish && !actor.mayGoDown && !actor.mayMove && !actor.mayChangeAddress) return;
  const config = world.config.clusters.find(({ name }) => name === actor.site)!;
  const record = world.state(actor.site).services.get(actor.name);
  if (
    record?.claim.uid !== live.metadata.uid ||
    record.report?.served !== inputsOf(live, config) ||
    record.claim.inputs !== record.report.served
  )
    return;
  const { waitingFor, trouble, balancer: target } = progressOf(record, config);
  const flows = packetsTo(ingressOf(live), wish).every((packet) => {
    const route = routeOf(world.arm, packet);
    return route?.balancer.name === balancer && route.members.length > 0;
  });
  if (waitingFor.length > 0 || trouble || target !== balancer || !flows) return;
  actor.served = { configuration: configurationOf(balancer), addresses: ingressOf(live), wish };
  Object.assign(actor, { mayMove: false, mayChangeAddress: false, mayGoDown: scene.damaged });
}

function checkStillServing(scene: Scene, actor: Actor): void {
  const { arm } = scene.world;
  const { served, name, site } = actor;
  if (served === undefined || actor.mayGoDown || scene.shared.has(actor)) return;
  // A resource shows what was last sent to it, which is what it serves only once that has succeeded.
  const resources = [...arm.peek("loadBalancers"), ...arm.peek("networkSecurityGroups")];
  if (resources.some(({ properties }) => properties.provisioningState !== "Succeeded")) return;
  for (const packet of packetsTo(served.addresses, served.wish)) {
    const route = routeOf(arm, packet);
    must(route?.members.length, "4", `${site} ${name} stopped serving ${packet.address}:${packet.port}`);
    // Without floating IP, a node that has just joined is in the pool and the security rule at different moments.
    const guests = route.rule.properties.enableFloatingIP ? Object.values(visitors(packet.address)) : [];
    const shutOut = guests.find(
      (source) =>
        shouldAdmit(served.wish, source) &&
        !source.tags.includes("VirtualNetwork") &&
        !admits(arm, packet, route, source),
    );
    must(!shutOut, "4", `${site} ${name} shut out ${shutOut?.address} on ${packet.address}:${packet.port}`);
  }
}

function checkClosed(scene: Scene, { name, site, history, cluster }: Actor): void {
  const { arm } = scene.world;
  const clusterName = site === "a" ? "kubernetes" : "berth-b";
  if (history.every(({ internal, mistake }) => internal || mistake === "internal")) {
    const ip = arm
      .peek("publicIPAddresses")
      .find(
        ({ tags }) =>
          tags?.["k8s-azure-service"]?.split(",").includes(name) && tags["k8s-azure-cluster-name"] === clusterName,
      );
    must(!ip, "7", `${site} ${name} never asked to be public, but has ${ip?.name}`);
  }
  const live = cluster.services.get(name);
  if (live === undefined || scene.damaged || scene.tableLost || !history.every(isRestricted)) return;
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
        packet.address === "" || scene.shared.size > 0 || !history.every(denies) ? undefined : routeOf(arm, packet);
      must(
        !route || !admits(arm, packet, route, visitors(packet.address).neighbour),
        "7",
        `${site} ${name} was open on ${packet.address}:${packet.port} before its deny rule`,
      );
    }
  }
}

function checkForeign({ world: { arm }, foreign }: Scene): void {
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
