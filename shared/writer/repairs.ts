// Tells drift from an ordinary change, and stops Berth from undoing another tool's edits as fast as they are made.
import type { Failure } from "../azure/failure.ts";
import { mayRepair } from "../runner/backoff.ts";
import type { Drift, Repair } from "../state/backoff.ts";
import { includesParts } from "../state/owned-parts.ts";
import { ITSELF } from "../state/writer-state.ts";
import { equal, fingerprint, memoize } from "../util/data.ts";
import type { Batch } from "./batch.ts";
import { desiredItem } from "./items.ts";
import type { BatchItem } from "./kind.ts";
import { describeDifferences, type Difference, specOf } from "./plan.ts";
import { amendItems, failureFrom, showResourceErrors, showsRepairConflict, type Writer } from "./writer.ts";

/** What differs for this Service although Berth has already written exactly this spec. */
export function driftOf(batch: Batch, item: BatchItem): Drift | undefined {
  const all = batch.plan.outcomes.get(item.record.name)?.differences ?? [];
  if (all.length === 0 || !isAlreadyWritten(batch, item)) return undefined;
  // A part that is too many may be Berth's own: from an unanswered write, or made for a Service that has since fallen back.
  const mayBeOwnLeftover = ({ action, what }: Difference): boolean =>
    action === "remove" && (item.applied?.watchUntil !== undefined || !partsNobodyDesires(batch).has(what));
  const differences = all.filter((one) => !mayBeOwnLeftover(one));
  // Services on one address share tags and security rules. What one of them is changing is no drift of the others'.
  if (differences.every(({ what }) => partsBeingChanged(batch).has(what))) return undefined;
  return {
    what: describeDifferences(differences),
    inputs: fingerprint(specOf(batch.choices.get(item.record.name)!.goal)),
  };
}

/** What would be removed even if every Service had its desired spec. */
const partsNobodyDesires = memoize(({ writer, observation }: Batch) => {
  const { outcomes } = writer.kind.plan(observation, writer.items.map(desiredItem));
  const removals = [...outcomes.values()].flatMap(({ differences }) => differences);
  return new Set(removals.filter(({ action }) => action === "remove").map(({ what }) => what));
});

/** A change that is postponed to a later write counts too. */
const partsBeingChanged = memoize((batch: Batch) => {
  const changesIn = (one: Batch): Difference[] =>
    one.writer.items.flatMap((item) =>
      isAlreadyWritten(one, item) ? [] : (one.plan.outcomes.get(item.record.name)?.differences ?? []),
    );
  const changes = [batch, batch.narrowedFrom].flatMap((one) => (one ? changesIn(one) : []));
  return new Set(changes.map(({ what }) => what));
});

function isAlreadyWritten({ writer, choices, plan }: Batch, { record, applied }: BatchItem): boolean {
  const owned = plan.outcomes.get(record.name)?.facts.owned;
  if (applied === undefined || owned === undefined) return false;
  const spec = specOf(choices.get(record.name)!.goal);
  // The same spec can need other parts than before, as when a node joins. That is a change, and no drift.
  const needsNoNewPart = includesParts(applied.owned, owned);
  const dropsNoPart = applied.watchUntil !== undefined || includesParts(owned, applied.owned);

  const wasConfirmed = spec !== undefined && !applied.writing && equal(applied.spec, spec) && dropsNoPart;
  const sent =
    writer.succeeded?.target === ITSELF
      ? writer.succeeded.items.find(({ service }) => service === record.name)
      : undefined;
  const wasJustWritten =
    sent?.fallbackLevel === 0 && sent.inputs === fingerprint(spec) && sent.parts === fingerprint(owned);
  const awaitsRepair = showsRepairConflict(applied) && applied.repair?.inputs === fingerprint(spec);
  return (needsNoNewPart && (wasConfirmed || wasJustWritten)) || awaitsRepair;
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
    return {
      resourceError: { failure: repairConflictFailure(writer, applied.repair), attempts: applied.repair.count },
    };
  });
}

export function repairConflictFailure(writer: Writer, { what }: Repair): Failure {
  return failureFrom(writer, {
    type: "response",
    status: 409,
    code: "Conflict",
    text: `Changed again after Berth put back ${what}.`,
  });
}
