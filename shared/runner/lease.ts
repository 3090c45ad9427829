// A task's row: who is running it, and when it is next due. A task that is idle has no row.
import { type Clock, Conflict, MAX_CHANGES, retryOnConflict, type Store } from "../ports.ts";
import { decodeValue, encodeValue, NUMBER, storedObject, TEXT } from "../state/codec/fields.ts";
import { type Change, replaceValue, type Row, rowKey, RUNNER_MARK, RUNNER_ROWS, splitRowKey } from "../state/rows.ts";
import { isTask, type Task } from "../state/tasks.ts";
import { chunks } from "../util/data.ts";

interface TaskState {
  owner?: string | undefined;
  leaseUntil?: number | undefined;
  dueAt?: number | undefined;
  /** The due time for which a reminder (a delayed `ifDue` message) has been sent, so that it is not sent twice. */
  remindAt?: number | undefined;
  /** Runs in a row that threw. */
  errors?: number | undefined;
}

const STORED_TASK = storedObject<TaskState>({
  owner: TEXT.optional(),
  leaseUntil: NUMBER.optional(),
  dueAt: NUMBER.optional(),
  remindAt: NUMBER.optional(),
  errors: NUMBER.optional(),
});

export interface LeaseStore {
  store: Store;
  clock: Clock;
  partition: string;
  leaseMs: number;
}

export class LeaseLost extends Error {}

/** Hosts' clocks differ a little, and a reminder that is slightly early must still count. */
const SKEW_MS = 1000;

function taskKey({ step, name }: Task): string {
  return rowKey(RUNNER_MARK + step, name);
}

function taskStateFrom(row: Row | undefined): TaskState {
  return row === undefined ? {} : decodeValue(STORED_TASK, row.fields.value, `Row ${row.key}`);
}

function isDue({ dueAt, leaseUntil }: TaskState, now: number): boolean {
  return leaseUntil === undefined ? (dueAt ?? Infinity) <= now : leaseUntil <= now;
}

export async function overdueTasks({ store, clock, partition }: LeaseStore): Promise<Task[]> {
  const rows = (await store.list(partition, RUNNER_ROWS)).filter((row) => isDue(taskStateFrom(row), clock.now()));
  const keys = rows.map(({ key }) => splitRowKey(key.slice(RUNNER_MARK.length)));
  return keys.map(({ kind, name }) => ({ step: kind, name })).filter((key): key is Task => isTask(key));
}

type Acquired =
  | { kind: "acquired"; lease: Lease }
  /** The holder will run the task once more. Check at `leaseUntil`, in case it has died. */
  | { kind: "held"; leaseUntil: number }
  /** The task is not due, or its holder has been told already. */
  | { kind: "skipped" };

/** Takes the lease. If another worker holds it, sets `dueAt` instead, which makes that worker run the task again. */
export async function acquire(leases: LeaseStore, task: Task, owner: string, ifDue: boolean): Promise<Acquired> {
  const { store, clock, partition, leaseMs } = leases;
  const key = taskKey(task);
  return retryOnConflict<Acquired>(async (tries) => {
    // A Service's task nearly always has no row, so trying the insert first saves a read.
    const blind = tries === 1 && !ifDue && task.step === "service";
    const row = blind ? undefined : await store.get(partition, key);
    const state = taskStateFrom(row);
    const now = clock.now();
    const { leaseUntil = 0, remindAt = Infinity } = state;
    const held = leaseUntil > now;
    // The holder sends no second reminder for `remindAt`, so one that arrives during its run must count as a wake.
    const due = held ? remindAt <= now + SKEW_MS : isDue(state, now + SKEW_MS);
    const alreadyWoken = held && state.dueAt !== undefined;
    if ((ifDue && !due) || alreadyWoken) return { kind: "skipped" };

    const next: TaskState = held
      ? { ...state, dueAt: now }
      : { owner, leaseUntil: now + leaseMs, errors: state.errors, remindAt: ifDue ? undefined : state.remindAt };
    const [etag = ""] = await store.write(partition, [replaceValue(key, row, encodeValue(STORED_TASK, next))]);
    return held ? { kind: "held", leaseUntil } : { kind: "acquired", lease: new Lease(leases, key, next, etag) };
  });
}

export class Lease {
  readonly #leases: LeaseStore;
  readonly #key: string;
  #state: TaskState;
  #etag: string;

  constructor(leases: LeaseStore, key: string, state: TaskState, etag: string) {
    this.#leases = leases;
    this.#key = key;
    this.#state = state;
    this.#etag = etag;
  }

  get errors(): number {
    return this.#state.errors ?? 0;
  }

  /** Each transaction also renews the lease, so none can succeed once another worker has it. */
  async commit(changes: readonly Change[]): Promise<string[]> {
    const { store, clock, partition, leaseMs } = this.#leases;
    const etags: string[] = [];
    for (const batch of transactions(changes)) {
      await this.#whileHeld(async () => {
        const state = { ...this.#state, leaseUntil: clock.now() + leaseMs };
        const [etag = "", ...rest] = await store.write(partition, [this.#replace(state), ...batch]);
        [this.#state, this.#etag] = [state, etag];
        etags.push(...rest);
      });
    }
    return etags;
  }

  /** Returns when the task is next due, if a reminder has to be sent for that. */
  async release(againAt: number | undefined, errors: number): Promise<number | undefined> {
    const { store, clock, partition } = this.#leases;
    return this.#whileHeld(async () => {
      const { dueAt: woken, remindAt } = this.#state;
      const dueAt = woken ?? againAt;
      if (dueAt === undefined) {
        await store.remove(partition, this.#key, this.#etag);
        return undefined;
      }
      const pending = remindAt !== undefined && remindAt > clock.now() ? remindAt : undefined;
      const next = { dueAt, remindAt: woken === undefined ? dueAt : pending, errors: errors || undefined };
      await store.write(partition, [this.#replace(next)]);
      return dueAt === pending ? undefined : dueAt;
    });
  }

  #replace(state: TaskState): Change {
    return replaceValue(this.#key, { etag: this.#etag }, encodeValue(STORED_TASK, state));
  }

  /** A wake changes the row's ETag without taking the lease, so a conflict may only need another try. */
  async #whileHeld<T>(write: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await write();
      } catch (error) {
        if (!(error instanceof Conflict)) throw error;
        const row = await this.#leases.store.get(this.#leases.partition, this.#key);
        if (row === undefined || taskStateFrom(row).owner !== this.#state.owner)
          throw new LeaseLost("another worker has taken the lease");
        if (row.etag === this.#etag) throw error;
        [this.#state, this.#etag] = [taskStateFrom(row), row.etag];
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
