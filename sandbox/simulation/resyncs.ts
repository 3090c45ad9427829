// After each resync, whatever has been wrong since the one before must show: on the Service, and as a problem.
import { slownessSeconds } from "./conditions.ts";
import { isCutOff } from "./pools.ts";
import { isFailing, listsRefusal, problemsIn, reasonOf } from "./problems.ts";
import { must } from "./promises.ts";
import { type Scenario, type SimulatedService, TIMING } from "./scenario.ts";

/** How long after the timer a resync is taken to be complete, where calls are not slow. */
const RESYNC_TAKES_MS = 10_000;
const STATUS_LAG_MS = 1000;

/** The Services of which something has been true at every moment since an earlier resync. */
class Lasting {
  readonly #since = new Map<SimulatedService, number>();
  readonly #holds: (service: SimulatedService) => boolean;

  constructor(holds: (service: SimulatedService) => boolean) {
    this.#holds = holds;
  }

  dropEnded(): void {
    for (const service of this.#since.keys()) if (!this.#holds(service)) this.#since.delete(service);
  }

  addBegun(services: readonly SimulatedService[], now: number): void {
    for (const service of services)
      if (!this.#since.has(service) && this.#holds(service)) this.#since.set(service, now);
  }

  restart(service: SimulatedService): void {
    this.#since.delete(service);
  }

  since(time: number): SimulatedService[] {
    return [...this.#since].flatMap(([service, since]) => (since <= time ? [service] : []));
  }
}

/** Returns the check to run before each advance of the virtual clock. */
export function watchResyncs(scenario: Scenario): () => void {
  const { world, services, conditions } = scenario;
  const intervalMs = world.config.timing.resyncSeconds * 1000;
  // With slow calls or operations, a pool may be only a write behind for minutes.
  const patienceMs = intervalMs + 20_000 * slownessSeconds(conditions);
  const cutOff = new Lasting((service) => isCutOff(scenario, service));
  // With slow calls a condition outlasts the failure that it reports, so there it must be unlisted all that time.
  const failing = new Lasting((service) => isFailing(service) && !(conditions.slow && isListed(scenario, service)));
  let nextAt = scenario.start + intervalMs + RESYNC_TAKES_MS;
  const specs = new Map<SimulatedService, string>();
  let changes = -1;
  let nodesChangedAt = 0;
  for (const cluster of world.clusters.values())
    cluster.listeners.push((kind) => {
      changes = -1;
      if (kind !== "Service") nodesChangedAt = world.clock.now();
    });
  return () => {
    if (changes !== world.arm.changes) for (const lasting of [cutOff, failing]) lasting.dropEnded();
    changes = world.arm.changes;
    if (world.clock.now() < nextAt) return;
    const from = nextAt - patienceMs;
    // The condition of a Service that was just edited or deleted may still be about its earlier spec.
    for (const service of services) {
      const spec = userInputOf(service);
      if (specs.get(service) !== spec) failing.restart(service);
      specs.set(service, spec);
    }
    for (const lasting of [cutOff, failing]) lasting.addBegun(services, nextAt);
    nextAt += intervalMs;
    if (from < scenario.hinderedUntil) return;
    for (const service of cutOff.since(from)) checkNotReady(scenario, service);
    for (const service of failing.since(from)) checkListed(scenario, service);
    checkRefusalsListed(scenario, from, nodesChangedAt);
  };
}

function userInputOf({ desired, cluster, name }: SimulatedService): string {
  return JSON.stringify([desired, cluster.services.get(name)?.metadata.deletionTimestamp]);
}

function checkNotReady(scenario: Scenario, service: SimulatedService): void {
  scenario.count("checked: a Service that is cut off");
  must(
    reasonOf(service) !== "Ready",
    "8",
    `${service.clusterName} ${service.name} is Ready, but its pool has had no node for a whole resync`,
  );
}

function isListed(scenario: Scenario, { clusterName, name }: SimulatedService): boolean {
  return problemsIn(scenario, clusterName).some(({ services }) => services?.includes(name));
}

function checkListed(scenario: Scenario, service: SimulatedService): void {
  const { clusterName, name } = service;
  scenario.count("checked: a Service that keeps failing");
  if (isListed(scenario, service)) return;
  // A failure that has just ended is off the record a moment before it is out of the condition.
  scenario.world.clock.after(STATUS_LAG_MS, () =>
    must(
      !isFailing(service) || isListed(scenario, service),
      "8",
      `${clusterName} ${name} has failed for a whole resync and says ${reasonOf(service)}, but no problem names it`,
    ),
  );
}

function checkRefusalsListed(scenario: Scenario, from: number, nodesChangedAt: number): void {
  // A write that has not been tried for a backoff ceiling, or since the nodes changed, may no longer be needed.
  const neededAfter = Math.max(nodesChangedAt, scenario.world.clock.now() - TIMING.backoffMaxSeconds * 1000);
  for (const [resource, { first, last }] of scenario.azureRefusal?.refused ?? []) {
    if (first > from || last <= neededAfter) continue;
    scenario.count("checked: a resource that Azure keeps refusing");
    must(listsRefusal(scenario, resource), "8", `writes to ${resource} are refused, but no problem says so`);
  }
}
