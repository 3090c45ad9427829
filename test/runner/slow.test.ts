// Slow reads, dead and frozen workers, and hosts whose clocks differ, on the virtual clock.
import { describe, expect, test, vi } from "vitest";
import { VirtualClock } from "../../sandbox/memory/clock.ts";
import { MemoryStore } from "../../shared/adapters/memory-store.ts";
import { STEPS } from "../../shared/controller/steps.ts";
import { handleMessage, HostState } from "../../shared/runner/runner.ts";
import { parseMessage, task } from "../../shared/state/tasks.ts";
import { freezeBefore } from "../support/frozen.ts";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const NODES = task("nodes");
const TAKEN_OVER = "took over an expired lease";

function slowDown(world, matches, seconds) {
  world.intercept = (call, phase) => (phase === "before" && matches(call) ? { stall: seconds * 1000 } : undefined);
}
const listsNodes = ({ method }) => method === "listNodes";
const join = (world, i) => world.put(world.node({ name: `new-${i}`, pool: "user", ips: [`10.224.201.${i}`] }));
const hasJoined = (world, i) => JSON.stringify(world.balancer("kubernetes")).includes(`"10.224.201.${i}"`);
const logged = (world, message) => world.logs.filter((line) => line.message === message);

describe("a slow worker keeps its lease", () => {
  test.each([1, 3])("adoption finishes with ARM reads of 22 s, on %i hosts, and then goes quiet", async (hosts) => {
    const world = new TestWorld({}, { hosts });
    await world.apply(service("web"));
    const address = world.address("web");
    world.stop();
    world.loseTable();
    slowDown(world, ({ port, isWrite }) => port === "arm" && !isWrite, 22);
    world.start();
    world.put(service("api"));

    // The host would kill a longer run.
    await world.until(() => world.state().registration?.identity, 280);
    await world.until(() => world.place("api"));
    await world.runFor(120);
    expect(await world.writesOf(() => world.runFor(900))).toEqual([]);
    expect(world.address("web")).toBe(address);
    expect(logged(world, TAKEN_OVER)).toEqual([]);
  });

  test("a node joins with a node list of 65 s, and the slow run is logged", async () => {
    const world = new TestWorld();
    await world.apply(service("web"));
    slowDown(world, listsNodes, 65);
    join(world, 1);
    await world.runFor(75);
    expect(hasJoined(world, 1)).toBe(true);
    expect(logged(world, "step is slow")[0]).toMatchObject({ level: "warn", fields: { step: "nodes" } });
    expect(logged(world, "slow step ended")[0].fields.seconds).toBe(65);
  });

  test("pools are written while a node joins every 10 s, with a list of 35 s and three hosts", async () => {
    const world = new TestWorld({}, { hosts: 3 });
    await world.apply(service("web"));
    slowDown(world, listsNodes, 35);
    for (let i = 1; i <= 30; i++) {
      join(world, i);
      await world.runFor(10);
      if (i > 8) expect(hasJoined(world, i - 8)).toBe(true);
    }
  });
});

test("a frozen worker loses its lease, commits nothing, and both workers log it", async () => {
  const world = new TestWorld({}, { hosts: 3 });
  await world.apply(service("web"));
  freezeBefore(world, "nodes", listsNodes, 200_000);
  join(world, 1);
  await world.runFor(110);
  expect(hasJoined(world, 1)).toBe(true);
  expect(logged(world, TAKEN_OVER)).toMatchObject([{ level: "warn", fields: { step: "nodes" } }]);
  expect(await world.writesOf(() => world.runFor(120))).toEqual([]);
  expect(logged(world, "lost the lease to another worker")).toMatchObject([{ fields: { step: "nodes" } }]);
});

