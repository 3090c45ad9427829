// The injected faults. Each seed enables only a few kinds, which finds more bugs than enabling all at once.
import { ClusterError } from "../../shared/ports.ts";
import { type StoredChild, children, clone, same, type StoredResource } from "../arm/json.ts";
import type { Fault, InjectedFault, LoggedRequest } from "../arm/simulator.ts";
import { type Call, type Effect, FUNCTION_TIMEOUT_MS } from "../memory/host.ts";
import { allowChanges } from "./edits.ts";
import { unlessRefused } from "./azure-refusals.ts";
import { detachMachines } from "./machines.ts";
import { hasNicMembers } from "./traffic.ts";
import { editLinkOutOfBand } from "./private-link-edits.ts";
import { REFUSABLE_PATCHES, type RefusablePatch } from "./conditions.ts";
import { isRefused, POLICY_DENIAL } from "./refusals.ts";
import { type Scenario, TIMING } from "./scenario.ts";
import { REJECTED_PORT } from "./desired-service.ts";

const LONGEST_FREEZE_MS = 4 * (TIMING.leaseSeconds + 1) * 1000;

function rejectedRulesOf(balancer: StoredResource | undefined): StoredChild[] {
  return children(balancer, "loadBalancingRules").filter(({ properties }) => properties.frontendPort === REJECTED_PORT);
}

/** Makes ARM reject new rules on REJECTED_PORT. It models a user's mistake, so it stays on after the faults stop. */
export function injectPortRejection({ world, rng }: Scenario): InjectedFault {
  const namesRule = rng.chance(0.5);
  const known = new Set<string>();
  const message = (request: LoggedRequest): string => {
    const rule = rejectedRulesOf(request.body as StoredResource).find(({ name }) => !known.has(name));
    return `Request ${world.rng.uuid()} is not allowed${namesRule ? ` for rule ${rule?.name}` : ""}.`;
  };
  const error = { code: "PortNotAllowed", message };
  // A pool write or another tool's write can bring a Failed load balancer to Succeeded with the rejected rule in it.
  // From then on the rule counts as accepted, and later writes may keep it.
  const isNew = (request: LoggedRequest): boolean => {
    const live = world.arm
      .peek("loadBalancers")
      .find(({ name, properties }) => same(name, request.name) && properties.provisioningState === "Succeeded");
    for (const { name } of rejectedRulesOf(live)) known.add(name);
    return rejectedRulesOf(request.body as StoredResource).some(({ name }) => !known.has(name));
  };
  return world.arm.inject({
    when: (request) => request.type === "loadBalancers" && isNew(request),
    ...(rng.chance(0.5) ? { refuse: { status: 400, ...error } } : { fail: error }),
  });
}

