// Runs one seed: makes edits under faults, checks that Berth converges and stops writing, then deletes everything.
import { readyConditionOf } from "../../shared/kubernetes/objects.ts";
import { appliedStatesOf } from "../../shared/state/records.ts";
import type { Message } from "../../shared/state/tasks.ts";
import { messageOf } from "../../shared/util/text.ts";
import type { InjectedFault } from "../arm/simulator.ts";
import type { WorldOptions } from "../memory/world.ts";
import { outlastAzureRefusal } from "./azure-refusals.ts";
import { watchMachines } from "./machine-checks.ts";
import { drawMachineEvent, outlastMachineEvents, startConversion, writeStaleModel } from "./machine-events.ts";
import { seedMachines } from "./machines.ts";
import { drawNodeEvent, liveThroughOutages } from "./node-events.ts";
import { watchPrivateLinks } from "./private-link-checks.ts";
import { editPrivateLink, rejectConsumers, startWithLinks } from "./private-link-edits.ts";
import { findLingeringProblem, listsDrawnLimit, reasonOf } from "./problems.ts";
import { watchResyncs } from "./resyncs.ts";
import { editConfiguration } from "./configuration-edits.ts";
import { checkProgress } from "./progress.ts";
import { type RefusablePatch, slownessSeconds } from "./conditions.ts";
import { checkRefusal } from "./refusals.ts";
import { upgrade } from "./release.ts";
import { create, editSomething, allowChanges, submit } from "./edits.ts";
import { injectPortRejection, startFaults } from "./faults.ts";
import { findLeak, findUnconverged } from "./outcome.ts";
import { BrokenPromise, checkNoFalseDrift, must, watchPromises } from "./promises.ts";
import { Scenario, type SimulatedService, TIMING } from "./scenario.ts";
import { underThrottle } from "./throttle.ts";
import { traceOf } from "./trace.ts";

export interface Result {
  seed: number;
  /** How often each edit was made and each fault fired. */
  counts: Map<string, number>;
  /** The broken promise, and the trace that led to it. */
  failure?: string;
}

export interface SimulationOptions {
  /** Replaces Berth's steps, so that a test can plant a bug and show that the checks catch it. */
  steps?: WorldOptions["steps"];
  traceLines?: number;
}

export async function simulate(seed: number, { steps, traceLines = 40 }: SimulationOptions = {}): Promise<Result> {
  const scenario = new Scenario(seed, steps);
  try {
    await runScenario(scenario);
    checkNoFalseDrift(scenario);
    const bug = scenario.world.logs.find(({ fields }) => fields.stack);
    must(!bug, "of sound code", String(bug?.fields.stack));
    return { seed, counts: scenario.counts };
  } catch (error) {
    const cause = error instanceof BrokenPromise || !(error instanceof Error) ? messageOf(error) : error.stack;
    return { seed, counts: scenario.counts, failure: `Seed ${seed}: ${cause}\n${traceOf(scenario, traceLines)}` };
  } finally {
    scenario.world.stop();
  }
}

