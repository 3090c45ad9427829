// Recreating a Service: check the replacement, record the recreation and its hold, delete, and later end the hold.
import { selectsNamespaces } from "../config/config.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Manifest } from "../kubernetes/service-set.ts";
import type { Run } from "../ports.ts";
import { readRecord } from "../runner/records.ts";
import { blankClaim, needsLoadBalancer } from "../service/claim.ts";
import { isServed } from "../service/read-service.ts";
import { reviseClaim } from "../service/step-pins.ts";
import { assignmentOf, type Hold, type ServiceRecord } from "../state/records.ts";
import { task } from "../state/tasks.ts";
import { withoutAllocated } from "./manifest.ts";
import { desiredManifest, isDeleting, recreationPhaseOf, type SetFacts, type SetWrite } from "./plan.ts";
import { asCreated, nodePortOutOfRange, whyUnservable } from "./replacement.ts";
import type { SetSession } from "./step-session.ts";

type Recreate = Extract<SetWrite, { do: "recreate" }>;

/** How long the `service` step has to hand the held resources to the successor. */
const HANDOVER_MS = 600_000;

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
    const problem = await checkServable(run, asCreated(live, manifest), record);
    if (problem !== undefined) return problem;
  }
  await run.cluster.sets.dryRun(withoutAllocated(live, manifest));
  return undefined;
}

async function checkServable(
  run: Run,
  service: Service,
  record: ServiceRecord | undefined,
): Promise<string | undefined> {
  const { config, cluster, clock } = run;
  const claim = await reviseClaim(run, blankClaim(service, clock.now(), record?.claim.prefix), service, record);
  const namespaces = selectsNamespaces(config) ? await cluster.listNamespaces() : [];
  const namespaceLabels = namespaces.find(({ metadata }) => metadata.name === service.metadata.namespace)?.metadata
    .labels;
  const current = record && assignmentOf(record)?.configuration;
  return whyUnservable(claim, config, { namespaceLabels: namespaceLabels ?? {}, current });
}

/** Nothing is held for a successor that Berth will not serve. */
function holdFor({ config }: Run, uid: string, successor: Manifest | undefined): Hold | undefined {
  return successor === undefined || isServed(successor, config) ? { uid } : undefined;
}

export async function beginRecreation(session: SetSession, { live, manifest, fields }: Recreate): Promise<void> {
  const { run } = session;
  const { name, uid } = live.metadata;
  const changes = await session.holdChanges(name, uid, holdFor(run, uid, manifest));
  const recreation = { service: name, uid, fields, type: live.spec.type, askedAt: run.clock.now() };
  session.state = { ...session.state, recreation };
  await session.save(changes, true);
  await run.cluster.sets.delete(live);
  run.wake(task("confirmDeletion", run.name), task("service", session.keyOf(name)));
}

export async function endRecreation(session: SetSession, successor: Service | undefined): Promise<void> {
  const { run, state } = session;
  if (state.recreation === undefined) return;
  const { service, uid } = state.recreation;
  const hold = needsLoadBalancer(successor, run.config) ? { uid, until: run.clock.now() + HANDOVER_MS } : undefined;
  const changes = await session.holdChanges(service, uid, hold);
  session.state = { ...state, recreation: undefined };
  await session.save(changes);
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
    await session.save(
      await session.holdChanges(service, uid, holdFor(run, uid, desiredManifest(facts, state, service))),
    );
    if (live && isDeleting(live)) run.wake(task("confirmDeletion", run.name));
    return;
  }
  // A delete that timed out, or that a slow worker has yet to send, must not land once the hold is gone.
  if (live && phase === "withdrawn") facts.live.set(service, await run.cluster.sets.fence(live));
  await endRecreation(session, phase === "replaced" ? live : undefined);
  const message = `Service ${service} has been recreated.`;
  if (phase === "replaced") await session.recordEvents(facts.set, { type: "Normal", reason: "Recreated", message });
}
