// Gives every step what a controller's work queue would, durably: one run at a time per key, and no lost wake.
import type { Timing } from "../config/schema.ts";
import {
  type Clock,
  type ClusterClients,
  Conflict,
  type Log,
  type Queue,
  type Run,
  type Step,
  type Store,
} from "../ports.ts";
import { Halted } from "../state/identity.ts";
import { describeTask, type Message, type StepName, type Task } from "../state/tasks.ts";
import { messageOf } from "../util/text.ts";
import { delayAfter } from "./backoff.ts";
import { Bulkhead } from "./bulkhead.ts";
import { acquire, type Lease, LeaseLost, type LeaseStore, overdueTasks } from "./lease.ts";
import { sendTasks } from "./outbox.ts";

export interface RunnerParts {
  store: Store;
  queue: Queue;
  clock: Clock;
  random: () => number;
  log: Log;
  timing: Timing;
  steps: Readonly<Record<StepName, Step>>;
}

/** An invocation runs follow-ups itself for this long, which saves a queue hop each. After that it sends messages. */
const INLINE_MS = 20_000;
/** A wait up to this long is slept through. A longer one becomes a delayed message. */
const MAX_SLEEP_MS = 1200;
/** A larger wake goes to the queue, where other hosts can share it. */
const INLINE_TASKS = 64;
const TURNED_AWAY_SECONDS = 5;

/** What one host's invocations for one cluster have in common. */
export class HostState {
  readonly bulkhead: Bulkhead;
  /** The tasks that this host is running. Waking one of them takes a flag, and no request to storage. */
  readonly running = new Map<string, { until: number; woken: boolean }>();

  constructor(clock: Clock) {
    this.bulkhead = new Bulkhead(clock);
  }
}

/** Handles one message. It never rejects: whatever is left undone, the next sweep finds. */
export async function handleMessage(
  parts: RunnerParts,
  clients: ClusterClients,
  message: Message,
  host = new HostState(parts.clock),
): Promise<void> {
  const handler = new MessageHandler(parts, clients, host);
  handler.start(message.tasks, message.ifDue === true);
  await handler.finish();
}

class MessageHandler {
  readonly #parts: RunnerParts;
  readonly #clients: ClusterClients;
  readonly #host: HostState;
  readonly #leases: LeaseStore;
  readonly #inlineUntil: number;
  readonly #followUps: Promise<void>[] = [];

  constructor(parts: RunnerParts, clients: ClusterClients, host: HostState) {
    this.#parts = parts;
    this.#clients = clients;
    this.#host = host;
    this.#leases = { ...parts, partition: clients.config.name, leaseMs: parts.timing.leaseSeconds * 1000 };
    this.#inlineUntil = parts.clock.now() + INLINE_MS;
  }

