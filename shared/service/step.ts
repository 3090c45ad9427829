// The sole writer of a Service's finalizer, status, Events and claim.
import { ingressOf, type KubernetesEvent, type Service } from "../kubernetes/objects.ts";
import { ClusterError, type Run, type Step } from "../ports.ts";
import { isRegistered, readDocument, readRecord, verifyCluster } from "../runner/records.ts";
import type { Backoff } from "../state/backoff.ts";
import { insertRecord, mergeRecord, recordKey } from "../state/codec/service-row.ts";
import { blankRecord, type Claim, type ServiceRecord } from "../state/records.ts";
import { task } from "../state/tasks.ts";
import { earliest, equal } from "../util/data.ts";
import { messageOf } from "../util/text.ts";
import { advanceClaim, hasFinalizer, mayHaveResources, needsLoadBalancer } from "./claim.ts";
import { failureEvent } from "./events.ts";
import { planService } from "./plan.ts";
import { writersBehind } from "./progress.ts";
import { hasStrayCondition, statusWith } from "./status.ts";
import { reviseClaim } from "./step-pins.ts";

export const serviceStep: Step = async (run) => {
  const { config, cluster, clock, name } = run;
  // The Service is read first. If this worker is delayed, it holds an old Service, and its conditional patch fails.
  let live = await cluster.getService(name);
  let record = await readRecord(run, name);
  if (record === undefined && !(live && (mayHaveResources(live, config) || needsLoadBalancer(live, config)))) {
    if (live && hasStrayCondition(live))
      await cluster.patchService(live, { status: statusWith(live, [], "remove", clock.now()) });
    return undefined;
  }

  let claim = advanceClaim({ record, service: live, config, now: clock.now() });
  const alive = claim?.state === "active" && needsLoadBalancer(live, config);
  if (claim && live && alive) claim = await reviseClaim(run, claim, live, record);
  const lacksFinalizer = alive && !hasFinalizer(live, config);
  if (record === undefined || lacksFinalizer || !equal(claim, record.claim)) {
    const registration = await readDocument(run, "registration");
    const needsAdoption = record === undefined && live && mayHaveResources(live, config);
    if (!isRegistered(run, registration) || claim === undefined || needsAdoption)
      return awaitAdoption(run, live, registration?.backoff);
    await verifyCluster(run, registration);
    // The finalizer comes first, so that nothing is made in Azure for a Service that could be deleted without cleanup.
    if (live && lacksFinalizer)
      live = await cluster.patchService(live, { finalizers: [...(live.metadata.finalizers ?? []), config.finalizer] });
    record = await storeClaim(run, record, claim);
  }
  return report(run, record, live);
};

async function awaitAdoption(run: Run, live: Service | undefined, backoff: Backoff | undefined): Promise<undefined> {
  if (backoff === undefined) run.wake(task("adopt"));
  // Adoption is failing. A Service that has an address keeps its status; only one without is told why it waits.
  if (backoff === undefined || !needsLoadBalancer(live, run.config) || ingressOf(live).length > 0) return;
  const { reason, message } = backoff.failure;
  const status = statusWith(live, [], { reason, message }, run.clock.now());
  if (status === undefined) return;
  await run.cluster.patchService(live, { status });
  await recordEvents(run, "Service", live, [failureEvent(backoff.failure, 0)]);
}

async function storeClaim(run: Run, before: ServiceRecord | undefined, claim: Claim): Promise<ServiceRecord> {
  const fields =
    before?.claim.epoch === claim.epoch && before.claim.uid === claim.uid ? { claim } : { claim, report: undefined };
  // Another step may have written its own field meanwhile, so the merged row's ETag must not be used to delete it.
  const record = { ...(before ?? blankRecord(run.name, claim)), ...fields };
  const [etag = ""] = await run.commit([before ? mergeRecord(run.name, fields) : insertRecord(record)]);
  record.etag = before ? "" : etag;
  if (claim.state !== before?.claim.state) run.log.info({ uid: claim.uid, state: claim.state }, "claim changed state");
  const writers = writersBehind(record, run.config, run.clock.now());
  // A deletion frees capacity only once a writer has removed its rules, and that writer wakes placement then.
  run.wake(...(claim.state === "active" || writers.length === 0 ? [task("placement")] : []), ...writers);
  return record;
}

async function report(run: Run, record: ServiceRecord, live: Service | undefined): Promise<number | undefined> {
  const { config, cluster, clock } = run;
  const { forget, patch, events, report: next } = planService({ record, service: live, config, now: clock.now() });
  if (forget && record.etag === "") return clock.now();
  // The removal is conditional, so that it fails if a writer has just recorded something for the Service.
  if (forget) await run.remove(recordKey(record.name), record.etag);
  if (live && patch) await cluster.patchService(live, patch);
  if (live) await recordEvents(run, "Service", live, events);
  if (!forget && !equal(next, record.report)) {
    await run.commit([mergeRecord(record.name, { report: next })]);
    // Once a flip's new address is in status, the old side may be removed.
    run.wake(...writersBehind({ ...record, report: next }, config, clock.now()));
  }
  const { state, lookupBackoff: lookup, heldUntil } = record.claim;
  const waits = state === "active" ? [lookup?.notBefore] : state === "held" ? [heldUntil, record.hold?.until] : [];
  return earliest(waits.filter((time) => time !== undefined && time > clock.now()));
}

export async function recordEvents(
  { cluster, log }: Run,
  kind: "Service" | "ServiceSet",
  { metadata }: Pick<Service, "metadata">,
  events: readonly KubernetesEvent[],
): Promise<void> {
  for (const { type, reason, message } of events) {
    log[type === "Warning" ? "warn" : "info"]({ reason }, message);
    try {
      await cluster.recordEvent(kind, metadata, { type, reason, message });
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      // A terminating namespace takes no new Events, and must not hold up its Services' deletion.
      const refused = error.status >= 400 && error.status < 429;
      if (kind === "Service" && !refused) throw error;
      log.info({ error: messageOf(error) }, "an Event was refused");
    }
  }
}
