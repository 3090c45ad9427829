// What must be true once edits and faults have stopped. Each function returns the first thing that is not.
import { configurationOf, sideOf } from "../../shared/azure/names.ts";
import { ingressOf, readyConditionOf } from "../../shared/kubernetes/objects.ts";
import { children } from "../arm/json.ts";
import { balancerOf } from "./promises.ts";
import { type Actor, MAX_RULES, type Scene } from "./scene.ts";
import { isCurrent, isHeldBack } from "./sets.ts";
import { admits, routeOf, visitors } from "./traffic.ts";
import { packetsTo, POISON_PORT, shouldAdmit, type Wish } from "./wish.ts";

const MISTAKES = {
  timeout: "InvalidSpec",
  internal: "InvalidSpec",
  port: "AzureRejected",
  subnet: "AzureRejected",
  range: "InvalidSource",
  tag: "AzureRejected",
};

/** The reasons that this wish could rightly end with. */
function excuses(scene: Scene, actor: Actor, wish: Wish): string[] {
  const { mistake, paused, pin, internal } = wish;
  const rules = (one: Wish): number => (one.ports.length + 1) * (one.dual ? 2 : 1);
  const peers = scene.actors.filter(({ site, history }) => site === actor.site && history.length > 0);
  const crowded = peers.reduce((total, { history }) => total + Math.max(...history.map(rules)), 1) * 2 > MAX_RULES;
  const [address = ""] = ingressOf(actor.cluster.services.get(actor.name)!);
  const slipped = routeOf(scene.world.arm, { address, protocol: "Tcp", port: POISON_PORT }) !== undefined;
  const bound = scene.shared.has(actor) || pin !== undefined;
  // After a lost table, a rejected edit to a serving Service cannot be told from what it served before.
  const blocked =
    scene.tableLost &&
    peers.some((peer) => {
      const live = peer.cluster.services.get(peer.name);
      const [shown] = live && peer.wish?.mistake !== undefined ? ingressOf(live) : [];
      const route = shown && routeOf(scene.world.arm, { address: shown, protocol: "Tcp", port: POISON_PORT });
      return route && route.balancer.properties.provisioningState === "Failed";
    });
  return [
    ...(blocked ? ["AzureRejected"] : []),
    ...(mistake === undefined || (mistake === "subnet" && !internal) ? ["Ready"] : [MISTAKES[mistake]]),
    ...(mistake === "port" && slipped ? ["Ready"] : []),
    ...(paused ? ["Paused", "Ready", "Unplaceable", "AzureRejected"] : []),
    ...(crowded || bound || (wish.gold && wish.configuration) ? ["Unplaceable"] : []),
    ...(bound ? ["PortConflict", "AddressNotFound", "AddressInUse", "AzureRejected", "PolicyViolation"] : []),
    // A label that an address has kept, because it is shared or an orphan, is not free for the next one.
    ...(wish.label && scene.tableLost ? ["AzureRejected"] : []),
  ];
}

export function unsettled(scene: Scene): string | undefined {
  const { arm } = scene.world;
  for (const actor of scene.actors) {
    const problem = unserved(scene, actor);
    if (problem !== undefined) return `${actor.site} ${actor.name} ${problem}`;
  }
  const poisoned = scene.actors.some(({ wish, history }) => wish && history.some(({ mistake }) => mistake === "port"));
  const resources = [
    ...arm.peek("loadBalancers"),
    ...arm.peek("publicIPAddresses"),
    ...arm.peek("networkSecurityGroups"),
  ];
  const failed = resources.find(({ properties }) => properties.provisioningState !== "Succeeded");
  return failed && !poisoned && !scene.tableLost && !scene.damaged ? `${failed.name} is not Succeeded` : undefined;
}

