// One writer's books for one resource: its memo, and each Service's entry. Pure; the step stores the result.
import type { AzureFault, Failure } from "../azure/failure.ts";
import { type Resource, stateOf } from "../azure/resources.ts";
import type { Writer } from "../resources/writers.ts";
import { backOff, isWorthReporting, mayAttempt, type Moment } from "../runner/backoff.ts";
import type { Attempt, Backoff } from "../state/backoff.ts";
import { ownedNames, ownsNothing } from "../state/owned-parts.ts";
import { type AppliedState, occupies } from "../state/records.ts";
import type { PendingWrite, SentItem, WriterState } from "../state/writer-state.ts";
import { equal, fingerprint } from "../util/json.ts";
import { earliest, sortedSet } from "../util/lists.ts";
import { type BatchItem, isBackingOff } from "./items.ts";

/** The host kills a worker at `functionTimeout`, so no write can land later than this. */
const STALE_WORKER_MS = 10 * 60_000;

const UNEXPLAINED: AzureFault = {
  type: "operationFailed",
  code: "InternalOperationError",
  text: "The resource was left in the Failed state.",
};

export class Ledger<T> {
  readonly memo: WriterState;
  readonly parties: BatchItem<T>[];
  /** The entries to store. Undefined drops one. */
  readonly changed = new Map<string, AppliedState<T> | undefined>();
  /** The failures recorded in this run, for the log. */
  readonly failures: { service: string | undefined; backoff: Backoff }[] = [];
  /** The write that was just seen to succeed. */
  landed: PendingWrite | undefined;
  readonly writer: Writer<T>;
  readonly moment: Moment;

  constructor(writer: Writer<T>, memo: WriterState | undefined, parties: readonly BatchItem<T>[], moment: Moment) {
    this.writer = writer;
    this.memo = { ...memo };
    this.moment = moment;
    this.parties = parties.map((party) => ({ ...party }));
    // Whoever has nothing there can leave without Azure's word, so no bad setting blocks a deletion.
    for (const party of this.parties) {
      const { want, entry } = party;
      const present = writer.isTheAddress ? occupies(entry) : entry?.writing;
      if (want === null && !present && entry && ownsNothing(entry.owned) && !this.isWatching(party))
        this.set(party, undefined);
    }
    this.parties = this.parties.filter(({ want, entry }) => want !== null || entry !== undefined);
  }

  set(party: BatchItem<T>, entry: AppliedState<T> | undefined): void {
    if (equal(entry, party.entry)) return;
    party.entry = entry;
    this.changed.set(party.record.name, entry);
  }

  amend(party: BatchItem<T>, change: Partial<AppliedState<T>>): void {
    this.set(party, { owned: {}, ...party.entry, ...change });
  }

  isWatching({ entry }: BatchItem<T>): boolean {
    return (entry?.watchUntil ?? 0) > this.moment.now;
  }