/** Runners with made-up steps and no sweep. `route.to` is the host that gets the messages. */
function runners(steps, skews = [0, 0]) {
  const [clock, store] = [new VirtualClock(), new MemoryStore()];
  const [sent, writes, timers] = [[], [], new Set()];
  const route = { to: 1 };
  const log = { debug() {}, info() {}, warn() {}, error() {}, child: () => log };
  const queue = {
    async send(message, seconds = 0) {
      sent.push(message);
      clock.after(seconds * 1000, () => hosts[route.to].handle(parseMessage(message)));
    },
  };
  const hosts = skews.map((skew) => {
    async function sleep(ms, signal) {
      const timer = {};
      timers.add(timer);
      signal?.addEventListener("abort", () => timers.delete(timer));
      await clock.sleep(ms);
      timers.delete(timer);
    }
    const parts = {
      clock: { now: () => clock.now() + skew, sleep },
      store: {
        get: (...args) => store.get(...args),
        remove: (...args) => store.remove(...args),
        write: (...args) => (writes.push(args), host.before().then(() => store.write(...args))),
      },
      timing: { leaseSeconds: 30, backoffBaseSeconds: 2, backoffMaxSeconds: 300 },
      random: Math.random,
      queue,
      log,
      steps,
    };
    const state = new HostState(parts.clock);
    const host = {
      before: async () => {},
      handle: (message) => void handleMessage(parts, { config: { name: "test" } }, message, state),
      wake: (...tasks) => host.handle({ tasks }),
    };
    return host;
  });
  return { clock, hosts, route, sent, writes, timers, runFor: (seconds) => clock.run(seconds * 1000, () => false) };
}

describe("renewal", () => {
  test("costs a short run no request, and leaves no timer", async () => {
    const { hosts, writes, timers, runFor } = runners({ nodes: (run) => run.clock.sleep(5000) });
    hosts[0].wake(NODES);
    await runFor(6);
    expect(timers.size).toBe(0);
    await runFor(100);
    expect(writes).toHaveLength(1);
  });

  test("outlasts a failed request, and wakes on the same host cause one more run", async () => {
    const nodes = vi.fn().mockImplementationOnce((run) => run.clock.sleep(100_000));
    const { hosts, sent, runFor } = runners({ nodes });
    hosts[0].wake(NODES);
    await runFor(1);
    hosts[0].before = vi.fn().mockRejectedValueOnce(new Error("busy")).mockResolvedValue(undefined);
    for (let i = 0; i < 9; i++) await runFor(10).then(() => hosts[0].wake(NODES));
    expect(nodes).toHaveBeenCalledTimes(1);
    await runFor(20);
    expect(nodes).toHaveBeenCalledTimes(2);
    expect(sent).toMatchObject([{ tasks: [NODES] }]);
  });

  test("ends with its host, and one reminder follows the lease until then", async () => {
    const nodes = vi.fn().mockImplementationOnce(() => new Promise(() => {}));
    const { hosts, sent, runFor } = runners({ nodes });
    hosts[0].wake(NODES);
    for (let i = 0; i < 100; i++) await runFor(1).then(() => hosts[1].wake(NODES));
    await runFor(1);
    expect(nodes).toHaveBeenCalledTimes(1);
    hosts[0].before = () => new Promise(() => {});
    await runFor(31);
    expect(nodes).toHaveBeenCalledTimes(2);
    expect(sent.length).toBeLessThanOrEqual(6);
  });
});

describe("the bulkhead", () => {
  const services = (count) => Array.from({ length: count }, (_, i) => task("service", `default/s${i}`));

  test("starts no task late in its invocation, however steadily others finish", async () => {
    let runs = 0;
    const step = (run) => run.clock.sleep(++runs <= 12 ? runs * 1000 : 12_000);
    const { hosts, route, sent, runFor } = runners({ service: step });
    hosts[0].wake(...services(400));
    route.to = 0;
    await runFor(80);
    expect(sent).not.toEqual([]);
    await runFor(1000);
    expect(runs).toBe(400);
  });

  test("sends tasks back without waiting for a slow step of the whole cluster", async () => {
    const step = vi.fn((run) => run.clock.sleep(3000));
    const { hosts, runFor } = runners({ service: step, nodes: (run) => run.clock.sleep(200_000) });
    hosts[0].wake(NODES, ...services(13));
    await runFor(10);
    expect(step).toHaveBeenCalledTimes(13);
  });
});

