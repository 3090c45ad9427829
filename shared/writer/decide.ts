// One decision about one resource, from a fresh read of it. Nothing is stored or sent here.
import { stateOf } from "../azure/resources.ts";
import type { Moment } from "../runner/backoff.ts";
import { backendsFingerprint } from "../state/documents.ts";
import { mergeParts, ownsNothing } from "../state/owned-parts.ts";
import { type AppliedState, occupies } from "../state/records.ts";
import { ITSELF, targetStateOf, withTarget } from "../state/writer-state.ts";
import {
  type Batch,
  changingItems,
  chooseBatch,
  isRetryingAll,
  type ItemChoice,
  mayMisleadReads,
  planForAll,
} from "./batch.ts";
import { planChildren, rememberChildren, renewTurns, takeTurn } from "./children.ts";
import { mayBeCreatedLate } from "./items.ts";
import type { BatchItem, Observation } from "./kind.ts";
import { type Difference, type PlanOutcome, specOf, type WriteRequest } from "./plan.ts";
import { isWriteStillLagging, type Proposal, proposeBatch, proposeChild } from "./proposals.ts";
import { repairConflicts, showConflictsAndErrors } from "./repairs.ts";
import { amendItems, mayWrite, withState, type Writer } from "./writer.ts";

export type Decision =
  | { type: "rest"; writer: Writer }
  /** `writer` has the write on record. It must be stored before the request is sent. */
  | { type: "write"; writer: Writer; request: WriteRequest; differences: Difference[] };

/** The other resource's writer wakes this one for Services that are behind. A repair has only this timer. */
const REFERENCE_WAIT_MS = 5000;
/** After this long the write is sent all the same. Azure's refusal then backs off, and tells the user what is busy. */
const MAX_REFERENCE_WAIT_MS = 120_000;

export function decide(observed: Writer, observation: Observation, moment: Moment): Decision {
  const planned = planForAll(withState(observed, { readBackoff: undefined }), observation, moment);
  const children = planChildren(observed, planned);
  const all = { ...planned, writer: rememberChildren(planned.writer, children, moment.now) };
  const conflicts = repairConflicts(all);
  // A Failed resource gets no new child, so a write of every desired spec, which may mend it, cannot wait for one.
  const awaitingChild = isRetryingAll(all.writer, observation) ? [] : children.flatMap(({ awaitedBy }) => awaitedBy);
  const batch = chooseBatch(all, new Set([...conflicts, ...awaitingChild]));
  const itself = proposeBatch(batch);
  const busySince = changingItems(all).length > 0 || itself !== undefined ? referenceBusySince(batch) : undefined;
  const waitsForReference = busySince !== undefined && moment.now < busySince + MAX_REFERENCE_WAIT_MS;
  const proposal = takeTurn(
    batch,
    waitsForReference ? undefined : itself,
    children.flatMap((child) => proposeChild(batch, child) ?? []),
  );

  let writer = showConflictsAndErrors(noteWaits(confirmMatches(batch), batch), conflicts, moment.now);
  if (changingItems(all).length === 0) writer = forgetFailures(writer, itself === undefined, batch);
  writer = { ...writer, state: withTarget(writer.state, ITSELF, { waitingSince: busySince }) };
  const waitsForChild = children.some((child) => isWriteStillLagging(all.writer, child, moment.now));
  if (waitsForReference || waitsForChild) writer = { ...writer, lookAgainAt: moment.now + REFERENCE_WAIT_MS };
  if (proposal === undefined) return { type: "rest", writer: summarise(writer, observation) };
  const { request, differences } = proposal;
  writer = recordWrite(renewTurns(writer, proposal, children), proposal);
  return { type: "write", writer: summarise(writer, observation), request, differences };
}

/** Undefined unless something that the planned body names is being written. */
function referenceBusySince({ writer, observation, plan, moment }: Batch): number | undefined {
  if (!writer.kind.refersToBusyResource?.(observation, plan.body, moment.now)) return undefined;
  return targetStateOf(writer.state, ITSELF).waitingSince ?? moment.now;
}

