// The runner with made-up steps, on the real table and queue adapters and Azurite.
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { startAzurite } from "../../sandbox/stack/azurite.ts";
import { createStorage } from "../../sandbox/stack/storage.ts";
import { storageQueue } from "../../shared/adapters/storage.ts";
import { tableStore } from "../../shared/adapters/table.ts";
import { LeaseLost } from "../../shared/runner/lease.ts";
import { handleMessage } from "../../shared/runner/runner.ts";
import { RUNNER_ROWS } from "../../shared/state/rows.ts";
import { parseMessage, task } from "../../shared/state/tasks.ts";

const WEB = task("service", "default/web");
let azurite;
let storage;
let clusters = 0;

beforeAll(async () => {
  azurite = await startAzurite();
  storage = await createStorage(azurite.connectionString);
});
afterAll(() => azurite?.stop());

/** Runners share nothing but storage, so each `handle` is another one. `skip` moves their clocks on. */
async function setUp(steps, timing = {}) {
  await storage.queue.clearMessages();
  const cluster = `cluster-${++clusters}`;
  const store = tableStore(storage.table);
  const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn(), child: () => log };
  let skipped = 0;
  const parts = {
    store,
    queue: storageQueue(storage.queue),
    clock: { now: () => Date.now() + skipped, sleep },
    random: Math.random,
    log,
    timing: { leaseSeconds: 600, backoffBaseSeconds: 100, backoffMaxSeconds: 400, ...timing },
    steps: { sweep: async (run) => run.wake(...(await run.overdue())), ...steps },
  };
  const handle = (message) => handleMessage(parts, { config: { name: cluster } }, { v: 1, cluster, ...message });
  return {
    log,
    now: parts.clock.now,
    skip: (seconds) => void (skipped += seconds * 1000),
    wake: (...tasks) => handle({ tasks }),
    remind: (...tasks) => handle({ tasks, ifDue: true }),
    get: (key) => store.get(cluster, key),
    taskRows: async () => (await store.list(cluster, RUNNER_ROWS)).map(({ fields }) => fields.value),
    /** Handles the messages that are visible now. */
    deliver: async () => {
      const { receivedMessageItems } = await storage.queue.receiveMessages({ numberOfMessages: 32 });
      for (const { messageText, messageId, popReceipt } of receivedMessageItems) {
        await handle(parseMessage(JSON.parse(Buffer.from(messageText, "base64").toString())));
        await storage.queue.deleteMessage(messageId, popReceipt);
      }
    },
  };
}

/** A step whose first run stops until it is let go. */
function pausing(body = async () => {}) {
  const [entered, released] = [Promise.withResolvers(), Promise.withResolvers()];
  const step = vi.fn(async (run) => {
    const nth = step.mock.calls.length;
    entered.resolve();
    if (nth === 1) await released.promise;
    await body(run, nth);
  });
  return { step, entered: entered.promise, release: released.resolve };
}

const queued = async () => (await storage.queue.getProperties()).approximateMessagesCount;
const put = (value) => ({ op: "put", key: "result", fields: { value } });

test("runners that compete for a key take turns, and the last wake is always answered", async () => {
  let [running, most, version, seen] = [0, 0, 0, 0];
  const service = async (run) => {
    most = Math.max(most, ++running);
    seen = version;
    await run.commit([put(((await run.get("result"))?.fields.value ?? 0) + 1)]);
    running--;
  };
  const step = vi.fn(service);
  const { wake, get, taskRows, log } = await setUp({ service: step });

  const runner = async () => {
    for (let i = 0; i < 8; i++) {
      version++;
      await wake(WEB);
    }
  };
  await Promise.all(Array.from({ length: 5 }, runner));
  await expect.poll(async () => (await wake(task("sweep")), taskRows())).toEqual([]);

  expect({ most, seen }).toEqual({ most: 1, seen: 40 });
  expect((await get("result")).fields.value).toBe(step.mock.calls.length);
  expect(log.error).not.toHaveBeenCalled();
});

