// After each resync, whatever has been wrong since the one before must show: on the Service, and as a problem.
import { readyConditionOf } from "../../shared/kubernetes/objects.ts";
import { isCutOff } from "./pools.ts";
import { must } from "./promises.ts";
import type { Scenario, SimulatedService } from "./scenario.ts";

/** How long after the timer a resync is taken to be complete, where calls are not slow. */
const RESYNC_TAKES_MS = 10_000;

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
    for (const service of services) if (!this.#since.has(service) && this.#holds(service)) this.#since.set(service, now);
  }

  since(time: number): SimulatedService[] {
    return [...this.#since].flatMap(([service, since]) => (since <= time ? [service] : []));
  }
}

function reasonOf({ cluster, name }: SimulatedService): string | undefined {
  const live = cluster.services.get(name);
  return live && readyConditionOf(live)?.reason;
}

/** Returns the check to run before each advance of the virtual clock. */
export function watchResyncs(scenario: Scenario): () => void {
  const { world, services, conditions } = scenario;
  const intervalMs = world.config.timing.resyncSeconds * 1000;
  // With slow calls, a pool may be only a write behind for as long as twenty of them take.
  const patienceMs = intervalMs + 20_000 * (conditions.slow?.seconds ?? 0);
  const cutOff = new Lasting((service) => isCutOff(scenario, service));
  let nextAt = scenario.start + intervalMs + RESYNC_TAKES_MS;
  let changes = -1;
  for (const cluster of world.clusters.values()) cluster.listeners.push(() => (changes = -1));
  return () => {
    if (changes !== world.arm.changes) cutOff.dropEnded();
    changes = world.arm.changes;
    const now = world.clock.now();
    if (now < nextAt) return;
    const from = nextAt - patienceMs;
    cutOff.addBegun(services, nextAt);
    nextAt += intervalMs;
    if (from < scenario.hinderedUntil) return;
    for (const service of cutOff.since(from)) {
      scenario.count("checked: a Service that is cut off");
      must(
        reasonOf(service) !== "Ready",
        "8",
        `${service.clusterName} ${service.name} is Ready, but its pool has had no node for a whole resync`,
      );
    }
  };
}