async function runScenario(scenario: Scenario): Promise<void> {
  const { world, rng, services, conditions } = scenario;
  if (conditions.nicPools) seedMachines(scenario);
  const watches = [...(conditions.nicPools ? [watchMachines] : []), watchPromises, watchResyncs].map((watch) =>
    watch(scenario),
  );
  if (conditions.privateLink) watches.push(watchPrivateLinks(scenario));
  world.watch = () => {
    for (const watch of watches) watch();
  };
  const rejection = injectPortRejection(scenario);
  for (const service of services) if (rng.chance(0.6)) create(scenario, service);
  await (conditions.privateLink ? startWithLinks(scenario) : world.runFor(rng.pick([0, 12, 12])));

  // A restart loses wakes, and only a sweep makes up for that.
  const restarts = conditions.configurationEdits || conditions.earlierRelease || conditions.conversion;
  const stopFaults = rng.chance(0.1) && !restarts ? stopSweeps(scenario) : startFaults(scenario);
  await makeEdits(scenario);
  scenario.note("faults and edits stop");
  await stopFaults();
  await outlastMachineEvents(scenario);
  await outlastAzureRefusal(scenario);
  if (conditions.earlierRelease) {
    scenario.note("upgrade");
    scenario.runsEarlierRelease = false;
    await upgrade(world);
  }
  await converge(scenario, findUnconverged);
  await checkBackoff(scenario, rejection);

  if (conditions.privateLink && scenario.machineRng.chance(0.5)) rejectConsumers(scenario);
  for (const service of services.filter(({ desired }) => desired?.mistake ?? desired?.paused)) {
    allowChanges(service, ["downtime"]);
    submit(scenario, service, { ...service.desired!, mistake: undefined, paused: false }, "fix");
  }
  await converge(scenario, findUnconverged);
  if (conditions.nodeEvents) {
    await liveThroughOutages(scenario);
    await outlastAzureRefusal(scenario);
    await converge(scenario, findUnconverged);
  }
  await checkQuiet(scenario);
  if (conditions.slow) await checkProgress(scenario, conditions.slow.seconds);
  await (conditions.throttle ? underThrottle(scenario, () => deleteAll(scenario)) : deleteAll(scenario));
  if (conditions.refusedPatch) await liveUnderRefusal(scenario, conditions.refusedPatch);
}

async function makeEdits(scenario: Scenario): Promise<void> {
  const { world, rng, machineRng, conditions } = scenario;
  const count = rng.between(4, 14);
  const conversionAt = conditions.conversion ? machineRng.between(1, count - 2) : undefined;
  for (let edit = 0; edit < count; edit++) {
    if (edit === conversionAt) startConversion(scenario);
    if (conditions.configurationEdits && rng.chance(0.25)) editConfiguration(scenario);
    else if (conditions.privateLink && machineRng.chance(0.5)) editPrivateLink(scenario);
    else editSomething(scenario);
    if (conditions.nodeEvents && scenario.nodeRng.chance(0.4)) await drawNodeEvent(scenario);
    if (conditions.nicPools && machineRng.chance(0.35)) drawMachineEvent(scenario);
    await world.runFor(rng.pick([0, 0.1, 1, 2, 5, 15]) * (0.5 + rng.random()));
  }
}

/** Creates and deletes one more Service, while an admission policy holds up one of the two for minutes. */
async function liveUnderRefusal(scenario: Scenario, patch: RefusablePatch): Promise<void> {
  const service = scenario.services[0]!;
  submit(scenario, service, { ports: [80] }, "create");
  if (patch !== "removing the finalizer") await checkRefusal(scenario, service, patch);
  await converge(scenario, findUnconverged);
  allowChanges(service);
  submit(scenario, service, undefined, "delete");
  if (patch === "removing the finalizer") await checkRefusal(scenario, service, patch);
  await converge(scenario, findLeak);
}

async function deleteAll(scenario: Scenario): Promise<void> {
  if (scenario.conditions.nicPools && scenario.machineRng.chance(0.5)) writeStaleModel(scenario);
  for (const service of scenario.services) {
    allowChanges(service);
    submit(scenario, service, undefined, "delete");
  }
  await outlastMachineEvents(scenario);
  await converge(scenario, (one) => findLeak(one) ?? findLingeringProblem(one));
}

/** Drops the periodic sweeps. Without faults no wake is lost, so Berth must converge without them. */
function stopSweeps(scenario: Scenario): () => Promise<void> {
  const { world } = scenario;
  const normal = world.route;
  world.route = (channel, body) =>
    (body as Partial<Message>).tasks?.[0]?.step === "sweep" ? [] : normal(channel, body);
  scenario.hinderedUntil = Infinity;
  scenario.note("no faults, and no sweeps");
  scenario.count("calm: no faults, and no sweeps");
  return async () => {
    await converge(scenario, findUnconverged);
    world.route = normal;
    scenario.hinderedUntil = world.clock.now();
  };
}

