// The sole writer of a ServiceSet's status, of the specs of the Services that it declares, and of their holds.
import { refusal } from "../azure/failure.ts";
import { type Service, splitName } from "../kubernetes/objects.ts";
import type { Manifest, MemberState, SetMember } from "../kubernetes/service-set.ts";
import { ClusterError, Conflict, type Step } from "../ports.ts";
import { backOff, repairAgain } from "../runner/backoff.ts";
import { momentOf } from "../runner/records.ts";
import { recordEvents } from "../service/step-writes.ts";
import { rowKey } from "../state/rows.ts";
import { task } from "../state/tasks.ts";
import { earliest, equal, own } from "../util/data.ts";
import { clip } from "../util/text.ts";
import { differences } from "./manifest.ts";
import {
  awaitingDeletion,
  blankSetState,
  isDeleting,
  namesOf,
  nextAction,
  type NoWrite,
  setAttemptOf,
  type SetFacts,
  setFactsOf,
  setMembersOf,
  type SetWrite,
  withoutExpired,
} from "./plan.ts";
import { MAX_MEMBER_MESSAGE, refusalText, setEventsOf, setStatusOf } from "./status.ts";
import { beginRecreation, canBeHeld, checkReplacement, endRecreation, followRecreation } from "./step-recreation.ts";
import { announce, SetSession } from "./step-session.ts";

type Outcome = Omit<NoWrite, "do">;

const RECORD_WAIT_MS = 5000;

export const serviceSetStep: Step = async (run) => {
  const { sets } = run.cluster;
  const deadline = run.clock.now() + run.timing.leaseSeconds * 500;
  const session = new SetSession(run, await run.get(rowKey("set", run.name)));
  // The set is read last, so that a successor is made from the set as it is once the old Service is gone.
  const services = await readServices(session);
  const found = await sets.get(run.name).catch((error: unknown) => {
    // A refusal is no evidence that the set is gone, so it must not end a recreation.
    if (error instanceof ClusterError && error.status === 403 && !session.state.recreation) return undefined;
    throw error;
  });
  const set = found && !isDeleting(found) ? found : undefined;
  if (session.state.uid !== set?.metadata.uid) {
    // The set is new, gone or replaced. Kubernetes' garbage collector deletes the old set's Services.
    if (session.state.recreation) await session.verify();
    await endRecreation(session, undefined);
    await session.save(blankSetState(set?.metadata.uid ?? ""));
  }
  return set && reconcile(session, setFactsOf(set, services, run.config), deadline);
};

/** A list may be stale, so the Service that is being recreated is read directly. */
async function readServices(session: SetSession): Promise<Service[]> {
  const { cluster, name } = session.run;
  const listed = await cluster.sets.listServices(splitName(name).namespace);
  const { recreation } = session.state;
  if (recreation === undefined) return listed;
  const live = await cluster.getService(session.keyOf(recreation.service));
  return [...listed.filter(({ metadata }) => metadata.name !== recreation.service), ...(live ? [live] : [])];
}

async function reconcile(session: SetSession, facts: SetFacts, deadline: number): Promise<number | undefined> {
  const { clock, timing } = session.run;
  await followRecreation(session, facts);
  const times: (number | undefined)[] = [];
  const members: SetMember[] = [];
  let writes = 0;
  for (const name of namesOf(facts)) {
    const action = nextAction(facts, session.state, name, clock.now());
    // A large set takes several runs, each within its lease.
    if (action.do !== "nothing" && writes++ > 0 && clock.now() > deadline) return clock.now();
    const { status, until } = action.do === "nothing" ? action : await attemptWrite(session, facts, name, action);
    members.push(...setMembersOf(facts, name, status));
    times.push(until);
  }
  await session.save(withoutExpired(facts, session.state, clock.now(), timing));

  const { set, errors } = facts;
  const status = setStatusOf(set, errors, members, clock.now());
  if (!equal(status, set.status)) {
    await session.verify();
    await recordEvents(session.run, "ServiceSet", set, setEventsOf(set, errors, members));
    await session.run.cluster.sets.writeStatus(set, status);
  }
  return earliest(times);
}