  isOpen(gate: string, inputs?: string): boolean {
    const backoff = this.memo.backoffs?.[gate];
    return backoff === undefined || mayAttempt(backoff, this.#attempt(inputs), this.moment.now);
  }

  close(gate: string, failure: Failure, inputs?: string): void {
    const backoff = backOff(this.memo.backoffs?.[gate], failure, this.#attempt(inputs), this.moment);
    this.memo.backoffs = { ...this.memo.backoffs, [gate]: backoff };
    this.failures.push({ service: undefined, backoff });
  }

  open(gate: string): void {
    const gates = Object.entries(this.memo.backoffs ?? {}).filter(([name]) => name !== gate);
    this.memo.backoffs = gates.length > 0 ? Object.fromEntries(gates) : undefined;
  }

  /** The write in flight succeeded. */
  succeed(): void {
    const { pending: flight, suspects, retryBatchSize: stride = 1 } = this.memo;
    if (flight === undefined) return;
    this.landed = flight;
    this.memo.pending = undefined;
    this.open(gateOf(flight));
    if (flight.pool !== undefined) {
      this.memo.pools = { ...this.memo.pools, [flight.pool]: flight.inputs ?? "" };
      return;
    }
    // Their wishes went through, so nobody must fall back to what Azure rejected.
    for (const { party, rider } of flight.restoring ? this.#riding(flight) : [])
      if (rider.fallbackLevel === 0) this.amend(party, { backoff: undefined });
    const left = suspects?.filter((name) => !flight.items.some(({ service }) => service === name));
    const recovered = this.#riding(flight).some(
      ({ party, rider }) => rider.fallbackLevel === 0 && party.entry?.backoff,
    );
    Object.assign(this.memo, {
      suspects: left?.length ? left : undefined,
      retryBatchSize: recovered ? Math.min(stride * 2, this.parties.length) : this.memo.retryBatchSize,
    });
  }

  /** The write in flight was refused, or failed later. */
  fail(fault: AzureFault): void {
    const { pending: flight } = this.memo;
    if (flight === undefined) return;
    const failure = this.writer.failureOf(fault);
    // With no answer it may yet arrive, so it stays on record until the next read settles it.
    if (fault.type !== "noAnswer") this.memo.pending = undefined;
    const riding = this.#riding(flight);
    if (
      flight.pool !== undefined ||
      flight.restoring ||
      riding.length === 0 ||
      !this.#isARidersFault(failure, riding)
    ) {
      return this.close(gateOf(flight), failure, flight.inputs);
    }
    const text = fault.text.toLowerCase();
    const named = riding.filter(({ party }) =>
      this.writer.clues(party).some((clue) => mentions(text, clue.toLowerCase())),
    );
    const [culprit, ...others] = named.length > 0 ? named : riding;
    Object.assign(this.memo, { retryBatchSize: undefined, review: true, suspects: undefined });
    if (others.length > 0) this.memo.suspects = [culprit!, ...others].map(({ rider }) => rider.service);
    else this.blame(culprit!.party, culprit!.rider, failure);
  }

  blame(
    party: BatchItem<T>,
    { inputs, retryRequestedAt, fallbackLevel }: Omit<SentItem, "service">,
    failure: Failure,
  ): void {
    const before = party.entry?.backoff;
    const inherited = failure.kind === "unavailable" && before === undefined ? this.memo.backoffs?.write : undefined;
    if (inherited) this.open("write");
    const backoff =
      fallbackLevel > 0 && before
        ? before
        : backOff(before ?? inherited, failure, { inputs, retryRequestedAt }, this.moment);
    const known = party.entry?.abandoned ?? [];
    const abandoned = sortedSet([...known, ...(this.writer.forsakes?.(party, failure, backoff.attempts) ?? [])]);
    // Having learnt what else to do without, it starts on its fallbacks afresh.
    const next = abandoned.length > known.length ? 1 : fallbackLevel + 1;
    this.amend(party, {
      backoff: { ...backoff, fallbackLevel: next },
      abandoned: abandoned.length > 0 ? abandoned : undefined,
    });
    if (fallbackLevel === 0) this.failures.push({ service: party.record.name, backoff });
  }

  /** Takes in a fresh read. False while an operation is still running on the resource. */
  observe(live: Resource | undefined): boolean {
    const state = stateOf(live);
    if (state === "busy") {
      this.close(
        "read",
        this.writer.failureOf({
          type: "response",
          status: 409,
          code: "AnotherOperationInProgress",
          text: "Another operation is running.",
        }),
      );
      return false;
    }
    this.open("read");
    const { pending: flight } = this.memo;
    const unseen = flight !== undefined && flight.etag === live?.etag;
    // The sender of an unanswered write may only be slow. A creation carries no ETag, so it can only be watched for.
    if (flight !== undefined && (flight.pool !== undefined || (unseen && live === undefined))) {
      for (const { party } of this.#riding(flight))
        this.amend(party, { watchUntil: this.moment.now + STALE_WORKER_MS });
    }
    // Any other is shut out by a write of our own, which changes the ETag.
    if (unseen) Object.assign(this.memo, { pending: undefined, unconfirmedEtag: flight.etag });
    else if (state === "failed") this.fail(UNEXPLAINED);
    else this.memo.pending = undefined;
    if (this.memo.unconfirmedEtag !== live?.etag) this.memo.unconfirmedEtag = undefined;
    return true;
  }

  /** Shows a failure of the whole resource on each Service that waits for it. */
  showStalls(fighting: ReadonlySet<BatchItem<T>> = new Set()): void {
    const { read, write, ...pools } = this.memo.backoffs ?? {};
    for (const party of this.parties) {
      const { entry, want } = party;
      if (fighting.has(party)) continue;
      const waiting =
        (entry?.writing === true || !equal(entry?.spec ?? null, want)) && !isBackingOff(party, this.moment.now);
      const ownPool = Object.entries(pools).find(([gate]) => ownedNames(entry, "pool").includes(gate.slice(5)))?.[1];
      const gate = waiting
        ? [read, write, ownPool].find((one) => one !== undefined && isWorthReporting(one))
        : undefined;
      if (gate !== undefined || entry?.resourceError !== undefined)
        this.amend(party, { resourceError: gate && { failure: gate.failure, attempts: gate.attempts } });
    }
  }

  /** When there will next be something to do, if nothing else happens. */
  againAt(): number | undefined {
    const { pending: flight, backoffs: gates = {}, repairs = {}, review } = this.memo;
    const { now } = this.moment;
    if (flight?.operation !== undefined) return Math.max(flight.operation.pollAt, gates.read?.notBefore ?? 0);
    if ((review || flight !== undefined) && this.isOpen("read") && this.isOpen("write")) return now;
    const entries = this.parties.flatMap(({ entry }) => [
      entry?.backoff?.notBefore,
      entry?.watchUntil,
      entry?.resourceError && entry.repair?.notBefore,
    ]);
    const shared = [...Object.values(gates), ...Object.values(repairs)].map((wait) => wait?.notBefore);
    return earliest([...entries, ...shared].filter((time) => time !== undefined && time > now));
  }

  #attempt(inputs: string | undefined): Attempt {
    const retryRequestedAt = this.parties.reduce(
      (latest, { record }) => Math.max(latest, record.claim.retryRequestedAt),
      0,
    );
    return { inputs: inputs ?? fingerprint(this.parties.map(({ want }) => want)), retryRequestedAt };
  }

  #riding({ items: riders }: PendingWrite): { party: BatchItem<T>; rider: SentItem }[] {
    const byName = new Map(this.parties.map((party) => [party.record.name, party]));
    return riders.flatMap((rider) => (byName.has(rider.service) ? [{ party: byName.get(rider.service)!, rider }] : []));
  }

  /** An operation that keeps failing with a server error may well be choking on one Service. */
  #isARidersFault({ kind, azure }: Failure, riding: readonly { party: BatchItem<T> }[]): boolean {
    if (kind !== "unavailable" || azure?.type !== "operationFailed") return kind === "rejected";
    const persists = (this.memo.backoffs?.write?.attempts ?? 0) >= 2;
    return (
      persists || this.memo.suspects !== undefined || riding.every(({ party }) => party.entry?.backoff !== undefined)
    );
  }
}

export function gateOf({ pool }: Pick<PendingWrite, "pool">): string {
  return pool === undefined ? "write" : `pool:${pool}`;
}

/** 10.0.0.1 is not mentioned by 10.0.0.12. */
function mentions(text: string, clue: string): boolean {
  return text
    .split(clue)
    .slice(1)
    .some((rest) => !/^[a-z\d]/.test(rest));
}
