// The sole writer of a ServiceSet's status, of the specs of the Services that it declares, and of their holds.
import { refusal } from "../azure/failure.ts";
import { type Service, splitName } from "../kubernetes/objects.ts";
import type { Line, LineState, Manifest, ServiceSet } from "../kubernetes/service-set.ts";
import { ClusterError, Conflict, type Step } from "../ports.ts";
import { backOff, repairAgain } from "../runner/backoff.ts";
import { momentOf } from "../runner/records.ts";
import { rowKey } from "../state/rows.ts";
import { task } from "../state/tasks.ts";
import { equal, own } from "../util/json.ts";
import { earliest } from "../util/lists.ts";
import { clip } from "../util/text.ts";
import { differences } from "./manifest.ts";
import {
  awaitingDeletion,
  blankSetState,
  isDeleting,
  linesOf,
  moveFor,
  namesOf,
  type Rest,
  setAttemptOf,
  type SetFacts,
  setFactsOf,
  type SetWrite,
  tidy,
} from "./plan.ts";
import { refusalText, setEventsOf, setStatusOf } from "./status.ts";
import { beginRecreation, endRecreation, followRecreation, isOnRecord, judge } from "./step-recreation.ts";
import { SetSession } from "./step-session.ts";

type Outcome = Omit<Rest, "do">;

const RECORD_WAIT_MS = 5000;

export const serviceSetStep: Step = async (run) => {
  const { sets } = run.cluster;
  const deadline = run.clock.now() + run.timing.leaseSeconds * 500;
  const session = new SetSession(run, await run.get(rowKey("set", run.name)));
  // The set is read last, so that a successor is made from the set as it is once the old Service is gone.
  const services = await readServices(session);
  const found = await sets.get(run.name).catch((error: unknown) => {
    // A refusal is no evidence that the set is gone, so it must not end a recreation.
    if (error instanceof ClusterError && error.status === 403 && !session.memo.recreation) return undefined;
    throw error;
  });
  const set = found && !isDeleting(found) ? found : undefined;
  if (session.memo.uid !== set?.metadata.uid) await startAfresh(session, set);
  return set && reconcile(session, setFactsOf(set, services, run.config), deadline);
};

/** Whether the Service that is being recreated is gone is for a direct read to say, never a list. */
async function readServices(session: SetSession): Promise<Service[]> {
  const { cluster, name } = session.run;
  const listed = await cluster.sets.listServices(splitName(name).namespace);
  const { recreation } = session.memo;
  if (recreation === undefined) return listed;
  const live = await cluster.getService(session.keyOf(recreation.service));
  return [...listed.filter(({ metadata }) => metadata.name !== recreation.service), ...(live ? [live] : [])];
}

/** Kubernetes' garbage collector deletes the Services of a set that is gone. */
async function startAfresh(session: SetSession, set: ServiceSet | undefined): Promise<void> {
  if (session.memo.recreation) await session.verify();
  await endRecreation(session, undefined);
  session.memo = blankSetState(set?.metadata.uid ?? "");
  await session.save();
}

async function reconcile(session: SetSession, scene: SetFacts, deadline: number): Promise<number | undefined> {
  const { clock, timing } = session.run;
  await followRecreation(session, scene);
  const times: (number | undefined)[] = [];
  const lines: Line[] = [];
  let writes = 0;
  for (const name of namesOf(scene)) {
    const move = moveFor(scene, session.memo, name, clock.now());
    // A large set takes several runs, each within its lease.
    if (move.do !== "nothing" && writes++ > 0 && clock.now() > deadline) return clock.now();
    const { verdict, until } = move.do === "nothing" ? move : await attempt(session, scene, name, move);
    lines.push(...linesOf(scene, name, verdict));
    times.push(until);
  }
  session.memo = tidy(scene, session.memo, clock.now(), timing);
  await session.save();

  const { set, errors } = scene;
  const status = setStatusOf(set, errors, lines, clock.now());
  if (!equal(status, set.status)) {
    await session.verify();
    await session.announce(set, ...setEventsOf(set, errors, lines));
    await session.run.cluster.sets.writeStatus(set, status);
  }
  return earliest(times);
}