/** Starts injecting faults, and returns a function that stops them. */
export function startFaults(scenario: Scenario): () => Promise<void> {
  const { world, rng } = scenario;
  scenario.hinderedUntil = Infinity;
  const rates = new Map<string, number>();
  const intensity = rng.pick([0.5, 1, 1, 2]);
  const fires = (kind: string, rate: number, detail = ""): boolean => {
    if (!rates.has(kind)) rates.set(kind, rng.chance(0.35) ? intensity : 0);
    if (!rng.chance(rate * rates.get(kind)!)) return false;
    scenario.count(`fault: ${kind}`);
    scenario.note(`FAULT ${kind} ${detail}`);
    return true;
  };

  const armFault = (kind: string, rate: number, writesOnly: boolean, effect: Omit<Fault, "when">): InjectedFault =>
    world.arm.inject({
      ...effect,
      when: (request) =>
        (!writesOnly || request.kind === "write") && fires(kind, rate, `${request.method} ${request.name}`),
    });
  const injected = [
    armFault("412", 0.08, true, { refuse: { status: 412 } }),
    armFault("429 with Retry-After", 0.02, false, { refuse: { status: 429, retryAfter: 7 } }),
    armFault("429 without Retry-After", 0.02, false, { refuse: { status: 429 } }),
    armFault("5xx", 0.04, false, { refuse: { status: 503 } }),
    armFault("operation fails", 0.1, true, { fail: {} }),
    armFault("Azure's reply is lost", 0.1, true, { loseReply: true }),
  ];

  const outages = new Map<string | undefined, number>();
  const lastLists = new Map<string, unknown>();
  const refusals = new Map<RefusablePatch, number>();
  const lasting = world.intercept;
  world.intercept = (call, phase) => faultIn(call, phase) ?? lasting?.(call, phase);

  function faultIn(call: Call, phase: "before" | "after"): Effect {
    const detail = describe(call);
    const weight = call.port === "arm" ? 10 : 1;
    if (call.isWrite && fires(`crash ${phase} a write`, 0.006 * weight, detail)) return "crash";
    if (phase === "before" && fires("stall past the lease", call.isWrite ? 0.008 * weight : 0.003, detail))
      return freezeFor(rng.between(1, 4) * (TIMING.leaseSeconds + 1) * 1000);
    const mayBeSlow = call.port === "arm" || call.port === "cluster";
    if (mayBeSlow && fires("slow call", 0.005, detail)) return slowBy(rng.between(1, 4 * TIMING.leaseSeconds) * 1000);
    if (mayBeSlow && fires("call outlasts functionTimeout", 0.0004, detail)) return slowBy(FUNCTION_TIMEOUT_MS + 1000);
    if (
      call.port !== "arm" &&
      call.isWrite &&
      phase === "after" &&
      fires("storage's or the cluster's reply is lost", 0.015, detail)
    )
      return { error: new Error("socket hang up") };
    if (phase === "after") return undefined;
    if (call.port === "store" && fires("storage fails", 0.005, detail)) return { error: new Error("storage is busy") };
    if (call.port !== "cluster") return undefined;
    if (fires("cluster unreachable", 0.01, call.cluster))
      outages.set(call.cluster, world.clock.now() + rng.between(1, 30) * 1000);
    if ((outages.get(call.cluster) ?? 0) > world.clock.now())
      return { error: new ClusterError(0, "connect ETIMEDOUT") };
    return refusal(call) ?? staleList(call);
  }

  function freezeFor(ms: number): Effect {
    const losses = (): number => scenario.counts.get("fault: table lost") ?? 0;
    const before = losses();
    world.clock.after(ms, () => (scenario.tableLostDuringFreeze ||= losses() > before));
    return { freeze: ms };
  }

  function slowBy(ms: number): Effect {
    // The worker needs a moment more to store what it has read.
    scenario.slowCallsEnd = Math.max(scenario.slowCallsEnd, world.clock.now() + ms + 1000);
    return { stall: ms };
  }

  function refusal(call: Call): Effect {
    const now = world.clock.now();
    const patches = REFUSABLE_PATCHES.filter((patch) => isRefused(call, patch));
    for (const patch of patches)
      if (fires(`Kubernetes refuses ${patch}`, 0.08)) refusals.set(patch, now + rng.between(1, 30) * 1000);
    return patches.some((patch) => (refusals.get(patch) ?? 0) > now) ? { error: POLICY_DENIAL } : undefined;
  }

  function staleList({ method, cluster, args: [scope] }: Call): Effect {
    const { nodes, services, slices } = world.reach(cluster!);
    const source = { listNodes: nodes, listServices: services, listEndpointSlices: slices }[method];
    if (source === undefined) return undefined;
    const key = JSON.stringify([cluster, method, scope]);
    const earlier = lastLists.get(key);
    lastLists.set(
      key,
      [...source.values()].filter(({ metadata }) => typeof scope !== "string" || metadata.namespace === scope),
    );
    // After the table is lost, Berth rebuilds its records from the first list of Services, so that list is never stale.
    const rebuilding = method === "listServices" && world.state(cluster).registration?.identity === undefined;
    return earlier !== undefined && !rebuilding && fires("stale or empty list", 0.3, method)
      ? { answer: rng.chance(0.3) ? [] : clone(earlier) }
      : undefined;
  }

  const normal = world.route;
  world.route = (channel, body) => {
    const what = channel === "message" ? "message" : "event";
    if (fires(`${what} lost`, 0.15)) return [];
    if (fires(`${what} duplicated`, 0.15)) return [rng.between(5, 100), rng.between(5, 5000)];
    return fires(`${what} late and out of order`, 0.15) ? [rng.between(500, 20_000)] : normal(channel, body);
  };

  let stopped = false;
  const actAsOthers = (): void => {
    if (stopped) return;
    if (fires("another tool adds a security rule", 0.25)) addForeignRule(scenario);
    if (fires("out-of-band edit", 0.03)) editOutOfBand(scenario);
    if (fires("Microsoft.Network throttles", 0.02))
      world.arm.throttleNetwork(rng.between(2, 30), rng.pick(["reads", "writes", "writes"] as const));
    // A load balancer that Berth did not make has no tag, so once it has left the configuration only records show it.
    const canRebuild = !(scenario.foreign.outbound && scenario.conditions.configurationEdits);
    if (canRebuild && fires("table lost", 0.01)) loseTable(scenario);
    world.clock.after(rng.between(10, 1500), actAsOthers);
  };
  actAsOthers();

  return async () => {
    stopped = true;
    scenario.hinderedUntil = Math.max(world.clock.now() + LONGEST_FREEZE_MS, scenario.slowCallsEnd);
    Object.assign(world, { intercept: lasting, route: normal });
    for (const fault of injected) fault.remove();
  };
}