async function attemptWrite(session: SetSession, facts: SetFacts, name: string, write: SetWrite): Promise<Outcome> {
  const { run } = session;
  const verified = await session.verify();
  const deletes = write.do === "prune" || write.do === "recreate";
  if (deletes && !(verified && (write.do === "prune" || (await canBeHeld(session, write.live))))) {
    const message = "It is not deleted before Berth has its records in order.";
    return { status: { state: "Pending", message }, until: run.clock.now() + RECORD_WAIT_MS };
  }

  const inputs = setAttemptOf(facts, write);
  const last = own(session.state.backoffs, name);
  const fail = async (state: MemberState, message: string, code?: number): Promise<Outcome> => {
    const backoff = { ...backOff(last, refusal("InvalidSpec", message), inputs, momentOf(run)), state, code };
    await session.save({ backoffs: { ...session.state.backoffs, [name]: backoff } });
    return { status: { state, message }, until: backoff.notBefore };
  };

  let inDryRun = write.do === "recreate";
  try {
    const problem = write.do === "recreate" ? await checkReplacement(session, write) : undefined;
    if (problem !== undefined) {
      const message = `It is left alone, as its replacement would not work: ${problem}`;
      return await fail("ReplacementInvalid", clip(message, MAX_MEMBER_MESSAGE));
    }
    inDryRun = false;
    const outcome = await perform(session, facts, name, write);
    return outcome.status?.state === "WriteFailed" ? await fail("WriteFailed", outcome.status.message!) : outcome;
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    run.log.warn({ service: name, status: error.status, error: error.message }, "a write to a Service failed");
    const request = deletes ? "its deletion" : `the ${write.do}`;
    const what = inDryRun ? "a dry run of its replacement" : request;
    const message = refusalText(what, error.status, error.message, last?.inputs === inputs.inputs ? last : undefined);
    const refused = inDryRun && error.status >= 400 && error.status < 429;
    return fail(refused ? "ReplacementInvalid" : "WriteFailed", message, error.status);
  }
}

async function perform(session: SetSession, facts: SetFacts, name: string, write: SetWrite): Promise<Outcome> {
  const { run } = session;
  const { sets } = run.cluster;
  const recordEvent = (reason: string, text: string): Promise<void> =>
    announce(run, facts, reason, `Service ${name} ${text}.`);
  const deleted = (live: Service): Service => ({ ...live, metadata: { ...live.metadata, deletionTimestamp: "" } });

  switch (write.do) {
    case "create": {
      // A list may be behind, and no create may go out while the name is still being deleted.
      if (await run.cluster.getService(session.keyOf(name))) throw new Conflict("the name is taken");
      const outcome = checkStored(session, facts, await sets.create(write.manifest), write.manifest);
      if (session.state.recreation?.service !== name) await recordEvent("Created", "has been created");
      else {
        await followRecreation(session, facts);
        // This run may already have skipped another Service that waits to be recreated.
        run.wake(task("serviceSet", run.name));
      }
      return outcome;
    }
    case "update": {
      const updated = await sets.update(write.live, write.manifest);
      if (write.drift) {
        const repair = repairAgain(own(session.state.repairs, name), write.drift, momentOf(run));
        await session.save({ repairs: { ...session.state.repairs, [name]: repair } });
      }
      const outcome = checkStored(session, facts, updated, write.manifest);
      if (write.drift && outcome.status?.state === "Ready")
        await recordEvent("Restored", `has had ${write.drift.what} put back`);
      return outcome;
    }
    case "recreate":
      await beginRecreation(session, write);
      facts.live.set(name, deleted(write.live));
      await recordEvent("Recreating", `is being recreated to change ${write.fields.join(", ")}`);
      return { status: awaitingDeletion(facts, write.live, write.fields) };
    case "prune":
      await sets.delete(write.live);
      facts.live.set(name, deleted(write.live));
      await recordEvent("Pruned", "is no longer declared, and has been deleted");
      return { status: undefined };
  }
}

/** Updates `facts` with the Service as the API server stored it, which admission control may have changed. */
function checkStored(session: SetSession, facts: SetFacts, stored: Service, manifest: Manifest): Outcome {
  const { name } = stored.metadata;
  facts.live.set(name, stored);
  // The relay would wake the `service` step too, but later.
  if (stored.spec.type === "LoadBalancer" || stored.metadata.finalizers)
    session.run.wake(task("service", session.keyOf(name)));
  const overridden = differences(stored, manifest).join(", ");
  if (overridden !== "") {
    const message = `The cluster's admission control overrides ${overridden}. Leave that out of the set.`;
    return { status: { state: "WriteFailed", message } };
  }
  const declared = facts.services.get(name);
  const message = declared?.kind === "valid" ? declared.warning : undefined;
  return { status: { state: "Ready", message } };
}
