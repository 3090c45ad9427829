// Who rides in the next write, and on which wish or fallback.
import { type Resource, stateOf } from "../azure/resources.ts";
import type { Backoff } from "../state/backoff.ts";
import { equal } from "../util/json.ts";
import { attemptOf, type BatchItem, isBackingOff } from "./items.ts";
import type { Plan, PlanItem } from "./plan.ts";
import type { Ledger } from "./writer.ts";

export interface Batch<T, Body> {
  live: Body | undefined;
  plan: (choices: PlanItem<T>[]) => Plan<Body>;
  /** False while a pool goes first. */
  mayWrite?: boolean;
  /** Services that must wait for something else this time. */
  deferred?: ReadonlySet<string>;
}

/** A party, and what is being planned for it. Rung 0 is its wish; the higher ones are fallbacks. */
export interface Seat<T> {
  party: BatchItem<T>;
  fallbackLevel: number;
  want: T | null | undefined;
}

export class Seating<T, Body extends Resource> {
  readonly seats: Seat<T>[];
  /** What the resource shows proves nothing, so whoever had a write on it needs another. */
  readonly unproven: boolean;
  /** Azure rejects even the way back, so the fault may lie in what was applied. Every second try carries all wishes. */
  readonly allIn: boolean;
  /** Always for the seats as they are now. */
  plan: Plan<Body>;
  readonly #ledger: Ledger<T>;
  readonly #batch: Batch<T, Body>;

  constructor(ledger: Ledger<T>, batch: Batch<T, Body>) {
    this.#ledger = ledger;
    this.#batch = batch;
    this.unproven = stateOf(batch.live) === "failed" || ledger.memo.unconfirmedEtag !== undefined;
    const gate = ledger.memo.backoffs?.write;
    this.allIn = stateOf(batch.live) === "failed" && gate?.failure.kind === "rejected" && gate.attempts % 2 === 0;
    this.seats = ledger.parties.map((party) =>
      this.allIn ? { party, fallbackLevel: 0, want: party.want } : seatOf(ledger, party),
    );
    this.plan = planWithoutRefusals(ledger, batch, this.seats);
  }

  changing(): Seat<T>[] {
    return this.seats.filter(({ party }) => {
      const outcome = this.plan.outcomes.get(party.record.name);
      return (
        outcome !== undefined && (outcome.differences.length > 0 || (this.unproven && party.entry?.writing === true))
      );
    });
  }

  /**
   * Picks riders from those who are ready, and returns the candidates who sit out. With `restore`,
   * the resource still holds a failed write, so sitting out means going back to what was applied.
   */
  board(candidates: readonly Seat<T>[], ready: readonly Seat<T>[], restore: boolean): Set<Seat<T>> {
    const wants = new Map(candidates.map((seat) => [seat, seat.want]));
    const waiting = new Set(candidates);
    for (let unpicked = ready, first = true; first || unpicked.length > 0; first = false) {
      for (const seat of this.allIn ? unpicked : chooseRiders(this.#ledger, unpicked)) {
        waiting.delete(seat);
        seat.want = wants.get(seat);
      }
      for (const seat of waiting)
        seat.want = restore && seat.party.entry?.writing ? (seat.party.entry.spec ?? null) : undefined;
      if (waiting.size > 0 || !first) this.plan = planWithoutRefusals(this.#ledger, this.#batch, this.seats);
      // The riders' changes may vanish while another sits out. Then that one must not be kept waiting.
      unpicked = this.changing().length > 0 ? [] : unpicked.filter((seat) => waiting.has(seat));
    }
    return waiting;
  }
}

function seatOf<T>(ledger: Ledger<T>, party: BatchItem<T>): Seat<T> {
  const backoff = party.entry?.backoff;
  // Berth's own refusals cost Azure nothing to reconsider.
  const fallbackLevel =
    backoff?.failure.azure !== undefined && isBackingOff(party, ledger.moment.now) ? (backoff.fallbackLevel ?? 1) : 0;
  return { party, fallbackLevel, want: wantAt(ledger, party, fallbackLevel) };
}

function wantAt<T>(ledger: Ledger<T>, party: BatchItem<T>, fallbackLevel: number): T | null | undefined {
  if (fallbackLevel === 0) return party.want;
  const ladder = [party.want, ...(ledger.writer.fallbacks?.(party) ?? []), party.entry?.spec ?? null];
  return ladder.filter((want, i) => ladder.findIndex((other) => equal(other, want)) === i)[fallbackLevel];
}

function planWithoutRefusals<T, Body>(ledger: Ledger<T>, batch: Batch<T, Body>, seats: Seat<T>[]): Plan<Body> {
  for (;;) {
    const plan = batch.plan(seats.map(({ party, want }) => ({ record: party.record, entry: party.entry, want })));
    const refused = seats.filter(({ party }) => plan.outcomes.get(party.record.name)?.refusal !== undefined);
    if (refused.length === 0) return plan;
    for (const seat of refused) {
      const { party } = seat;
      const { refusal, lost } = plan.outcomes.get(party.record.name)!;
      const known = isBackingOff(party, ledger.moment.now) && equal(party.entry?.backoff?.failure, refusal);
      if (seat.fallbackLevel === 0 && !known) ledger.blame(party, { ...attemptOf(party), fallbackLevel: 0 }, refusal!);
      if (lost) ledger.amend(party, { addresses: undefined });
      seat.want = wantAt(ledger, party, ++seat.fallbackLevel);
    }
  }
}

/** Halves the suspects while there are any. Otherwise newcomers go first, and never with a known culprit. */
function chooseRiders<T>({ memo }: Ledger<T>, ready: readonly Seat<T>[]): Seat<T>[] {
  const suspects = ready.filter(({ party }) => memo.suspects?.includes(party.record.name));
  if (suspects.length > 0) return suspects.slice(0, Math.ceil(suspects.length / 2));
  const moveBackoff = ({ party, fallbackLevel }: Seat<T>): Backoff | undefined =>
    fallbackLevel === 0 && party.want !== null ? party.entry?.backoff : undefined;
  const fresh = ready.filter((seat) => moveBackoff(seat) === undefined);
  const since = (seat: Seat<T>): number =>
    moveBackoff(seat)?.inputs === attemptOf(seat.party).inputs ? (moveBackoff(seat)?.notBefore ?? 0) : 0;
  const retries = ready.filter((seat) => moveBackoff(seat)?.failure.azure).sort((a, b) => since(a) - since(b));
  // One that Berth itself refused may fit only thanks to a retry, so it joins any write and displaces none.
  const unblocked = ready.filter((seat) => moveBackoff(seat) && !moveBackoff(seat)?.failure.azure);
  return [...(fresh.length > 0 ? fresh : retries.slice(0, memo.retryBatchSize ?? 1)), ...unblocked];
}
