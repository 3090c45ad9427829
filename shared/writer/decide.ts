// Decides one write: who rides in it, who falls back, and whose wishes Azure already meets.
import { type Resource, stateOf } from "../azure/resources.ts";
import { mayRepair, repairAgain } from "../runner/backoff.ts";
import type { Drift } from "../state/backoff.ts";
import { occupies } from "../state/records.ts";
import { equal, fingerprint } from "../util/json.ts";
import { sortedSet } from "../util/lists.ts";
import { listSome } from "../util/text.ts";
import { type Batch, type Seat, Seating } from "./batch.ts";
import { attemptOf, type BatchItem } from "./items.ts";
import type { Difference, Plan, PlanOutcome } from "./plan.ts";
import type { Ledger } from "./writer.ts";

/** A null body deletes. */
export interface Write<Body> {
  body: Body | null;
  differences: Difference[];
}

/** Brings the ledger up to date with `live`, and records in it the write that it returns. */
export function decideBatch<T, Body extends Resource>(
  ledger: Ledger<T>,
  batch: Batch<T, Body>,
): Write<Body> | undefined {
  const { memo } = ledger;
  const { live, mayWrite = true } = batch;
  const failed = stateOf(live) === "failed";
  const seating = new Seating(ledger, batch);
  const { seats } = seating;
  const candidates = seating.changing();
  const fighting = new Set(
    candidates.filter((seat) => isFighting(ledger, seat, seating.plan)).map(({ party }) => party),
  );
  const open = mayWrite && ledger.isOpen("write");
  const isReady = ({ party }: Seat<T>): boolean =>
    open && !fighting.has(party) && !party.deferred && !batch.deferred?.has(party.record.name);
  const waiting = seating.board(candidates, candidates.filter(isReady), failed && open);

  const { plan } = seating;
  const moving = new Set(seating.changing());
  for (const seat of seats) {
    const outcome = plan.outcomes.get(seat.party.record.name);
    if (outcome !== undefined && !moving.has(seat) && !waiting.has(seat) && !outcome.unfilled && !failed)
      confirm(ledger, seat, outcome);
  }
  for (const party of fighting) showFight(ledger, party);
  ledger.showStalls(fighting);
  memo.review = (!mayWrite && candidates.length > 0) || undefined;
  if (candidates.length === 0) Object.assign(memo, { suspects: undefined, stride: undefined });
  if (!open) return undefined;

  // Deleting a Failed resource gains nothing if the next attempt makes it again, and fails there.
  const pointless =
    failed &&
    plan.body === null &&
    moving.size > 0 &&
    [...moving].every(({ party, rung }) => rung > 0 && party.want !== null && failedLate(party));
  // One that sits out, or needs no change there, still waits for the resource to be sound.
  const depends = (seat: Seat<T>): boolean =>
    (occupies(seat.party.entry) || Boolean(seat.want)) &&
    (waiting.has(seat) || plan.outcomes.has(seat.party.record.name));
  if (pointless || !(moving.size > 0 || (seats.some(depends) && needsUpkeep(ledger, plan, live)))) {
    if (!seating.unproven && candidates.length === 0) ledger.open("write");
    return undefined;
  }
  const aboard = [...moving].filter((seat) => !waiting.has(seat));
  for (const seat of moving) mark(ledger, seat, plan, live);
  memo.flight = {
    etag: live?.etag,
    riders: aboard.map(({ party, rung }) => ({ service: party.record.name, ...attemptOf(party), rung })),
    restoring:
      seating.allIn ||
      (failed &&
        aboard.every(({ rung }) => rung > 0) &&
        !aboard.some(({ party }) => ledger.writer.fallbacks?.(party).length)) ||
      undefined,
  };
  return {
    body: plan.body,
    differences: [
      ...[...moving].flatMap(({ party }) => plan.outcomes.get(party.record.name)?.differences ?? []),
      ...plan.common,
    ],
  };
}

/** Azure accepted its last write, and the operation failed. */
function failedLate({ entry }: BatchItem<unknown>): boolean {
  return entry?.backoff?.failure.azure?.status === 200;
}