function unserved(scene: Scene, actor: Actor): string | undefined {
  const { arm, config } = scene.world;
  const { wish, cluster } = actor;
  const live = cluster.services.get(actor.name);
  if (wish === undefined) return live && "still exists";
  if (live === undefined || live.metadata.deletionTimestamp) return "is missing";
  if (!isCurrent(actor, live)) return isHeldBack(actor) ? undefined : "is not as declared";
  const condition = readyConditionOf(live);
  if (wish.clusterIp) return (live.metadata.finalizers ?? condition) && "is ClusterIP, but still has Berth's marks";
  if (!excuses(scene, actor, wish).includes(condition?.reason ?? ""))
    return `says ${condition?.reason}: ${condition?.message}`;
  if (condition?.reason !== "Ready" || wish.paused) return undefined;

  const balancer = balancerOf(live) ?? "";
  const addresses = ingressOf(live);
  const several = config.clusters.find(({ name }) => name === actor.site)?.multiple;
  if (addresses.length !== (wish.dual ? 2 : 1) || (wish.pin && !addresses.includes(wish.pin)))
    return `has the addresses ${addresses.join()}`;
  if (
    (sideOf(balancer) === "internal") !== Boolean(wish.internal) ||
    (several && wish.configuration && configurationOf(balancer) !== wish.configuration)
  )
    return `is on ${balancer}`;
  const nodes = [...cluster.nodes.values()]
    .flatMap(({ status }) => status?.addresses ?? [])
    .map(({ address }) => address);
  for (const packet of packetsTo(addresses, wish)) {
    const route = routeOf(arm, packet);
    const where = `${packet.address}:${packet.port}`;
    if (route?.balancer.name !== balancer) return `has no rule for ${where} on ${balancer}`;
    if (route.members.length === 0 || route.members.some((member) => !nodes.includes(member)))
      return `sends ${where} to [${route.members.join()}]`;
    if (isHaunted(scene, actor, packet.address)) continue;
    for (const [who, source] of Object.entries(visitors(packet.address))) {
      const expected = shouldAdmit(wish, source);
      if (expected !== undefined && expected !== admits(arm, packet, route, source) && !mayBeStray(scene, actor))
        return `${expected ? "shuts out" : "admits"} the ${who} on ${where}`;
    }
  }
  return undefined;
}

/** After a lost table, another cluster still has a security rule for this address, and reports it as an orphan. */
function isHaunted({ world, tableLost }: Scene, { site }: Actor, address: string): boolean {
  const others = [...world.clusters.keys()].filter((name) => tableLost && name !== site);
  return others.some((name) =>
    world.state(name).driftReport?.orphans?.some((one) => one.startsWith(`destination ${address} `)),
  );
}

/** While a Service that shares the address is stuck on an earlier spec, its rules may cover the same port. */
function mayBeStray(scene: Scene, actor: Actor): boolean {
  return (
    scene.shared.has(actor) &&
    [...scene.shared].some((other) => other.wish && !balancerOf(other.cluster.services.get(other.name)))
  );
}

/** With every Service deleted, only what belongs to others may be left, or what a lost table orphaned and Berth reports. */
export function leaked(scene: Scene): string | undefined {
  const { world, foreign } = scene;
  const states = [...world.clusters.keys()].map((name) => world.state(name));
  const survivor = [...world.clusters.values()].flatMap(({ services }) => [...services.keys()])[0];
  const record = states
    .flatMap(({ services }) => [...services.values()])
    .find((one) => !scene.tableLost || Object.values(one.balancers).some(({ spec: applied }) => applied));
  if (survivor ?? record) return `${survivor ?? `the record of ${record?.name}`} is still there`;

  const parts = world.arm
    .peek("loadBalancers")
    .flatMap((balancer) =>
      ["frontendIPConfigurations", "loadBalancingRules"].flatMap((list) => children(balancer, list)),
    );
  const rules = world.arm.peek("networkSecurityGroups").flatMap((group) => children(group, "securityRules"));
  const extras = scene.tableLost
    ? []
    : world.arm
        .peek("loadBalancers")
        .flatMap((balancer) => ["probes", "backendAddressPools"].flatMap((list) => children(balancer, list)));
  const reported = states
    .flatMap(({ driftReport: survey, services }) => [
      ...(survey?.orphans ?? []),
      ...[...services.values()].map((one) => JSON.stringify(one)),
    ])
    .join()
    .toLowerCase();
  const left = [...parts, ...extras, ...world.arm.peek("publicIPAddresses"), ...rules].find(
    ({ name }) =>
      !["mine", "egress", ...foreign.rules].includes(name) &&
      !(scene.tableLost && reported.includes(name.toLowerCase())),
  );
  return left && `${left.id.split("/").slice(7).join("/")} has leaked`;
}
