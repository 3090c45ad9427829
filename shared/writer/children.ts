// Child resources, such as a load balancer's pools: what is remembered of each, whose turn it is, and which are down.
import type { Failure } from "../azure/failure.ts";
import { stateOf } from "../azure/resources.ts";
import { isWorthReporting } from "../runner/backoff.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { ITSELF, type TargetState, targetStateOf, withTarget } from "../state/writer-state.ts";
import { equal, own, withKey } from "../util/data.ts";
import type { Batch } from "./batch.ts";
import { isBackingOff } from "./items.ts";
import type { BatchItem, Observation } from "./kind.ts";
import type { ChildPlan } from "./plan.ts";
import type { Proposal } from "./proposals.ts";
import { repairConflictFailure } from "./repairs.ts";
import { amendItems, withState, type Writer } from "./writer.ts";

const URGENCIES: readonly ChildPlan["urgency"][] = ["outage", "degraded", "routine"];

/** Longer than a few ordinary writes take, so that a child that is only waiting its turn changes no status. */
const MAX_CUT_OFF_SECONDS = 90;
const OVERDUE: Failure = {
  kind: "unavailable",
  reason: "NoBackends",
  message: `Its update has waited over ${MAX_CUT_OFF_SECONDS} seconds for Azure. Look for a slow operation in the load balancer's activity log.`,
};

/** A child that only Services in backoff wait for is not made until one of them may try again. */
export function planChildren({ kind, items }: Writer, { observation, moment, choices }: Batch): ChildPlan[] {
  // A refusal of Berth's own is reconsidered at each read, and its backoff holds nothing up once its cause is gone.
  const isHeldUp = ({ record, applied }: BatchItem): boolean =>
    applied?.backoff?.failure.azure !== undefined || choices.get(record.name)!.fallbackLevel > 0;
  const backingOff = new Set(
    items.filter((item) => isBackingOff(item, moment.now) && isHeldUp(item)).map(({ record }) => record.name),
  );
  const plans = kind.child?.plan(observation, items) ?? [];
  return plans.filter(
    ({ awaitedBy }) => awaitedBy.length === 0 || awaitedBy.some((service) => !backingOff.has(service)),
  );
}

/** Remembers what this read shows of each child, and forgets those that are gone. */
export function rememberChildren(writer: Writer, children: readonly ChildPlan[], now: number): Writer {
  const remember = ({ name, inputs, state, summary, request }: ChildPlan): TargetState => {
    const before = targetStateOf(writer.state, name);
    // A write that may still arrive can change the child again, and that would be no drift.
    const isFinal = writer.state.unconfirmedEtag === undefined;
    if (state === "matches") return { repair: before.repair, matched: isFinal ? inputs : undefined, summary };
    // Others may have begun to differ during this child's write, and are seen only now. So its turn counts until now.
    const writtenAt = writer.succeeded?.target === name ? now : before.writtenAt;
    // A child that has to be made again holds nothing of what it was given, and that is no drift of its content.
    const exists = request.etag !== undefined;
    const matched = exists ? before.matched : undefined;
    return { ...before, summary, matched, writtenAt, waitingSince: before.waitingSince ?? now };
  };
  const targets = Object.fromEntries(children.map((child) => [child.name, remember(child)]));
  return withState(writer, { targets: withKey(targets, ITSELF, own(writer.state.targets, ITSELF)) });
}

/**
 * Azure runs one operation at a time on a resource and its children. Among children, the most urgent goes first and
 * then the longest waiting, but none goes twice while another waits, except after `renewTurns`. The resource itself
 * alternates with them, and gives way only to a child's outage. A Failed resource is restored first.
 */
export function takeTurn(
  { writer, observation }: Batch,
  itself: Proposal | undefined,
  children: readonly Proposal[],
): Proposal | undefined {
  const { state } = writer;
  const waitingSince = ({ write }: Proposal): number => targetStateOf(state, write.target).waitingSince ?? 0;
  const oldest = Math.min(...children.map(waitingSince));
  const hasHadTurn = ({ write }: Proposal): boolean => (targetStateOf(state, write.target).writtenAt ?? -1) >= oldest;
  const [child] = children.toSorted(
    (a, b) =>
      Number(hasHadTurn(a)) - Number(hasHadTurn(b)) ||
      URGENCIES.indexOf(a.urgency) - URGENCIES.indexOf(b.urgency) ||
      waitingSince(a) - waitingSince(b),
  );
  if (itself === undefined || child === undefined) return itself ?? child;
  if (stateOf(observation.live) === "failed") return itself;
  // Where reads are slow, a failing child's backoff is over at each decision, and the resource would never get a turn.
  const isFailing = targetStateOf(state, child.write.target).backoff !== undefined;
  const cannotWait = child.urgency === "outage" && !hasHadTurn(child) && !isFailing;
  return state.childWentLast && !cannotWait ? itself : child;
}

/** Children with an outage alternate with the others: a write to one of those gives each of them another turn. */
export function renewTurns(writer: Writer, { write, urgency }: Proposal, children: readonly ChildPlan[]): Writer {
  if (write.target === ITSELF || urgency === "outage") return writer;
  const state = children
    .filter((child) => child.urgency === "outage")
    .reduce((before, { name }) => withTarget(before, name, { writtenAt: undefined }), writer.state);
  return { ...writer, state };
}

/** Marks each Service whose traffic has no way through one of its children, since status is read from the record. */
export function showOutages(writer: Writer, cluster: Observation["state"], now: number): Writer {
  const { child } = writer.kind;
  if (child === undefined) return writer;
  const outages = new Map<string, Failure | undefined>();
  let { state } = writer;
  for (const [name, target] of Object.entries(state.targets)) {
    const { summary } = target;
    if (summary === undefined) continue;
    const outageGiven = (obstacle: Failure | undefined): Failure | undefined =>
      child.outageOf({ ...writer, state: cluster }, name, summary, obstacle);
    // Timed here, since nothing is read or planned while an operation runs.
    const lacksOnlyAWrite = outageGiven(OVERDUE) !== undefined && outageGiven(undefined) === undefined;
    const cutOffSince = lacksOnlyAWrite ? (target.cutOffSince ?? now) : undefined;
    if (cutOffSince !== target.cutOffSince) state = withTarget(state, name, { cutOffSince });
    outages.set(name, outageGiven(obstacleTo(writer, { ...target, cutOffSince }, now)));
  }
  return amendItems({ ...writer, state }, ({ applied }) => {
    const names = ownedNames(applied, child.partType);
    // An outage that has been reported ends with the write that mends it, and not as soon as that write is possible.
    const isStillCutOff = names.some((name) => targetStateOf(state, name).cutOffSince !== undefined);
    const outage =
      names.map((name) => outages.get(name)).find((one) => one !== undefined) ??
      (isStillCutOff ? applied?.outage : undefined);
    return equal(outage, applied?.outage) ? undefined : { outage };
  });
}

/** What keeps Berth from writing this child, other than a short wait for its turn. */
function obstacleTo(writer: Writer, target: TargetState, now: number): Failure | undefined {
  const { backoff, repair, waitingSince, cutOffSince = now } = target;
  const failing = [writer.state.readBackoff, backoff].find((one) => one !== undefined && isWorthReporting(one));
  const awaitsRepair = waitingSince !== undefined && repair !== undefined && repair.count > 1 && repair.notBefore > now;
  if (failing !== undefined) return failing.failure;
  if (awaitsRepair) return repairConflictFailure(writer, repair);
  return now - cutOffSince > MAX_CUT_OFF_SECONDS * 1000 ? OVERDUE : undefined;
}