function confirm<T>(ledger: Ledger<T>, { party, rung, want }: Seat<T>, { facts }: PlanOutcome): void {
  const { entry } = party;
  const watching = ledger.isWatching(party);
  const next = {
    ...facts,
    applied: want ?? undefined,
    traces: watching ? sortedSet([...facts.traces, ...(entry?.traces ?? [])]) : facts.traces,
    watchUntil: watching ? entry?.watchUntil : undefined,
    repair: entry?.repair,
    ...(rung > 0 && { backoff: entry?.backoff, forsaken: entry?.forsaken }),
  };
  const empty = next.applied === undefined && next.traces.length === 0 && rung === 0 && !watching;
  ledger.set(party, empty ? undefined : next);
}

function mark<T, Body>(ledger: Ledger<T>, seat: Seat<T>, plan: Plan<Body>, live: Body | undefined): void {
  const { party } = seat;
  const damage = damageTo(ledger, seat, plan);
  ledger.amend(party, {
    writing: true,
    traces: sortedSet([...(party.entry?.traces ?? []), ...(plan.outcomes.get(party.record.name)?.facts.traces ?? [])]),
    repair: damage ? repairAgain(party.entry?.repair, damage, ledger.moment) : party.entry?.repair,
    ...(ledger.writer.isTheAddress && (live === undefined || plan.body === null) && { addresses: undefined }),
    ...(ledger.writer.isTheAddress && plan.body === null && { applied: undefined }),
  });
}

/** What differs although Berth has already written it just so. */
function damageTo<T>(ledger: Ledger<T>, { party, want }: Seat<T>, plan: Plan<unknown>): Drift | undefined {
  const { entry, record } = party;
  const outcome = plan.outcomes.get(record.name);
  if (entry === undefined || !outcome?.differences.length) return undefined;
  const inputs = fingerprint(want);
  const intact =
    want !== null &&
    !entry.writing &&
    equal(entry.applied, want) &&
    outcome.facts.traces.every((one) => entry.traces.includes(one));
  const sameReach = entry.watchUntil !== undefined || entry.traces.length === outcome.facts.traces.length;
  const undone =
    ledger.landed?.pool === undefined &&
    ledger.landed?.riders.some((rider) => rider.service === record.name && rider.rung === 0 && rider.inputs === inputs);
  const resumed = entry.stalled?.failure.reason === "AzureBusy" && entry.repair?.inputs === inputs;
  return (intact && sameReach) || (undone && outcome.facts.traces.every((one) => entry.traces.includes(one))) || resumed
    ? { what: listSome(outcome.differences.map(({ what }) => what)), inputs }
    : undefined;
}

function isFighting<T>(ledger: Ledger<T>, seat: Seat<T>, plan: Plan<unknown>): boolean {
  const damage = damageTo(ledger, seat, plan);
  const { entry, record } = seat.party;
  return (
    damage !== undefined &&
    !mayRepair(entry?.repair, damage, ledger.moment.now) &&
    record.claim.urgedAt <= (entry?.repair?.at ?? 0)
  );
}

function showFight<T>(ledger: Ledger<T>, party: BatchItem<T>): void {
  const failure = ledger.writer.failureOf({
    status: 409,
    code: "Conflict",
    text: `Changed again after Berth put back ${party.entry?.repair?.what}.`,
  });
  ledger.amend(party, { stalled: { failure, attempts: party.entry?.repair?.count ?? 0 } });
}

/** A write for no Service in particular: to mend the Failed state or tags, or to shut out a slow writer. */
function needsUpkeep<T, Body extends Resource>(ledger: Ledger<T>, plan: Plan<Body>, live: Body | undefined): boolean {
  const { memo, moment } = ledger;
  if (live === undefined) return false;
  if (memo.doubt !== undefined) return true;
  const what =
    stateOf(live) === "failed" ? "the Failed state" : listSome(plan.common.map((difference) => difference.what));
  if (what === "") return false;
  // While writes fail, the gate does the backing off.
  if (memo.gates?.write !== undefined) return true;
  const damage = { what, inputs: "" };
  if (!mayRepair(memo.repairs?.write, damage, moment.now)) return false;
  memo.repairs = { ...memo.repairs, write: repairAgain(memo.repairs?.write, damage, moment) };
  return true;
}
