// The course of a step that writes one resource for many Services: `balancer` and `firewall`.
import type { Resource } from "../azure/resources.ts";
import type { Run } from "../ports.ts";
import type { Writer } from "../resources/writers.ts";
import { momentOf, readDocument, readState, wakeNext } from "../runner/records.ts";
import { documentFrom, putDocument } from "../state/codec/documents.ts";
import type { State } from "../state/documents.ts";
import type { AppliedState } from "../state/records.ts";
import { type Change, rowKey } from "../state/rows.ts";
import { task } from "../state/tasks.ts";
import type { WriterState } from "../state/writer-state.ts";
import { equal } from "../util/json.ts";
import type { Write } from "./decide.ts";
import { type BatchItem, isBehind, type Parties, partiesOf } from "./items.ts";
import { follow, logFailures, reading, send } from "./requests.ts";
import { Ledger } from "./writer.ts";

export interface BatchStep<T, Live extends Resource> {
  kind: "balancer" | "firewall";
  id: string;
  writer: Writer<T>;
  partiesIn(parties: Parties): BatchItem<T>[];
  change(service: string, entry: AppliedState<T> | undefined): Change;
  /** May read more from Azure. Returns the write, and where it goes if not to the resource itself. */
  decide(
    ledger: Ledger<T>,
    state: State,
    live: Live | undefined,
  ): Promise<(Write<object> & { id?: string; etag?: string | undefined }) | undefined>;
}

export async function runBatchStep<T, Live extends Resource>(
  run: Run,
  step: BatchStep<T, Live>,
): Promise<number | undefined> {
  const memo = await readDocument(run, step.kind, run.name);
  const pollAt = memo?.pending?.operation?.pollAt ?? 0;
  // Whatever arrives during a write rides the next one.
  if (pollAt > run.clock.now()) return pollAt;
  const state = await readState(run);
  if (state === undefined) return undefined;

  const parties = step.partiesIn(partiesOf(state.services.values(), run.config));
  const ledger = new Ledger(step.writer, memo, parties, momentOf(run));
  const books = new Books(run, step, ledger, memo);
  const decided = await act(run, step, ledger, state, books);
  if (decided ? ledger.failures.length > 0 : ledger.memo.pending?.operation === undefined) ledger.showStalls();
  // A public IP that is missing or Failed is `address`'s to mend, once `drift` has found it.
  if (ledger.failures.some(({ backoff }) => /Reference/i.test(backoff.failure.azure?.code ?? "")))
    run.wake(task("drift"));
  logFailures(run, ledger);
  await books.close();
  if (books.touched.size === 0 && equal(memo?.foreignUsage, ledger.memo.foreignUsage)) return ledger.againAt();

  const own =
    step.kind === "balancer"
      ? { balancers: new Map(state.balancers).set(run.name, ledger.memo) }
      : { firewall: ledger.memo };
  const after = step.partiesIn(await wakeNext(run, { ...state, ...own }, [...books.touched]));
  // Its own progress may have moved its orders on, or ended a deferral.
  const wanted = new Map(parties.filter(({ deferred }) => !deferred).map(({ record, want }) => [record.name, want]));
  const moved = after.some(
    (party) => isBehind(party, run.clock.now()) && !equal(party.want, wanted.get(party.record.name)),
  );
  return moved && ledger.memo.pending?.operation === undefined ? run.clock.now() : ledger.againAt();
}

/** Follows the last write, reads the resource, and makes the next write if there is one. False if it got no usable read. */
async function act<T, Live extends Resource>(
  run: Run,
  step: BatchStep<T, Live>,
  ledger: Ledger<T>,
  state: State,
  books: Books<T>,
): Promise<boolean> {
  // A load balancer's cluster pool follows the nodes even while no Service is on it.
  const needed = ledger.parties.length > 0 || step.kind === "balancer" || ledger.memo.pending !== undefined;
  if (!needed || !ledger.isOpen("read") || !(await follow(run, ledger))) return false;
  const found = await reading(ledger, async () => {
    const live = await run.cloud.get<Live>(step.id);
    return ledger.observe(live) ? { live, write: await step.decide(ledger, state, live) } : undefined;
  });
  if (found?.write === undefined) return found !== undefined;
  const { id = step.id, etag } = found.write.id === undefined ? { etag: found.live?.etag } : found.write;
  await books.save();
  await send(run, ledger, id, found.write, etag);
  return true;
}

/** A ledger's way back into the table. */
class Books<T> {
  readonly touched = new Set<string>();
  readonly #run: Run;
  readonly #step: Pick<BatchStep<T, Resource>, "kind" | "change">;
  readonly #ledger: Ledger<T>;
  #stored: WriterState;

  constructor(
    run: Run,
    step: Pick<BatchStep<T, Resource>, "kind" | "change">,
    ledger: Ledger<T>,
    stored: WriterState = {},
  ) {
    this.#run = run;
    this.#step = step;
    this.#ledger = ledger;
    this.#stored = stored;
  }

  async save(): Promise<void> {
    const { changed, memo } = this.#ledger;
    const entries = [...changed].map(([service, entry]) => this.#step.change(service, entry));
    // The memo goes last: a write counts as on record only once every rider is marked.
    await this.#run.commit([
      ...entries,
      ...(equal(memo, this.#stored) ? [] : [putDocument(this.#step.kind, memo, this.#run.name)]),
    ]);
    for (const service of changed.keys()) this.touched.add(service);
    changed.clear();
    this.#stored = { ...memo };
  }

  /** A load balancer that is gone, with nothing pending, leaves no row. */
  async close(): Promise<void> {
    await this.save();
    if (this.#step.kind !== "balancer" || !equal({ ...this.#stored, backends: undefined, repairs: undefined }, {}))
      return;
    const row = await this.#run.get(rowKey("balancer", this.#run.name));
    if (row !== undefined && equal(documentFrom("balancer", row), this.#stored))
      await this.#run.remove(row.key, row.etag);
  }
}