async function attempt(session: SetSession, scene: SetFacts, name: string, write: SetWrite): Promise<Outcome> {
  const { run } = session;
  const verified = await session.verify();
  const deletes = write.do === "prune" || write.do === "recreate";
  if (deletes && !(verified && (write.do === "prune" || (await isOnRecord(session, write.live))))) {
    const message = "It is not deleted before Berth has its records in order.";
    return { verdict: { state: "Pending", message }, until: run.clock.now() + RECORD_WAIT_MS };
  }

  const inputs = setAttemptOf(scene, write);
  const last = own(session.memo.backoffs, name);
  const fail = async (state: LineState, message: string, code?: number): Promise<Outcome> => {
    const setback = { ...backOff(last, refusal("InvalidSpec", message), inputs, momentOf(run)), state, code };
    session.memo = { ...session.memo, backoffs: { ...session.memo.backoffs, [name]: setback } };
    await session.save();
    return { verdict: { state, message }, until: setback.notBefore };
  };

  let rehearsing = write.do === "recreate";
  try {
    const flaw = write.do === "recreate" ? await judge(session, write) : undefined;
    if (flaw !== undefined)
      return await fail(
        "ReplacementInvalid",
        clip(`It is left alone, as its replacement would not work: ${flaw}`, 600),
      );
    rehearsing = false;
    const result = await perform(session, scene, name, write);
    return typeof result === "string" ? await fail("WriteFailed", result) : result;
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    run.log.warn({ service: name, status: error.status, error: error.message }, "a write to a Service failed");
    const what = rehearsing ? "a dry run of its replacement" : deletes ? "its deletion" : `the ${write.do}`;
    const message = refusalText(what, error.status, error.message, last?.inputs === inputs.inputs ? last : undefined);
    const refused = rehearsing && error.status >= 400 && error.status < 429;
    return fail(refused ? "ReplacementInvalid" : "WriteFailed", message, error.status);
  }
}

/** A string says why the write, though accepted, did not help. */
async function perform(session: SetSession, scene: SetFacts, name: string, write: SetWrite): Promise<Outcome | string> {
  const { run } = session;
  const { sets } = run.cluster;
  const tell = (reason: string, text: string): Promise<void> =>
    session.announce(scene.set, { type: "Normal", reason, message: `Service ${name} ${text}.` });
  const deleted = (live: Service): Service => ({ ...live, metadata: { ...live.metadata, deletionTimestamp: "" } });

  switch (write.do) {
    case "create": {
      // A list may be behind, and no create may go out while the name is still being deleted.
      if (await run.cluster.getService(session.keyOf(name))) throw new Conflict("the name is taken");
      const outcome = settle(session, scene, await sets.create(write.manifest), write.manifest);
      if (session.memo.recreation?.service !== name) await tell("Created", "has been created");
      else {
        await followRecreation(session, scene);
        // The next in line may have been passed over already.
        run.wake(task("serviceSet", run.name));
      }
      return outcome;
    }
    case "update": {
      const updated = await sets.update(write.live, write.manifest);
      if (write.damage) {
        const repair = repairAgain(own(session.memo.repairs, name), write.damage, momentOf(run));
        session.memo = { ...session.memo, repairs: { ...session.memo.repairs, [name]: repair } };
        await session.save();
      }
      const outcome = settle(session, scene, updated, write.manifest);
      if (write.damage && typeof outcome !== "string") await tell("Restored", `has had ${write.damage.what} put back`);
      return outcome;
    }
    case "recreate":
      await beginRecreation(session, write);
      scene.live.set(name, deleted(write.live));
      await tell("Recreating", `is being recreated to change ${write.fields.join(", ")}`);
      return { verdict: awaitingDeletion(scene, write.live, write.fields) };
    case "prune":
      await sets.delete(write.live);
      scene.live.set(name, deleted(write.live));
      await tell("Pruned", "is no longer declared, and has been deleted");
      return { verdict: undefined };
  }
}

/** Takes in the Service as the API server stored it. */
function settle(session: SetSession, scene: SetFacts, stored: Service, manifest: Manifest): Outcome | string {
  const { name } = stored.metadata;
  scene.live.set(name, stored);
  // Hastens what the relay would bring about.
  if (stored.spec.type === "LoadBalancer" || stored.metadata.finalizers)
    session.run.wake(task("service", session.keyOf(name)));
  const left = differences(stored, manifest);
  if (left.length > 0)
    return `The cluster's admission control overrides ${left.join(", ")}. Leave that out of the set.`;
  const declared = scene.services.get(name);
  return { verdict: { state: "Ready", message: declared?.fault ? undefined : declared?.warning } };
}