describe("hosts whose clocks differ", () => {
  test.each([2, 40])("a reminder that comes %i s early is late by no more than that", async (skew) => {
    const times = [];
    const nodes = async (run) => (times.push(run.clock.now()) === 1 ? run.clock.now() + 10_000 : undefined);
    const { hosts, runFor } = runners({ nodes }, [skew * 1000, 0]);
    hosts[0].wake(NODES);
    await runFor(10 + skew);
    expect(times[1] - times[0]).toBe(10_000);
  });

  test.each([2000, -2000])("a wake during a run is answered as it ends, with a skew of %i ms", async (skew) => {
    const nodes = vi.fn().mockImplementationOnce((run) => run.clock.sleep(25_000));
    const { hosts, runFor } = runners({ nodes }, [skew, 0]);
    hosts[0].wake(NODES);
    await runFor(24.9);
    hosts[1].wake(NODES);
    await runFor(0.2);
    expect(nodes).toHaveBeenCalledTimes(2);
  });

  test("an early reminder that arrives during a run is not lost", async () => {
    let dueAt;
    const nodes = vi.fn(async (run) => {
      dueAt ??= run.clock.now() + 10_000;
      if (nodes.mock.calls.length === 2) await run.clock.sleep(1000);
      return run.clock.now() < dueAt ? dueAt : void (dueAt = 0);
    });
    const { hosts, runFor } = runners({ nodes }, [2000, 0]);
    hosts[0].wake(NODES);
    await runFor(9.5);
    hosts[1].wake(NODES);
    await runFor(3.5);
    expect(dueAt).toBe(0);
  });

  test("2 s of skew lengthens creation by about that much", async () => {
    async function secondsToCreate(seed, skew) {
      const world = new TestWorld({}, { seed, hosts: 2 });
      world.arm.latencyMs = 8000;
      world.clockSkewsMs = [skew, 0];
      await world.runFor(5);
      world.put(service("web"));
      return world.until(() => world.place("web"), 60);
    }
    const delays = [];
    for (let seed = 1; seed <= 12; seed++)
      delays.push((await secondsToCreate(seed, 2000)) - (await secondsToCreate(seed, 0)));
    expect(Math.max(...delays)).toBeLessThan(2.5);
  });
});

test("a load balancer that is made while the nodes are being listed gets them without a resync", async () => {
  const world = new TestWorld({ timing: { resyncSeconds: 3600 } });
  world.intercept = ({ method }, phase) =>
    method === "listNodes" && phase === "after" ? { stall: 15_000 } : undefined;
  await world.runFor(60);
  world.put(service("first"));
  await world.until(() => world.place("first"), 120);
  expect(world.balancer("kubernetes").pools[0].addresses).not.toEqual([]);
});

test("a change that is undone while its writer reads Azure is not sent, since the Service is Ready again", async () => {
  const world = new TestWorld();
  await world.apply(service("web"), service("api"));
  const before = world.view();
  slowDown(world, ({ port, isWrite }) => port === "arm" && !isWrite, 8);
  world.put(service("web", { sessionAffinity: "ClientIP" }));
  await world.runFor(2);
  world.put(service("web"));
  for (let second = 0; second < 60; second++) {
    await world.runFor(1);
    expect(world.view()).toEqual(before);
  }
  expect(world.says("web")).toMatch(/^Ready/);
});

test("a Service that is created during a slow first adoption waits for no sweep", async () => {
  const world = new TestWorld({}, { steps: { ...STEPS, sweep: async () => undefined } });
  slowDown(world, ({ port, isWrite }) => port === "arm" && !isWrite, 25);
  world.put(service("web"));
  await world.runFor(5);
  world.put(service("api"));
  await world.runFor(900);
  expect([world.place("web"), world.place("api")]).toEqual(["kubernetes", "kubernetes"]);
});
