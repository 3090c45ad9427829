import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { tableStore } from "../../shared/adapters/table.ts";
import { listParked } from "../../shared/runner/parked.ts";
import { THROTTLE_PARTITION } from "../../shared/runner/throttle.ts";
import { task } from "../../shared/state/tasks.ts";
import {
  addressesOf,
  annotate,
  eventsOf,
  example,
  INTERNAL,
  readinessOf,
  reasonIs,
  remove,
  serve,
  served,
  service,
} from "../support/services.ts";
import { AZURE, eventually, sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, arm, azure, armWrites } = stack;
const [REFUSED] = example("backoff/1-refused.yaml");
const [FIXED] = example("backoff/2-fixed.yaml");
const DEFAULT_TIMING = { resyncSeconds: 60, leaseSeconds: 30, backoffBaseSeconds: 2 };
/** No retry comes by itself within a test. */
const AT_THE_CEILING = { leaseSeconds: 30, backoffBaseSeconds: 3600, backoffMaxSeconds: 3600 };

const refusals = () => armWrites().filter(({ status }) => status === 400);
const pinned = (name, address) => service(name, { annotations: { ...INTERNAL, "azure-load-balancer-ipv4": address } });

async function backoffOf(name) {
  return (await stack.state()).services.get(`default/${name}`)?.balancers["kubernetes-internal"]?.backoff;
}

test("with a new id in every error, gaps grow to the ceiling, survive a killed host, and status is written once (F22)", async () => {
  await stack.reset({ config: { timing: { resyncSeconds: 1, driftSeconds: 2, backoffMaxSeconds: 4 } } });
  const message = () => `Request ${randomUUID()} failed at ${new Date().toISOString()}.`;
  arm.inject({ when: ({ kind }) => kind === "write", refuse: { status: 400, code: "SubnetIsFull", message } });
  const web = await kube.create(service("web", { annotations: INTERNAL }));
  const failing = await reasonIs(kube, web, "AzureRejected", "SubnetIsFull");

  const afterThird = await eventually(async () => {
    const backoff = await backoffOf("web");
    expect(backoff.attempts).toBeGreaterThanOrEqual(3);
    return backoff;
  });
  await stack.killHosts();
  await eventually(async () => {
    // A duplicate or replayed event has the same effect as this.
    await stack.wake(task("service", "default/web"), task("balancer", "kubernetes-internal"));
    await sleep(200);
    expect((await backoffOf("web")).attempts).toBeGreaterThanOrEqual(5);
  });

  const times = armWrites().map(({ at }) => at);
  // Jitter takes up to a tenth off the ceiling.
  for (const [i, least] of [1000, 2000, 3600, 3600].entries())
    expect(times[i + 1] - times[i]).toBeGreaterThanOrEqual(least);
  expect(times[afterThird.attempts]).toBeGreaterThanOrEqual(afterThird.notBefore);
  expect((await backoffOf("web")).attempts).toBeGreaterThanOrEqual(times.length - 1);
  // One write adds the finalizer, and one the condition.
  expect(stack.auditLog().filter(({ resource, code }) => resource === "services" && code === 200)).toHaveLength(2);
  expect(await kube.get(web)).toEqual(failing);
  const [event, ...others] = await eventsOf(kube, web);
  expect(event).toMatchObject({
    type: "Warning",
    reason: "SyncLoadBalancerFailed",
    message: readinessOf(failing).message,
  });
  expect(event.count).toBeGreaterThan(1);
  expect(others).toEqual([]);
});