function describe({ port, method, args: [first, second] }: Call): string {
  const subject = port === "arm" ? resourceInUrl((first as { url: string }).url) : rowKeys(second);
  return `${port} ${method} ${subject}`;
}

function resourceInUrl(url: string): string | undefined {
  return /\/([^/]+\/[^/]+)\?/.exec(url)?.[1];
}

/** A call to the store names either one row or a list of them. */
function rowKeys(argument: unknown): string {
  if (Array.isArray(argument)) return (argument as { key?: string }[]).map(({ key }) => key).join(" ");
  return typeof argument === "string" ? argument : "";
}

function addForeignRule(scenario: Scenario): void {
  const name = `theirs-${scenario.foreign.rules.length}`;
  scenario.foreign.rules.push(name);
  scenario.addSecurityRule(name);
}

function loseTable(scenario: Scenario): void {
  scenario.world.loseTable();
  scenario.tableLost = true;
  // Without records, nothing can tell a resource that a list leaves out from one that does not exist.
  scenario.world.arm.lag.clear();
  // Records are rebuilt from Azure, so a Service whose resources are incomplete now may lose its place and address.
  for (const service of scenario.services) if (scenario.drifted || service.mayGoDown) allowChanges(service);
  // A hold is forgotten too, so the old Service of a recreation can look like any that was deleted.
  for (const service of scenario.services) service.mayDisconnect ||= service.declared && service.mayGoDown;
}

function deleteBalancer(scenario: Scenario, balancer: StoredResource): void {
  const pools = children(balancer, "backendAddressPools").map(({ id }) => id);
  detachMachines(scenario, pools);
  scenario.world.arm.remove(balancer.id);
}

function editOutOfBand(scenario: Scenario): void {
  const { world, rng } = scenario;
  const { arm } = world;
  if (scenario.conditions.privateLink && scenario.machineRng.chance(0.4))
    return unlessRefused(() => editLinkOutOfBand(scenario));
  const kind = rng.pick(["loadBalancers", "loadBalancers", "networkSecurityGroups", "publicIPAddresses"] as const);
  const resource = clone(rng.pick(arm.peek(kind).filter(({ name }) => name !== "mine" && name !== "egress"))) as
    StoredResource | undefined;
  // An edit would wait for the deletion and then make the resource again, which is a leak of the other tool's.
  if (resource === undefined || resource.properties.provisioningState === "Deleting") return;
  const drop = (list: string): void => {
    const dropped = rng.pick(children(resource, list).filter(({ name }) => !scenario.foreign.rules.includes(name)));
    arm.put(resource.id, {
      ...resource,
      properties: { ...resource.properties, [list]: children(resource, list).filter((one) => one !== dropped) },
    });
  };
  const pool = children(resource, "backendAddressPools").find(({ name }) => name !== "egress");
  const edits: Record<string, () => unknown> = {
    "leave Failed": () => arm.setFailed(resource.id),
    ...(kind === "networkSecurityGroups" && { "drop a rule": () => drop("securityRules") }),
    ...(kind === "loadBalancers" && { "drop a rule": () => drop("loadBalancingRules") }),
    ...(pool && {
      "empty a pool": () =>
        hasNicMembers(pool)
          ? detachMachines(scenario, [pool.id])
          : arm.put(pool.id, { properties: { ...pool.properties, loadBalancerBackendAddresses: [] } }),
    }),
    ...(kind === "loadBalancers" &&
      children(resource, "outboundRules").length === 0 && { delete: () => deleteBalancer(scenario, resource) }),
    ...(kind === "publicIPAddresses" && {
      "drop the DNS label": () =>
        arm.put(resource.id, { ...resource, properties: { ...resource.properties, dnsSettings: undefined } }),
    }),
  };
  const edit = rng.pick(Object.keys(edits));
  scenario.note(`  ${edit}: ${resource.name}`);
  scenario.drifted = true;
  // Deleting a load balancer frees its private addresses, and Azure may reassign them before Berth repairs it.
  for (const service of scenario.services)
    allowChanges(
      service,
      edit === "delete" && service.history.some(({ internal }) => internal) ? ["downtime", "address"] : ["downtime"],
    );
  unlessRefused(edits[edit]!);
}