  start(tasks: readonly Task[], ifDue: boolean): void {
    const [first] = tasks;
    if (first === undefined) return;
    const turnedAway: Task[] = [];
    const started = tasks.map((task) =>
      this.#track(task, async () => {
        // Tasks for Services and sets can be many. Cluster-wide steps bypass the bulkhead, so as not to wait for them.
        if (!task.name.includes("/")) return this.#attempt(task, ifDue);
        if (!(await this.#host.bulkhead.run(() => this.#attempt(task, ifDue)))) turnedAway.push(task);
      }),
    );
    void this.#track(first, async () => {
      await Promise.all(started);
      await sendTasks(this.#parts.queue, this.#leases.partition, turnedAway, TURNED_AWAY_SECONDS);
    });
  }

  async finish(): Promise<void> {
    // The list grows while it is being awaited.
    for (const followUp of this.#followUps) await followUp;
  }

  async #attempt(task: Task, ifDue: boolean): Promise<void> {
    const { random, clock } = this.#parts;
    const { running } = this.#host;
    const id = describeTask(task);
    const other = running.get(id);
    if (!ifDue && other !== undefined && other.until > clock.now()) {
      other.woken = true;
      return;
    }
    const current = { until: clock.now() + this.#leases.leaseMs, woken: false };
    if (other === undefined) running.set(id, current);
    try {
      const owner = `${clock.now().toString(36)}.${random().toString(36).slice(2)}`;
      const acquired = await acquire(this.#leases, task, owner, ifDue);
      if (acquired.kind === "acquired") {
        // The step has read nothing yet, so this run covers every wake up to now.
        current.woken = false;
        await this.#run(task, acquired.lease);
      } else if (acquired.kind === "held") await this.#sendReminder(task, acquired.leaseUntil);
    } finally {
      if (other === undefined) running.delete(id);
      if (current.woken) this.#wake([task]);
    }
  }

  async #run(task: Task, lease: Lease): Promise<void> {
    const { store, clock, random, timing, steps } = this.#parts;
    const { partition } = this.#leases;
    const log = this.#logFor(task);
    const wakes = new Map<string, Task>();
    const run: Run = {
      ...this.#clients,
      ...task,
      timing,
      clock,
      random,
      log,
      get: (key) => store.get(partition, key),
      list: (range) => store.list(partition, range),
      commit: (changes) => lease.commit(changes),
      remove: (key, etag) => store.remove(partition, key, etag),
      wake: (...tasks) => tasks.forEach((next) => wakes.set(describeTask(next), next)),
      overdue: () => overdueTasks(this.#leases),
    };

    let againAt: number | undefined;
    let errors = 0;
    try {
      againAt = await steps[task.step](run);
    } catch (error) {
      errors = lease.errors + 1;
      againAt = clock.now() + this.#delayAfterError(error, errors, log);
    }
    if (wakes.delete(describeTask(task))) againAt = clock.now();

    try {
      const dueAt = await lease.release(againAt, errors);
      if (dueAt !== undefined) void this.#track(task, () => this.#remind(task, dueAt));
    } catch (error) {
      if (!(error instanceof LeaseLost)) throw error;
      // This worker may have changed something after the new holder read it, so the task must run again.
      wakes.set(describeTask(task), task);
    }
    this.#wake([...wakes.values()]);
  }

  #delayAfterError(error: unknown, errors: number, log: Log): number {
    const raced = (error instanceof Conflict || error instanceof LeaseLost) && errors <= 5;
    const delay = raced ? Math.round(errors * 100 * this.#parts.random()) : delayAfter(errors, this.#parts);
    const isBug = error instanceof TypeError || error instanceof RangeError;
    const stack = isBug ? error.stack : undefined;
    if (raced) log.debug({ error: messageOf(error) }, "lost a race");
    else if (error instanceof Halted) log.error({}, error.message);
    else log.error({ error: messageOf(error), stack, attempts: errors, retryInMs: delay }, "step failed");
    return delay;
  }

  #wake(tasks: readonly Task[]): void {
    const { queue, clock } = this.#parts;
    const room = clock.now() < this.#inlineUntil ? INLINE_TASKS : 0;
    const queued = tasks.slice(room);
    this.start(tasks.slice(0, room), false);
    if (queued[0] !== undefined) void this.#track(queued[0], () => sendTasks(queue, this.#leases.partition, queued));
  }

  async #remind(task: Task, dueAt: number): Promise<void> {
    const { clock } = this.#parts;
    const wait = dueAt - clock.now();
    if (wait > MAX_SLEEP_MS || clock.now() >= this.#inlineUntil) return this.#sendReminder(task, dueAt);
    await clock.sleep(Math.max(wait, 0));
    this.start([task], true);
  }

  async #sendReminder(task: Task, at: number): Promise<void> {
    const { queue, clock } = this.#parts;
    // A message lives for seven days. For a longer wait the sweep is the reminder.
    const seconds = Math.min(Math.max(0, Math.ceil((at - clock.now()) / 1000)), 86_400);
    await queue.send({ v: 1, cluster: this.#leases.partition, tasks: [task], ifDue: true }, seconds);
  }

  #track(task: Task, work: () => Promise<void>): Promise<void> {
    const warn = (error: unknown): void =>
      this.#logFor(task).warn({ error: messageOf(error) }, "storage failed; the next sweep picks this up");
    const done = work().catch(warn);
    this.#followUps.push(done);
    return done;
  }

  #logFor({ step, name }: Task): Log {
    return this.#parts.log.child({ cluster: this.#leases.partition, step, key: name || undefined });
  }
}
