// Tells drift from an ordinary change, and stops Berth from undoing another tool's edits as fast as they are made.
import { mayRepair } from "../runner/backoff.ts";
import type { Drift } from "../state/backoff.ts";
import { includesParts, sharesPart } from "../state/owned-parts.ts";
import { ITSELF } from "../state/writer-state.ts";
import { equal, fingerprint } from "../util/data.ts";
import type { Batch } from "./batch.ts";
import type { BatchItem } from "./kind.ts";
import { describeDifferences, type PlanOutcome, specOf } from "./plan.ts";
import { amendItems, failureFrom, showResourceErrors, showsRepairConflict, type Writer } from "./writer.ts";

/** What differs for this Service although Berth has already written exactly this spec. */
export function driftOf(batch: Batch, { record, applied }: BatchItem): Drift | undefined {
  const { writer, choices, plan } = batch;
  const outcome = plan.outcomes.get(record.name);
  if (applied === undefined || !outcome?.differences.length) return undefined;
  const spec = specOf(choices.get(record.name)!.goal);
  const inputs = fingerprint(spec);
  // The same spec can need other parts than before, as when a node joins. That is a change, and no drift.
  const needsNoNewPart = includesParts(applied.owned, outcome.facts.owned);
  const dropsNoPart = applied.watchUntil !== undefined || includesParts(outcome.facts.owned, applied.owned);

  const wasConfirmed = spec !== undefined && !applied.writing && equal(applied.spec, spec) && dropsNoPart;
  const wasJustWritten =
    writer.succeeded?.target === ITSELF &&
    writer.succeeded.items.some(
      (sent) => sent.service === record.name && sent.fallbackLevel === 0 && sent.inputs === inputs,
    );
  const awaitsRepair = showsRepairConflict(applied) && applied.repair?.inputs === inputs;
  const isDrift = (needsNoNewPart && (wasConfirmed || wasJustWritten)) || awaitsRepair;
  return isDrift && !isLeftBySharer(batch, record.name, outcome)
    ? { what: describeDifferences(outcome.differences), inputs }
    : undefined;
}

/** Whether it only has things to remove, which another Service on the same address or pool may be leaving behind. */
function isLeftBySharer({ writer, choices }: Batch, service: string, { differences, facts }: PlanOutcome): boolean {
  const isChanging = ({ record, applied }: BatchItem): boolean => {
    const { goal } = choices.get(record.name)!;
    return applied?.writing === true || (goal.type !== "leave" && !equal(applied?.spec, specOf(goal)));
  };
  return (
    differences.every(({ action }) => action === "remove") &&
    writer.items.some(
      (other) => other.record.name !== service && isChanging(other) && sharesPart(facts.owned, other.applied?.owned),
    )
  );
}

/** The Services whose drift came back so soon after its last repair that the next one has to wait. */
export function repairConflicts(batch: Batch): Set<string> {
  const conflicts = batch.writer.items.filter((item) => {
    const drift = driftOf(batch, item);
    const repair = item.applied?.repair;
    const retryRequested = item.record.claim.retryRequestedAt > (repair?.at ?? 0);
    return drift !== undefined && !mayRepair(repair, drift, batch.moment.now) && !retryRequested;
  });
  return new Set(conflicts.map(({ record }) => record.name));
}

/** Gives each Service the error that it now waits for: its repair conflict, or a failure of the whole resource. */
export function showConflictsAndErrors(writer: Writer, conflicts: ReadonlySet<string>, now: number): Writer {
  const cleared = amendItems(writer, ({ applied }) =>
    showsRepairConflict(applied) ? { resourceError: undefined } : undefined,
  );
  return amendItems(showResourceErrors(cleared, now), ({ record, applied }) => {
    if (!conflicts.has(record.name) || applied?.repair === undefined) return undefined;
    const text = `Changed again after Berth put back ${applied.repair.what}.`;
    const failure = failureFrom(writer, { type: "response", status: 409, code: "Conflict", text });
    return { resourceError: { failure, attempts: applied.repair.count } };
  });
}