describe("in 30 seconds of default timing, while another tool rewrites annotations five times a second", () => {
  const timeout = { "azure-load-balancer-tcp-idle-timeout": "3" };
  const invalid = service("invalid", { annotations: timeout });
  let working;
  let before;
  let writes;

  beforeAll(async () => {
    await stack.reset({ config: { timing: DEFAULT_TIMING } });
    working = await serve(kube, service("working"));
    before = { view: azure(), writes: armWrites().length };
    await stack.queue.sendMessage(Buffer.from('{"v":1,"cluster":"local","tasks":"all"}').toString("base64"));
    await Promise.all([kube.apply(invalid), kube.apply(REFUSED), annotate(kube, working, timeout)]);

    const end = Date.now() + 30_000;
    for (let tick = 0; Date.now() < end; tick++) {
      const churn = { "example.com/seen": String(tick) };
      await Promise.all([
        sleep(200),
        annotate(kube, REFUSED, churn),
        annotate(kube, tick % 2 ? invalid : working, churn),
      ]);
    }
    writes = armWrites()
      .slice(before.writes)
      .filter(({ at }) => at <= end);
  });

  test("a refused Service costs at most 6 Azure writes", async () => {
    expect(writes.length).toBeGreaterThan(1);
    expect(writes.length).toBeLessThanOrEqual(6);
    await reasonIs(kube, REFUSED, "AzureRejected", "azure-load-balancer-ipv4");
  });

  test("an invalid Service causes no write, and an invalid edit leaves a Service serving", async () => {
    expect(writes.filter(({ name }) => name !== "kubernetes-internal")).toEqual([]);
    expect(azure()).toEqual(before.view);
    expect(addressesOf(await reasonIs(kube, invalid, "InvalidSpec", "tcp-idle-timeout"))).toEqual([]);
    expect(addressesOf(await reasonIs(kube, working, "InvalidSpec", "Still serving"))).toEqual(addressesOf(working));
    expect(await eventsOf(kube, invalid)).toMatchObject([{ reason: "SyncLoadBalancerFailed", count: 1 }]);
  });

  test("a malformed message is parked with its cause, and no other message is", async () => {
    const parked = {
      problem: expect.stringMatching(/^tasks: .*array/),
      body: expect.stringContaining('"tasks":"all"'),
    };
    await expect.poll(() => listParked(tableStore(stack.table))).toMatchObject([parked]);
    expect(stack.logged("parked an unreadable message")).toMatchObject([{ ...parked, level: "error" }]);
  });
});

test("at the ceiling, berth.dev/retry and a fix act without waiting (F26)", async () => {
  await stack.reset({ config: { timing: AT_THE_CEILING } });
  await kube.apply(REFUSED);
  await reasonIs(kube, REFUSED, "AzureRejected");
  await stack.reconcile(task("balancer", "kubernetes-internal"));
  expect(refusals()).toHaveLength(1);

  await annotate(kube, REFUSED, { "berth.dev/retry": "1" });
  await expect.poll(async () => (await backoffOf("basket")).attempts).toBe(2);
  await stack.reconcile(task("balancer", "kubernetes-internal"));
  expect(refusals()).toHaveLength(2);

  expect(addressesOf(await serve(kube, FIXED))).toEqual(["10.224.10.10"]);
});

test("of 40 Services with 2 that Azure rejects, 38 are served, and later batches do not pay for the 2", async () => {
  await stack.reset({ config: { timing: AT_THE_CEILING } });
  const bad = [pinned("bad-a", "10.99.0.1"), pinned("bad-b", "10.99.0.2")];
  const good = Array.from({ length: 38 }, (_, i) => service(`good-${i}`, { annotations: INTERNAL }));

  await Promise.all([...good.slice(0, 10), bad[0], ...good.slice(10), bad[1]].map((manifest) => kube.create(manifest)));
  for (const manifest of good) await served(kube, manifest);
  for (const manifest of bad) await reasonIs(kube, manifest, "AzureRejected", "PrivateIPAddressNotInSubnet");

  expect(azure().loadBalancers[0].frontends).toHaveLength(38);
  const refused = refusals().length;
  await serve(kube, service("later", { annotations: INTERNAL }));
  await remove(kube, good[0], ...bad);
  expect(refusals()).toHaveLength(refused);
});

test("two hosts both wait out a 429, with and without Retry-After (F23)", async () => {
  await stack.reset({ hosts: 2, config: { timing: { resyncSeconds: 3600, backoffBaseSeconds: 2 } } });
  await serve(kube, service("first"));
  const throttle = async () =>
    (await tableStore(stack.table).get(THROTTLE_PARTITION, AZURE.subscriptionId))?.fields.value;

  for (const [round, retryAfter] of [undefined, 3].entries()) {
    await stack.reconcile();
    const start = arm.requests.length;
    arm.inject({ when: () => true, times: 1, refuse: { status: 429, retryAfter } });
    await stack.wake(task("firewall"));
    await eventually(async () => expect((await throttle()).until).toBeGreaterThan(arm.requests[start].at));

    // A message each, so that both hosts get work.
    const wakes = [
      task("drift"),
      task("firewall"),
      task("balancer", "kubernetes"),
      task("balancer", "kubernetes-internal"),
    ];
    const newcomers = [0, 1, 2].map((i) =>
      serve(kube, service(`web-${round}-${i}`, { annotations: i ? {} : INTERNAL })),
    );
    const waking = async () => {
      for (const wake of wakes) await Promise.all([stack.wake(wake), sleep(250)]);
    };
    await Promise.all([...newcomers, waking()]);

    const [refused, next] = arm.requests.slice(start);
    expect(refused.status).toBe(429);
    expect(next.at - refused.at).toBeGreaterThanOrEqual((retryAfter ?? 2) * 1000);
  }
});
