// A task's row: who is running it, and when it is next due. A task that is idle has no row.
import { type Clock, Conflict, MAX_CHANGES, type Store } from "../ports.ts";
import { type Change, type Row, rowKey, RUNNER_MARK, RUNNER_ROWS, splitRowKey } from "../state/rows.ts";
import { isTask, type Task } from "../state/tasks.ts";
import { chunks } from "../util/lists.ts";

export interface Slot {
  owner?: string | undefined;
  leaseUntil?: number | undefined;
  dueAt?: number | undefined;
  /** The due time for which a reminder is already on its way. */
  remindAt?: number | undefined;
  /** Runs in a row that threw. */
  errors?: number | undefined;
}

export interface LeaseStore {
  store: Store;
  clock: Clock;
  partition: string;
  leaseMs: number;
}

export class LeaseLost extends Error {}

/** Hosts' clocks differ a little, and a reminder that is slightly early must still count. */
const SKEW_MS = 1000;

function keyOf({ step, name }: Task): string {
  return rowKey(RUNNER_MARK + step, name);
}

function slotOf(row: Row | undefined): Slot {
  return (row?.fields.value as Slot | undefined) ?? {};
}

function isDue({ dueAt, leaseUntil }: Slot, now: number): boolean {
  return leaseUntil === undefined ? (dueAt ?? Infinity) <= now : leaseUntil <= now;
}

export async function overdueTasks({ store, clock, partition }: LeaseStore): Promise<Task[]> {
  const rows = (await store.list(partition, RUNNER_ROWS)).filter((row) => isDue(slotOf(row), clock.now()));
  const keys = rows.map(({ key }) => splitRowKey(key.slice(RUNNER_MARK.length)));
  return keys.map(({ kind, name }) => ({ step: kind, name })).filter((key): key is Task => isTask(key));
}

/** `checkAt` is when to look again, in case the worker that holds the lease has died. */
export type Acquired = { lease: Lease } | { lease?: undefined; checkAt?: number | undefined };

/** Takes the lease, or else leaves word with its holder to run once more. */
export async function acquire(desk: LeaseStore, task: Task, owner: string, ifDue: boolean): Promise<Acquired> {
  const { store, clock, partition, leaseMs } = desk;
  const key = keyOf(task);
  // A Service's task is nearly always idle, so inserting blind saves a read.
  for (let blind = !ifDue && task.step === "service"; ; blind = false) {
    const row = blind ? undefined : await store.get(partition, key);
    const slot = slotOf(row);
    const now = clock.now();
    const held = (slot.leaseUntil ?? 0) > now;
    // A holder that ends just now may count on this very reminder, so it must not go unnoticed.
    const counts = !ifDue || (held ? (slot.remindAt ?? Infinity) <= now + SKEW_MS : isDue(slot, now + SKEW_MS));
    if (!counts || (held && slot.dueAt !== undefined)) return {};

    const next: Slot = held
      ? { ...slot, dueAt: now }
      : { owner, leaseUntil: now + leaseMs, errors: slot.errors, remindAt: ifDue ? undefined : slot.remindAt };
    try {
      const [etag = ""] = await store.write(partition, [
        { op: row ? "replace" : "insert", key, etag: row?.etag, fields: { value: next } },
      ]);
      return held ? { checkAt: slot.leaseUntil } : { lease: new Lease(desk, key, next, etag) };
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
    }
  }
}

export class Lease {
  readonly #desk: LeaseStore;
  readonly #key: string;
  #slot: Slot;
  #etag: string;

  constructor(desk: LeaseStore, key: string, slot: Slot, etag: string) {
    this.#desk = desk;
    this.#key = key;
    this.#slot = slot;
    this.#etag = etag;
  }

  get errors(): number {
    return this.#slot.errors ?? 0;
  }

  /** Each transaction also renews the lease, so none can succeed once another worker has it. */
  async commit(changes: readonly Change[]): Promise<string[]> {
    const { store, clock, partition, leaseMs } = this.#desk;
    const etags: string[] = [];
    for (const batch of transactions(changes)) {
      await this.#guarded(async () => {
        const slot = { ...this.#slot, leaseUntil: clock.now() + leaseMs };
        const [etag = "", ...rest] = await store.write(partition, [this.#replace(slot), ...batch]);
        [this.#slot, this.#etag] = [slot, etag];
        etags.push(...rest);
      });
    }
    return etags;
  }

  /** Returns when the task is next due, if a reminder has to be sent for that. */
  async release(againAt: number | undefined, errors: number): Promise<number | undefined> {
    const { store, clock, partition } = this.#desk;
    return this.#guarded(async () => {
      const { dueAt: woken, remindAt } = this.#slot;
      const dueAt = woken ?? againAt;
      if (dueAt === undefined) {
        await store.remove(partition, this.#key, this.#etag);
        return undefined;
      }
      const pending = remindAt !== undefined && remindAt > clock.now() ? remindAt : undefined;
      await store.write(partition, [
        this.#replace({ dueAt, remindAt: woken === undefined ? dueAt : pending, errors: errors || undefined }),
      ]);
      return dueAt === pending ? undefined : dueAt;
    });
  }

  #replace(slot: Slot): Change {
    return { op: "replace", key: this.#key, etag: this.#etag, fields: { value: slot } };
  }

  /** A wake changes the row's ETag without taking the lease, so a conflict may only need another try. */
  async #guarded<T>(write: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await write();
      } catch (error) {
        if (!(error instanceof Conflict)) throw error;
        const row = await this.#desk.store.get(this.#desk.partition, this.#key);
        if (row === undefined || slotOf(row).owner !== this.#slot.owner)
          throw new LeaseLost("another worker has taken the lease");
        if (row.etag === this.#etag) throw error;
        [this.#slot, this.#etag] = [slotOf(row), row.etag];
      }
    }
  }
}

/** A transaction holds 100 rows and 4 MiB, and the lease takes one of the rows. */
function transactions(changes: readonly Change[]): Change[][] {
  const split = (batch: Change[]): Change[][] =>
    batch.length > 1 && JSON.stringify(batch).length > 1_500_000
      ? chunks(batch, Math.ceil(batch.length / 2)).flatMap(split)
      : [batch];
  return chunks(changes, MAX_CHANGES - 1).flatMap(split);
}
