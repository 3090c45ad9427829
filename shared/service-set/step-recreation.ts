// Recreating a Service: check the replacement, record the recreation and its hold, delete, and later end the hold.
import { type Service, splitName } from "../kubernetes/objects.ts";
import type { Manifest } from "../kubernetes/service-set.ts";
import { readNamespaces } from "../placement/step.ts";
import type { Run, Step } from "../ports.ts";
import { readDocument, readRecord } from "../runner/records.ts";
import { blankClaim, needsLoadBalancer } from "../service/claim.ts";
import { isServed } from "../service/read-service.ts";
import { reviseClaim } from "../service/step-pins.ts";
import { mergeRecord } from "../state/codec/service-row.ts";
import { assignmentOf, type Hold, type ServiceRecord } from "../state/records.ts";
import type { Change } from "../state/rows.ts";
import { task } from "../state/tasks.ts";
import { equal } from "../util/data.ts";
import { desiredManifest, isDeleting, recreationPhaseOf, type SetFacts, type SetWrite } from "./plan.ts";
import { asCreated, nodePortOutOfRange, whyUnservable, withoutAllocated } from "./replacement.ts";
import { announce, type SetSession } from "./step-session.ts";

type Recreate = Extract<SetWrite, { do: "recreate" }>;

/** How long the `service` step has to hand the held resources to the successor. */
const HANDOVER_MS = 600_000;
const FIRST_GAP_MS = 2000;

/** False while Berth serves the Service but has no record of it, so that there is nothing to put a hold on. */
export async function canBeHeld(session: SetSession, live: Service): Promise<boolean> {
  const key = session.keyOf(live.metadata.name);
  if (!needsLoadBalancer(live, session.run.config)) return true;
  if ((await readRecord(session.run, key))?.claim.uid === live.metadata.uid) return true;
  session.run.wake(task("service", key));
  return false;
}

/** Returns why Berth would not serve the replacement. Throws if the API server refuses a dry run of it. */
export async function checkReplacement(session: SetSession, { live, manifest }: Recreate): Promise<string | undefined> {
  const { run } = session;
  // The cluster's Services are listed only for a port outside the default range.
  const port = nodePortOutOfRange(manifest, []) && nodePortOutOfRange(manifest, await run.cluster.listServices());
  if (port !== undefined)
    return `nodePort ${port} may be outside the cluster's range. Use one from 30000 to 32767, or none.`;
  if (isServed(manifest, run.config)) {
    const record = await readRecord(run, session.keyOf(live.metadata.name));
    const problem = await checkServable(run, asCreated(live, manifest, run.config), record);
    if (problem !== undefined) return problem;
  }
  await run.cluster.sets.dryRun(withoutAllocated(live, manifest));
  return undefined;
}

async function checkServable(run: Run, service: Service, record?: ServiceRecord): Promise<string | undefined> {
  const claim = await reviseClaim(run, blankClaim(service, run.clock.now(), record?.claim.prefix), service, record);
  const namespaceLabels = (await readNamespaces(run))?.get(service.metadata.namespace ?? "") ?? {};
  const current = record && assignmentOf(record)?.configuration;
  return whyUnservable(run.config, { claim, namespaceLabels, current });
}

/** Nothing is held for a successor that Berth will not serve. */
function holdFor({ config }: Run, uid: string, successor: Manifest | undefined): Hold | undefined {
  return successor === undefined || isServed(successor, config) ? { uid } : undefined;
}

/** The change, if any, that sets `hold` on the record of the Service that is being recreated. */
async function holdChanges(session: SetSession, service: string, uid: string, hold?: Hold): Promise<Change[]> {
  const key = session.keyOf(service);
  const record = await readRecord(session.run, key);
  if (record === undefined) return [];
  // A different UID means that the successor has taken over the record, so the hold is cleared.
  const desired = record.claim.uid === uid ? hold : undefined;
  if (equal(record.hold, desired)) return [];
  session.run.wake(task("service", key));
  return [mergeRecord(key, { hold: desired })];
}

export async function beginRecreation(session: SetSession, { live, manifest, fields }: Recreate): Promise<void> {
  const { run } = session;
  const { name, uid } = live.metadata;
  const changes = await holdChanges(session, name, uid, holdFor(run, uid, manifest));
  const recreation = { service: name, uid, fields, type: live.spec.type, askedAt: run.clock.now() };
  await session.save({ recreation }, changes, true);
  await run.cluster.sets.delete(live);
  run.wake(task("confirmDeletion", run.name), task("service", session.keyOf(name)));
}

export async function endRecreation(session: SetSession, successor: Service | undefined): Promise<void> {
  const { run, state } = session;
  if (state.recreation === undefined) return;
  const { service, uid } = state.recreation;
  const hold = needsLoadBalancer(successor, run.config) ? { uid, until: run.clock.now() + HANDOVER_MS } : undefined;
  await session.save({ recreation: undefined }, await holdChanges(session, service, uid, hold));
}

/** Brings the recorded recreation and its hold into line with what is there now. */
export async function followRecreation(session: SetSession, facts: SetFacts): Promise<void> {
  const { run, state } = session;
  if (state.recreation === undefined) return;
  const { service, uid } = state.recreation;
  const live = facts.live.get(service);
  const phase = recreationPhaseOf(facts, state, state.recreation);
  await session.verify();
  if (phase === "underWay") {
    const hold = holdFor(run, uid, desiredManifest(facts, state, service));
    await session.save({}, await holdChanges(session, service, uid, hold));
    if (live && isDeleting(live)) run.wake(task("confirmDeletion", run.name));
    return;
  }
  // A delete that timed out, or that a slow worker has yet to send, must not land once the hold is gone.
  if (live && phase === "withdrawn") facts.live.set(service, await run.cluster.sets.fence(live));
  await endRecreation(session, phase === "replaced" ? live : undefined);
  if (phase === "replaced") await announce(run, facts, "Recreated", `Service ${service} has been recreated.`);
}

/** Waits until the old Service is gone, and writes nothing. Named after the set, which recreates one at a time. */
export const confirmDeletionStep: Step = async (run) => {
  const { recreation } = (await readDocument(run, "set", run.name)) ?? {};
  if (recreation === undefined) return undefined;
  const live = await run.cluster.getService(`${splitName(run.name).namespace}/${recreation.service}`);
  if (live?.metadata.uid !== recreation.uid || !isDeleting(live)) {
    run.wake(task("serviceSet", run.name));
    return undefined;
  }
  // Waiting as long as the deletion has taken so far doubles the gaps without storing a count.
  const now = run.clock.now();
  return now + Math.min(Math.max(now - recreation.askedAt, FIRST_GAP_MS), run.timing.backoffMaxSeconds * 1000);
};
