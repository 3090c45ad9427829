// Decides one write: who rides in it, who falls back, and whose wishes Azure already meets.
import { type Resource, stateOf } from "../azure/resources.ts";
import { mayRepair, repairAgain } from "../runner/backoff.ts";
import type { Drift } from "../state/backoff.ts";
import { includesParts, mergeParts, ownsNothing } from "../state/owned-parts.ts";
import { occupies } from "../state/records.ts";
import { equal, fingerprint } from "../util/json.ts";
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
  if (candidates.length === 0) Object.assign(memo, { suspects: undefined, retryBatchSize: undefined });
  if (!open) return undefined;

  // Deleting a Failed resource gains nothing if the next attempt makes it again, and fails there.
  const pointless =
    failed &&
    plan.body === null &&
    moving.size > 0 &&
    [...moving].every(({ party, fallbackLevel }) => fallbackLevel > 0 && party.want !== null && failedLate(party));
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
  memo.pending = {
    etag: live?.etag,
    items: aboard.map(({ party, fallbackLevel }) => ({
      service: party.record.name,
      ...attemptOf(party),
      fallbackLevel,
    })),
    restoring:
      seating.allIn ||
      (failed &&
        aboard.every(({ fallbackLevel }) => fallbackLevel > 0) &&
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
  return entry?.backoff?.failure.azure?.type === "operationFailed";
}

function confirm<T>(ledger: Ledger<T>, { party, fallbackLevel, want }: Seat<T>, { facts }: PlanOutcome): void {
  const { entry } = party;
  const watching = ledger.isWatching(party);
  const next = {
    ...facts,
    spec: want ?? undefined,
    owned: watching ? mergeParts(facts.owned, entry?.owned) : facts.owned,
    watchUntil: watching ? entry?.watchUntil : undefined,
    repair: entry?.repair,
    ...(fallbackLevel > 0 && { backoff: entry?.backoff, abandoned: entry?.abandoned }),
  };
  const empty = next.spec === undefined && ownsNothing(next.owned) && fallbackLevel === 0 && !watching;
  ledger.set(party, empty ? undefined : next);
}

function mark<T, Body>(ledger: Ledger<T>, seat: Seat<T>, plan: Plan<Body>, live: Body | undefined): void {
  const { party } = seat;
  const damage = damageTo(ledger, seat, plan);
  ledger.amend(party, {
    writing: true,
    owned: mergeParts(party.entry?.owned, plan.outcomes.get(party.record.name)?.facts.owned),
    repair: damage ? repairAgain(party.entry?.repair, damage, ledger.moment) : party.entry?.repair,
    ...(ledger.writer.isTheAddress && (live === undefined || plan.body === null) && { addresses: undefined }),
    ...(ledger.writer.isTheAddress && plan.body === null && { spec: undefined }),
  });
}

/** What differs although Berth has already written it just so. */
function damageTo<T>(ledger: Ledger<T>, { party, want }: Seat<T>, plan: Plan<unknown>): Drift | undefined {
  const { entry, record } = party;
  const outcome = plan.outcomes.get(record.name);
  if (entry === undefined || !outcome?.differences.length) return undefined;
  const inputs = fingerprint(want);
  const intact =
    want !== null && !entry.writing && equal(entry.spec, want) && includesParts(entry.owned, outcome.facts.owned);
  const sameReach = entry.watchUntil !== undefined || equal(entry.owned, outcome.facts.owned);
  const undone =
    ledger.landed?.pool === undefined &&
    ledger.landed?.items.some(
      (rider) => rider.service === record.name && rider.fallbackLevel === 0 && rider.inputs === inputs,
    );
  const resumed = entry.resourceError?.failure.reason === "AzureBusy" && entry.repair?.inputs === inputs;
  return (intact && sameReach) || (undone && includesParts(entry.owned, outcome.facts.owned)) || resumed
    ? { what: listSome(outcome.differences.map(({ what }) => what)), inputs }
    : undefined;
}

function isFighting<T>(ledger: Ledger<T>, seat: Seat<T>, plan: Plan<unknown>): boolean {
  const damage = damageTo(ledger, seat, plan);
  const { entry, record } = seat.party;
  return (
    damage !== undefined &&
    !mayRepair(entry?.repair, damage, ledger.moment.now) &&
    record.claim.retryRequestedAt <= (entry?.repair?.at ?? 0)
  );
}

function showFight<T>(ledger: Ledger<T>, party: BatchItem<T>): void {
  const failure = ledger.writer.failureOf({
    type: "response",
    status: 409,
    code: "Conflict",
    text: `Changed again after Berth put back ${party.entry?.repair?.what}.`,
  });
  ledger.amend(party, { resourceError: { failure, attempts: party.entry?.repair?.count ?? 0 } });
}

/** A write for no Service in particular: to mend the Failed state or tags, or to shut out a slow writer. */
function needsUpkeep<T, Body extends Resource>(ledger: Ledger<T>, plan: Plan<Body>, live: Body | undefined): boolean {
  const { memo, moment } = ledger;
  if (live === undefined) return false;
  if (memo.unconfirmedEtag !== undefined) return true;
  const what =
    stateOf(live) === "failed" ? "the Failed state" : listSome(plan.common.map((difference) => difference.what));
  if (what === "") return false;
  // While writes fail, the gate does the backing off.
  if (memo.backoffs?.write !== undefined) return true;
  const damage = { what, inputs: "" };
  if (!mayRepair(memo.repairs?.write, damage, moment.now)) return false;
  memo.repairs = { ...memo.repairs, write: repairAgain(memo.repairs?.write, damage, moment) };
  return true;
}
