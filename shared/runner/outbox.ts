// Gathers the tasks of events that arrive together, so that a burst costs a few messages and not one each.
import type { Clock, Queue } from "../ports.ts";
import { describeTask, MAX_TASKS_PER_MESSAGE, type Task } from "../state/tasks.ts";
import { chunks } from "../util/data.ts";

export async function sendTasks(
  queue: Queue,
  cluster: string,
  tasks: readonly Task[],
  delaySeconds = 0,
): Promise<void> {
  await Promise.all(
    chunks(tasks, MAX_TASKS_PER_MESSAGE).map((batch) => queue.send({ v: 1, cluster, tasks: batch }, delaySeconds)),
  );
}

const GATHER_MS = 10;

/** The function that it returns resolves once the tasks are on the queue. */
export function outbox(queue: Queue, clock: Clock, cluster: string): (tasks: readonly Task[]) => Promise<void> {
  let open: { tasks: Map<string, Task>; sent: Promise<void> } | undefined;

  async function sendSoon(tasks: Map<string, Task>): Promise<void> {
    await clock.sleep(GATHER_MS);
    open = undefined;
    await sendTasks(queue, cluster, [...tasks.values()]);
  }

  return async (tasks) => {
    if (tasks.length === 0) return;
    const gathered = open?.tasks ?? new Map<string, Task>();
    for (const task of tasks) gathered.set(describeTask(task), task);
    open ??= { tasks: gathered, sent: sendSoon(gathered) };
    await open.sent;
  };
}
