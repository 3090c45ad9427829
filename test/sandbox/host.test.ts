import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { QueueClient } from "@azure/storage-queue";
import { build } from "esbuild";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { parseHostSettings } from "../../sandbox/host/host-json.ts";
import { listenToQueue } from "../../sandbox/host/queue-trigger.ts";
import { TimerLock } from "../../sandbox/host/timer-lock.ts";
import { startAzurite } from "../../sandbox/stack/azurite.ts";

const dir = mkdtempSync(join(tmpdir(), "berth-host-"));
let azurite;
let serial = 0;

beforeAll(async () => {
  const common = { bundle: true, platform: "node", format: "cjs", external: ["@azure/functions-core"] } as const;
  const sources = { app: "test/sandbox/host-app.ts", host: "sandbox/host/main.ts" };
  await build({ ...common, entryPoints: sources, outdir: dir, outExtension: { ".js": ".cjs" } } as any);
  azurite = await startAzurite();
});
afterEach(() => void vi.unstubAllEnvs());
afterAll(async () => {
  await azurite?.stop();
  rmSync(dir, { recursive: true });
});

async function newQueue() {
  const name = `work${serial++}`;
  const client = new QueueClient(azurite.connectionString, name);
  const poison = new QueueClient(azurite.connectionString, `${name}-poison`);
  await client.create();
  const texts = async (queue) =>
    (await queue.exists()) ? (await queue.peekMessages()).peekedMessageItems.map((each) => each.messageText) : [];
  return {
    name,
    client,
    send: (message) => client.sendMessage(encode(message)),
    size: async () => (await client.getProperties()).approximateMessagesCount,
    visible: () => texts(client),
    poisoned: () => texts(poison),
  };
}

const encode = (message) => Buffer.from(JSON.stringify(message)).toString("base64");

/** Invocations that are told to wait for the latch go on once it is opened. */
function newLatch() {
  const waitFor = join(dir, `latch${serial++}`);
  return { waitFor, open: () => writeFileSync(waitFor, "") };
}