test("many wakes during a run cause exactly one more, and hold up no other key", async () => {
  const { step, entered, release } = pausing((run, nth) => run.commit([put(nth)]));
  const balancer = vi.fn();
  const { wake, get, taskRows } = await setUp({ service: step, balancer });
  const first = wake(WEB);
  await entered;

  await Promise.all(Array.from({ length: 20 }, () => wake(WEB)));
  await wake(task("balancer", "lb1"));
  expect(step).toHaveBeenCalledTimes(1);
  expect(balancer).toHaveBeenCalledTimes(1);
  release();
  await first;

  expect(step).toHaveBeenCalledTimes(2);
  expect((await get("result")).fields.value).toBe(2);
  expect(await taskRows()).toEqual([]);
});

test("a step that asks to run again later is brought back by a delayed message", async () => {
  const times = [];
  const service = async ({ clock }) => (times.push(clock.now()) === 1 ? clock.now() + 2500 : undefined);
  const { wake, deliver, taskRows } = await setUp({ service });

  await wake(WEB);
  await expect.poll(async () => (await deliver(), times)).toHaveLength(2);

  // A reminder may be up to a second early, since hosts' clocks differ.
  expect(times[1] - times[0]).toBeGreaterThanOrEqual(1500);
  expect(await taskRows()).toEqual([]);
});

test("an early or repeated reminder runs nothing, and the sweep makes up for a lost one", async () => {
  const service = vi.fn().mockImplementationOnce(async ({ clock }) => clock.now() + 300_000);
  const { wake, remind, skip } = await setUp({ service });
  await wake(WEB);
  expect(await queued()).toBe(1);
  await storage.queue.clearMessages();

  await remind(WEB);
  await wake(task("sweep"));
  expect(service).toHaveBeenCalledTimes(1);

  skip(300);
  await wake(task("sweep"));
  await remind(WEB);
  expect(service).toHaveBeenCalledTimes(2);
});

test("a reminder that comes due while its task is running causes one more run", async () => {
  const [entered, released] = [Promise.withResolvers(), Promise.withResolvers()];
  const service = vi
    .fn()
    .mockImplementationOnce(async ({ clock }) => clock.now() + 300_000)
    .mockImplementationOnce(async () => (entered.resolve(), released.promise));
  const { wake, remind, skip, deliver } = await setUp({ service });
  await wake(WEB);
  const running = wake(WEB);
  await entered.promise;

  skip(300);
  await remind(WEB);
  released.resolve();
  await running;
  await deliver();
  expect(service).toHaveBeenCalledTimes(3);
});

test("an expired lease is taken over, and the stale worker can no longer commit", async () => {
  const outcomes = [];
  const { step, entered, release } = pausing(async (run, nth) => {
    if (nth <= 2)
      outcomes.push(
        await run.commit([put(nth)]).then(
          () => "committed",
          (error) => error,
        ),
      );
  });
  const { wake, get, skip, taskRows } = await setUp({ service: step });
  const stale = wake(WEB);
  await entered;

  await wake(task("sweep"));
  expect(step).toHaveBeenCalledTimes(1);
  skip(601);
  await wake(task("sweep"));
  release();
  await stale;

  expect(outcomes).toEqual(["committed", expect.any(LeaseLost)]);
  expect((await get("result")).fields.value).toBe(2);
  expect(await taskRows()).toEqual([]);
});

test("a step that throws backs off up to the ceiling, still wakes others, and never fails its message", async () => {
  const placement = vi.fn();
  const service = vi.fn(async (run) => {
    run.wake(task("placement"));
    throw new Error("the cluster is down");
  });
  const { wake, remind, skip, taskRows, log, now } = await setUp({ service, placement });

  await wake(WEB);
  for (const [i, least] of [100, 200, 360, 360, 360, 360].entries()) {
    const [{ error, attempts, retryInMs }, message] = log.error.mock.lastCall;
    expect({ error, attempts, message }).toEqual({
      error: "the cluster is down",
      attempts: i + 1,
      message: "step failed",
    });
    expect(retryInMs).toBeGreaterThanOrEqual(least * 1000);
    expect(retryInMs).toBeLessThanOrEqual(400_000);
    await remind(WEB);
    expect(service).toHaveBeenCalledTimes(i + 1);
    skip(((await taskRows())[0].dueAt - now()) / 1000);
    await remind(WEB);
  }
  expect(placement).toHaveBeenCalledTimes(7);

  service.mockResolvedValue(undefined);
  await wake(WEB);
  expect(await taskRows()).toEqual([]);
});