async function converge(scenario: Scenario, problemIn: (scenario: Scenario) => string | undefined): Promise<void> {
  // Long enough for a crashed host's queue messages to reappear, and for Berth to stop expecting a hung worker's write.
  // Where calls are slow, there is also time for a hundred of them in a row.
  const { slow } = scenario.conditions;
  const deadline = scenario.world.clock.now() + 800_000 + 100_000 * slownessSeconds(scenario.conditions);
  const despite = slow ? `with ${slow.calls.join(" and ")} of ${slow.seconds} s, ` : "";
  for (;;) {
    // A user whose Service was still being deleted when they applied it again tries once more.
    for (const service of scenario.services)
      if (service.desired && !service.declared && !service.cluster.services.has(service.name))
        submit(scenario, service, service.desired, "create again");
    await scenario.world.runFor(8);
    const problem = problemIn(scenario);
    if (problem === undefined) return;
    must(scenario.world.clock.now() < deadline, "6", despite + problem);
  }
}

/** While Azure rejects a Service's spec, unrelated edits to that Service must not shorten its backoff. */
async function checkBackoff(scenario: Scenario, rejection: InjectedFault): Promise<void> {
  const { world } = scenario;
  const rejected = scenario.services.filter(
    ({ desired, history }) => desired && history.some(({ mistake }) => mistake === "port"),
  );
  if (!rejected.some(({ desired }) => desired?.mistake === "port")) return;
  await world.runFor(2 * TIMING.backoffMaxSeconds);
  const before = rejection.fired;
  for (let second = 0; second < TIMING.backoffMaxSeconds; second++) {
    for (const { cluster, name } of rejected) cluster.annotate(name, { "example.com/churn": String(second) });
    await world.runFor(1);
  }
  const attempts = rejection.fired - before;
  // After the table is lost, the rejected rule may be the only spec that Berth knows, so every write includes it.
  must(
    attempts <= 6 * rejected.length || scenario.tableLost,
    "3",
    `${attempts} rejected writes within one backoff ceiling`,
  );
}

async function checkQuiet(scenario: Scenario): Promise<void> {
  const { world } = scenario;
  // After an invalid edit the condition is about that, but the last valid spec stays, and is retried if Azure rejects it.
  const retriesEarlierSpec = (service: SimulatedService): boolean => {
    const record = world.state(service.clusterName).services.get(service.name);
    const failures = record ? appliedStatesOf(record).map(({ backoff }) => backoff?.failure.reason) : [];
    return reasonOf(service) === "InvalidSpec" && failures.includes("AzureRejected");
  };
  const retrying = (): boolean =>
    scenario.services.some(retriesEarlierSpec) ||
    [...world.clusters.keys()].some((name) => listsDrawnLimit(scenario, name)) ||
    scenario.services.some(({ cluster, name }) =>
      /AzureRejected|AddressNotFound|AddressInUse|PortConflict|Unplaceable|PolicyViolation|NoBackends/.test(
        cluster.services.has(name) ? (readyConditionOf(cluster.services.get(name)!)?.reason ?? "") : "",
      ),
    );
  // Each look at a refused Private Link service that finds the cause still there repeats its Event, and writes no more.
  const repeatsRefusal = (): boolean => scenario.services.some((one) => reasonOf(one) === "PrivateLinkRefused");
  // An expiring hold or a delayed worker may still cause a write, so try a few times for an interval with none.
  for (let tries = 0; ; tries++) {
    const from = { azure: world.arm.requests.length, cluster: world.clusterWrites.length };
    await world.runFor(TIMING.driftSeconds + 5);
    const writes = [
      ...world.arm.requests
        .slice(from.azure)
        .filter(({ kind }) => kind === "write")
        .map(({ name }) => name),
      ...world.clusterWrites
        .slice(from.cluster)
        .map(({ method }) => method)
        .filter((method) => !(method === "recordEvent" && repeatsRefusal())),
    ];
    if (writes.length === 0 || retrying())
      return converge(scenario, (one) => findUnconverged(one) ?? findLingeringProblem(one));
    must(tries < 3, "6", `it does not go quiet: ${writes.join(", ")}`);
  }
}
