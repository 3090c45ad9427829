// The deferred check that a Service which is being recreated is gone. It writes nothing.
import { splitName } from "../kubernetes/objects.ts";
import type { Step } from "../ports.ts";
import { readDocument } from "../runner/records.ts";
import { task } from "../state/tasks.ts";
import { isDeleting } from "./plan.ts";

const FIRST_GAP_MS = 2000;

/** The task's name is the set's, since a set recreates one Service at a time. */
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
