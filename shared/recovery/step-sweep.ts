// Wakes every step that is behind, judging by the records and one list of the cluster. So no lost event or message matters.
import { countServices } from "../health/heartbeat.ts";
import { nameOf, type Service } from "../kubernetes/objects.ts";
import type { ServiceSet } from "../kubernetes/service-set.ts";
import type { Run, Step } from "../ports.ts";
import { readDocument, readState, verifyCluster } from "../runner/records.ts";
import { needsSetStep, setFactsOf } from "../service-set/plan.ts";
import { mayHaveResources, needsLoadBalancer } from "../service/claim.ts";
import { needsServiceStep } from "../service/plan.ts";
import { hasStrayCondition } from "../service/status.ts";
import { putDocument } from "../state/codec/documents.ts";
import type { Heartbeat, State } from "../state/documents.ts";
import { task, type Task } from "../state/tasks.ts";
import { clip, messageOf } from "../util/text.ts";
import { dueTasks, resourceTasks } from "./wakes.ts";

const NEVER: Heartbeat = { at: 0, driftAt: 0, services: 0, pending: 0, failing: 0, oldestPendingSeconds: 0 };

export const sweepStep: Step = async (run) => {
  const last = (await readDocument(run, "heartbeat")) ?? NEVER;
  let { driftAt } = last;
  try {
    run.wake(...(await run.overdue()).filter(({ step }) => step !== "sweep"));
    const state = await readState(run);
    if (state === undefined) return undefined;
    const now = run.clock.now();
    run.wake(...dueTasks(state, run.config, now));
    // This comes before any request to the cluster, so that drift is repaired even while it cannot be reached.
    if (now - driftAt >= run.timing.driftSeconds * 1000 - 500) {
      run.wake(task("drift"), ...resourceTasks(state, run.config));
      driftAt = now;
    }

    const services = await run.cluster.listServices();
    await verifyCluster(run, state.registration);
    run.wake(
      ...(state.services.size > 0 ? [task("placement"), task("nodes")] : []),
      ...servicesBehind(run, state, services),
    );
    run.wake(...setsBehind(run, state, await run.cluster.sets.list(), services));
    const heartbeat = { at: run.clock.now(), driftAt, ...countServices(state, run.config, run.clock.now()) };
    await run.commit([putDocument("heartbeat", heartbeat)]);
    const { at: _at, driftAt: _driftAt, ...counts } = heartbeat;
    run.log.info(counts, "heartbeat");
  } catch (error) {
    // The next tick of the timer runs it again, so it needs no backoff.
    run.log.error({ error: messageOf(error) }, "sweep failed");
    await run.commit([
      putDocument("heartbeat", { ...last, driftAt, triedAt: run.clock.now(), trouble: clip(messageOf(error), 1000) }),
    ]);
  }
  return undefined;
};

/** A list may be stale, so it only picks the Services that the `service` step should read directly. */
function servicesBehind({ config, clock }: Run, state: State, services: readonly Service[]): Task[] {
  const listed = new Map(services.map((service) => [nameOf(service), service]));
  const unrecorded = services.filter(
    (service) =>
      !state.services.has(nameOf(service)) &&
      (mayHaveResources(service, config) || needsLoadBalancer(service, config) || hasStrayCondition(service)),
  );
  const differing = [...state.services.values()].filter((record) =>
    needsServiceStep({ record, service: listed.get(record.name), config, now: clock.now() }),
  );
  return [...unrecorded.map(nameOf), ...differing.map(({ name }) => name)].map((name) => task("service", name));
}

function setsBehind(run: Run, state: State, sets: readonly ServiceSet[], services: readonly Service[]): Task[] {
  const { config, clock, timing } = run;
  const byNamespace = Map.groupBy(services, ({ metadata }) => metadata.namespace);
  const differing = sets.filter((set) => {
    const facts = setFactsOf(set, byNamespace.get(set.metadata.namespace) ?? [], config);
    return needsSetStep(facts, state.sets.get(nameOf(set)), clock.now(), timing);
  });
  const listed = new Set(sets.map(nameOf));
  const gone = [...state.sets.keys()].filter((name) => !listed.has(name));
  return [...differing.map(nameOf), ...gone].map((name) => task("serviceSet", name));
}