/** No Service needs a change, so the search for a culprit is over. If the resource needs none either, so is its backoff. */
function forgetFailures(writer: Writer, needsNoWrite: boolean, { observation, moment }: Batch): Writer {
  const isSound = needsNoWrite && !mayMisleadReads(writer, observation) && mayWrite(writer, moment.now);
  const state = isSound ? withTarget(writer.state, ITSELF, { backoff: undefined }) : writer.state;
  return { ...writer, state: { ...state, suspects: undefined, retryBatchSize: undefined } };
}

/** Records as applied each goal that Azure already meets. This is the only way that a spec becomes applied. */
export function confirmMatches(batch: Batch): Writer {
  const { writer, observation, moment, plan, choices, postponed } = batch;
  // A Failed resource may not show what is in force. But a Service that has left it has nothing in force, and would
  // not have it written again.
  const isFailed = stateOf(observation.live) === "failed";
  const hasLeft = ({ desired, applied }: BatchItem): boolean => desired === undefined && !occupies(applied);
  const changing = new Set(changingItems(batch));
  const items = writer.items.map((item) => {
    if (isFailed && !hasLeft(item)) return item;
    const { name } = item.record;
    const outcome = plan.outcomes.get(name);
    if (outcome === undefined || changing.has(item) || postponed.has(name) || outcome.incomplete) return item;
    return { ...item, applied: confirmedState(item, choices.get(name)!, outcome, moment.now) };
  });
  return { ...writer, items };
}

/** Records what each Service waits for from another kind's writer, which then desires it. */
function noteWaits(writer: Writer, { plan, choices }: Batch): Writer {
  return amendItems(writer, ({ record }) => {
    const { awaits, differences, invalidated } = plan.outcomes.get(record.name) ?? {};
    const isNext = awaits !== undefined && differences?.length === 0 && choices.get(record.name)?.fallbackLevel === 0;
    return isNext ? { awaits, ...invalidated } : undefined;
  });
}

/** Undefined once there is nothing left to remember of the Service on this resource. */
function confirmedState(
  item: BatchItem,
  { goal, fallbackLevel }: ItemChoice,
  { facts }: PlanOutcome,
  now: number,
): AppliedState | undefined {
  const before = item.applied;
  const isWatching = mayBeCreatedLate(item, now);
  if (goal.type === "remove" && ownsNothing(facts.owned) && fallbackLevel === 0 && !isWatching) return undefined;
  return {
    ...facts,
    spec: specOf(goal),
    repair: before?.repair,
    outage: before?.outage,
    existsSince: before?.existsSince,
    // A late creation would bring back parts that the plan no longer has, and they must still count as Berth's.
    ...(isWatching && { owned: mergeParts(facts.owned, before?.owned), watchUntil: before?.watchUntil }),
    // Only a fallback is in force, so the desired spec is still to be retried.
    ...(fallbackLevel > 0 && { backoff: before?.backoff, abandoned: before?.abandoned }),
  };
}

function recordWrite(writer: Writer, { write, marks, target }: Proposal): Writer {
  const childWentLast = write.target !== ITSELF || undefined;
  const state = withTarget(
    { ...writer.state, status: { type: "recorded", write }, childWentLast },
    write.target,
    target,
  );
  return amendItems({ ...writer, state }, ({ record }) => marks.get(record.name));
}

function summarise(writer: Writer, observation: Observation): Writer {
  const { followsNodes, foreignUsage, machineDemand } = writer.kind.summarise?.(observation, writer.items) ?? {};
  const nodesSeen = followsNodes ? backendsFingerprint(observation.state.backends) : undefined;
  // The repairs of a resource that is gone say nothing about the next one of that name.
  const state = observation.live === undefined ? withTarget(writer.state, ITSELF, { repair: undefined }) : writer.state;
  return {
    ...writer,
    state: { ...state, nodesSeen, foreignUsage, machineDemand, childWentLast: observation.live && state.childWentLast },
  };
}