function launch({ env = {}, queues = {}, hostJson = {}, flags = [] as string[] } = {}) {
  const root = mkdtempSync(join(dir, "app-"));
  const extensions = { queues: { maxPollingInterval: "00:00:00.100", ...queues } };
  writeFileSync(join(root, "package.json"), JSON.stringify({ main: "../app.cjs" }));
  writeFileSync(join(root, "host.json"), JSON.stringify({ version: "2.0", extensions, ...hostJson }));
  const keys = { BERTH_HOST_FUNCTION_KEY: "function-key", BERTH_HOST_EVENT_GRID_KEY: "grid-key" };
  const args = [join(dir, "host.cjs"), "--root", root, "--port", "0", "--exit-with-stdin", ...flags];
  const child = spawn(process.execPath, args, {
    env: { AzureWebJobsStorage: azurite.connectionString, QUEUE: "absent", ...keys, ...env },
  });
  const lines: string[] = [];
  let stderr = "";
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  child.stderr.on("data", (chunk) => (stderr += chunk));
  const exited = once(child, "close").then(([code]) => ({ code, stderr }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const logs = () => lines.slice(1).map((line) => JSON.parse(line));
  const entries = (name) => logs().filter((entry) => entry.category === `Function.${name}.User`);
  const seen = (name) => entries(name).map((entry) => JSON.parse(entry.message));
  return { child, lines, exited, logs, entries, seen };
}

async function startHost(options?) {
  const host = launch(options);
  await expect.poll(() => host.lines[0]).toMatch(/^listening on http:\/\/127\.0\.0\.1:\d+$/);
  return { ...host, url: host.lines[0].split(" ")[2] };
}

describe("life cycle", () => {
  test.each([
    [{ env: { FAIL_LATER: "not valid:\n  name: is missing" } }, "not valid:\n  name: is missing\n"],
    [{ flags: ["--group", "function:event"] }, "Its groups are: function:work, http\n"],
    [{ queues: { batchSize: 33 } }, "extensions.queues.batchSize"],
    [{ env: { TIMER: "bad", SCHEDULE: "* * * * *" } }, "six fields"],
    [{ env: { TIMER: "WORK", SCHEDULE: "* * * * * *" } }, "registered twice"],
  ])("a host that cannot start says why: %j", async (options, message) => {
    expect(await launch(options).exited).toEqual({ code: 1, stderr: expect.stringContaining(message) });
  });

  test("an app that throws before it registers a function starts with none, and its error is logged line by line", async () => {
    const hostJson = { logging: { logLevel: { default: "Warning" } } };
    const host = await startHost({ env: { FAIL_FIRST: "not valid:\n  name: is missing" }, hostJson });
    expect((await fetch(`${host.url}/api/hello/a?code=function-key`, { method: "POST" })).status).toBe(404);
    await expect.poll(host.logs).toMatchObject([
      { category: "Host.Function.Console", level: "error", message: "Error: not valid:" },
      { category: "Host.Startup", level: "warning", message: "The app has no functions." },
    ]);
  });

  test("a host for one scale group starts only that group's listeners", async () => {
    const queue = await newQueue();
    await queue.send("hello");
    const deliver = async ({ url }) => {
      const init = { method: "POST", headers: { "aeg-event-type": "Notification" }, body: "{}" };
      return (await fetch(`${url}/runtime/webhooks/eventgrid?functionName=event&code=grid-key`, init)).status;
    };
    const http = await startHost({ env: { QUEUE: queue.name }, flags: ["--group", "http"] });
    expect(await deliver(http)).toBe(202);
    const work = await startHost({ env: { QUEUE: queue.name }, flags: ["--group", "function:work"] });
    expect(await deliver(work)).toBe(404);
    await expect.poll(() => work.seen("work")).toEqual([{ message: "hello", dequeueCount: 1 }]);
    expect(http.seen("work")).toEqual([]);
  });

  test("SIGTERM lets a running invocation finish, and the hooks run around it all", async () => {
    const [queue, latch] = [await newQueue(), newLatch()];
    await queue.send(latch);
    const host = await startHost({ env: { QUEUE: queue.name } });
    await expect.poll(() => host.seen("work")).toHaveLength(1);
    host.child.kill("SIGTERM");
    await expect.poll(() => fetch(host.url).then(String, () => "closed")).toBe("closed");
    latch.open();

    expect((await host.exited).code).toBe(0);
    expect(await queue.size()).toBe(0);
    expect(host.logs()).toMatchObject([
      { category: "Host.Function.Console", message: "app started" },
      { function: "work", level: "information", invocationId: expect.stringMatching(/^[\da-f-]{36}$/) },
      { message: "app terminated" },
    ]);
  });

  test("the host ends with its parent's pipe", async () => {
    const host = await startHost();
    host.child.stdin.end();
    expect((await host.exited).code).toBe(0);
  });

  test("functionTimeout ends the worker, and its message is handed back", async () => {
    const queue = await newQueue();
    await queue.send(newLatch());
    const host = await startHost({ env: { QUEUE: queue.name }, hostJson: { functionTimeout: "00:00:00.200" } });
    expect(await host.exited).toEqual({ code: 1, stderr: expect.stringContaining("work exceeded functionTimeout") });
    await expect.poll(queue.visible).toHaveLength(1);
  });
});

describe("queue trigger", () => {
  test("success deletes; failure is retried after visibilityTimeout and then poisoned; so is bad base64", async () => {
    const queue = await newQueue();
    for (const message of [{ text: "é" }, { fail: "forgiven" }, { fail: "always" }]) await queue.send(message);
    await queue.client.sendMessage('{"plain":true}');
    const queues = { maxDequeueCount: 2, visibilityTimeout: "00:00:01" };
    const host = await startHost({ env: { QUEUE: queue.name }, queues });

    await expect.poll(queue.size).toBe(0);
    await expect.poll(() => host.seen("work")).toHaveLength(4);
    expect(host.seen("work")).toEqual([
      { message: { text: "é" }, dequeueCount: 1 },
      { message: { fail: "forgiven" }, dequeueCount: 1 },
      { message: { fail: "always" }, dequeueCount: 1 },
      { message: { fail: "always" }, dequeueCount: 2 },
    ]);
    const [first, second] = host.entries("work").slice(2);
    expect(Date.parse(second.time) - Date.parse(first.time)).toBeGreaterThanOrEqual(1000);
    const poison = new QueueClient(azurite.connectionString, `${queue.name}-poison`);
    const parked = (await poison.peekMessages({ numberOfMessages: 32 })).peekedMessageItems;
    expect(parked.map((each) => each.messageText).sort()).toEqual([encode({ fail: "always" }), '{"plain":true}']);
    expect(host.logs()).toContainEqual(
      expect.objectContaining({
        level: "error",
        invocationId: first.invocationId,
        message: expect.stringMatching("always"),
      }),
    );
  });

  test("a message fetched too often is poisoned unrun", async () => {
    const queue = await newQueue();
    await queue.send("old");
    const [{ messageId, popReceipt }] = (await queue.client.receiveMessages()).receivedMessageItems;
    await queue.client.updateMessage(messageId, popReceipt, undefined, 0);
    const host = await startHost({ env: { QUEUE: queue.name }, queues: { maxDequeueCount: 1 } });
    await expect.poll(queue.poisoned).toEqual([encode("old")]);
    expect(host.seen("work")).toEqual([]);
  });

  test("no more run at once than batchSize and newBatchThreshold together", async () => {
    const [queue, latch] = [await newQueue(), newLatch()];
    for (let count = 0; count < 9; count++) await queue.send(latch);
    const host = await startHost({ env: { QUEUE: queue.name }, queues: { batchSize: 2, newBatchThreshold: 2 } });
    await expect.poll(() => host.seen("work")).toHaveLength(4);
    await delay(400);
    expect(host.seen("work")).toHaveLength(4);
    latch.open();
    await expect.poll(queue.size).toBe(0);
    await expect.poll(() => host.seen("work")).toHaveLength(9);
  });

  test("a killed host leaves its message hidden", async () => {
    const queue = await newQueue();
    await queue.send(newLatch());
    const host = await startHost({ env: { QUEUE: queue.name } });
    await expect.poll(() => host.seen("work")).toHaveLength(1);
    host.child.kill("SIGKILL");
    await host.exited;
    expect([await queue.size(), await queue.visible()]).toEqual([1, []]);
  });

  test("a long invocation keeps its message hidden, and can still delete it", async () => {
    const queue = await newQueue();
    await queue.send("slow");
    vi.stubEnv("AzureWebJobsStorage", azurite.connectionString);
    const invoke = vi.fn(() => delay(4500, { ok: true as const }));
    const fn = {
      name: "slow",
      trigger: { type: "queueTrigger", direction: "in", queueName: queue.name },
      invoke,
      log() {},
    };
    const defaults = parseHostSettings({ version: "2.0" }, 1).queues;
    const listener = listenToQueue(fn, { ...defaults, maxPollingIntervalMs: 100, invisibilityMs: 4000 });
    onTestFinished(() => listener.stop());
    await expect.poll(queue.size).toBe(0);
    expect(invoke).toHaveBeenCalledOnce();
  });
});

describe("Event Grid webhook", () => {
  const call = (host, { query = "functionName=event&code=grid-key", type = "Notification", ...init }: any) =>
    fetch(`${host.url}/runtime/webhooks/eventgrid?${query}`, {
      method: "POST",
      headers: type ? { "aeg-event-type": type } : {},
      ...init,
    });

  test("both handshakes are answered, and bad requests reach no function", async () => {
    const host = await startHost();
    const options = await call(host, { method: "OPTIONS" });
    expect(options.headers.get("webhook-allowed-origin")).toBe("eventgrid.azure.net");
    const validation = await call(host, { type: "SubscriptionValidation", body: '[{"data":{"validationCode":"c"}}]' });
    expect(await validation.json()).toEqual({ validationResponse: "c" });

    const refusals = [
      [401, { query: "functionName=event", body: "{}" }],
      [401, { query: "functionName=event&code=function-key", body: "{}" }],
      [404, { query: "functionName=work&code=grid-key", body: "{}" }],
      [400, { type: "", body: "{}" }],
      [400, { body: "{" }],
      [400, { body: "[1]" }],
      [413, { body: JSON.stringify({ data: "x".repeat(1 << 20) }) }],
    ] as const;
    for (const [status, request] of refusals) expect((await call(host, request)).status).toBe(status);
    expect(host.seen("event")).toEqual([]);
  });

  test("events of either schema run side by side, and one failure returns the batch", async () => {
    const [host, latch] = [await startHost(), newLatch()];
    const data = { waitFor: latch.waitFor };
    const events = [
      { specversion: "1.0", type: "a", data },
      { eventType: "b", dataVersion: "1", data },
    ];
    const delivery = call(host, { body: JSON.stringify(events) });
    await expect.poll(() => host.seen("event")).toEqual(events);
    latch.open();
    expect((await delivery).status).toBe(202);
    expect((await call(host, { body: '{"id":"alone"}' })).status).toBe(202);
    expect((await call(host, { body: '[{},{"data":{"fail":"no"}}]' })).status).toBe(500);
  });
});

test("an HTTP function needs its key, and gets the route, query and body", async () => {
  const host = await startHost();
  const post = (path, init = {}) => fetch(host.url + path, { method: "POST", ...init });
  const response = await post("/api/hello/a%20b?q=1&code=function-key", { body: "text" });
  expect([response.status, await response.json()]).toEqual([201, { name: "a b", query: "1", body: "text" }]);
  const headers = { "x-functions-key": "function-key" };
  expect((await post("/api/hello/a", { headers })).status).toBe(201);
  expect((await post("/api/hello/a", { headers, body: "fail" })).status).toBe(500);
  expect((await post("/api/hello/a", { headers, method: "GET" })).status).toBe(404);
  expect((await post("/api/hello/a/b", { headers })).status).toBe(404);
  expect((await post("/api/hello/a?code=grid-key")).status).toBe(401);
});

describe("timer trigger", () => {
  const YEARLY = "0 0 0 1 1 *";

  test("one host of two runs each occurrence, and the other takes over after SIGKILL", async () => {
    const env = { TIMER: "tick", SCHEDULE: "*/1 * * * * *" };
    const first = await startHost({ env });
    await expect.poll(() => first.seen("tick")).not.toEqual([]);
    const second = await startHost({ env });
    const before = first.seen("tick").length;
    await expect.poll(() => first.seen("tick").length).toBeGreaterThanOrEqual(before + 2);
    expect(second.seen("tick")).toEqual([]);

    first.child.kill("SIGKILL");
    await expect.poll(() => second.seen("tick")).not.toEqual([]);
  });

  test("runOnStartup does not wait for the schedule", async () => {
    const host = await startHost({ env: { TIMER: "eager", SCHEDULE: YEARLY, RUN_ON_STARTUP: "1" } });
    await expect.poll(() => host.seen("eager")).toEqual([{ pastDue: false }]);
  });

  test("an occurrence missed while no host ran is made up for", async () => {
    const lock = new TimerLock(azurite.connectionString, "missed");
    await lock.hold(new Date(0));
    await lock.release();
    const host = await startHost({ env: { TIMER: "missed", SCHEDULE: YEARLY } });
    await expect.poll(() => host.seen("missed")).toEqual([{ pastDue: true }]);
  });
});
