import { expect, test } from "vitest";
import { addNode, membersOfPool, setEndpoints } from "../support/pools.ts";
import { port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

/** Each named Local Service has its own pool, with endpoints on node-0 and node-1. Writes take 20 s from then on. */
async function slowWorld(...names: string[]) {
  const world = new TestWorld({ configurations: [{ name: "lb1", primaryVMSet: "system" }] });
  for (const name of names) setEndpoints(world, name, ["node-0", "node-1"]);
  await world.apply(service("plain"), ...names.map((name) => service(name, { externalTrafficPolicy: "Local" })));
  world.arm.latencyMs = 20_000;
  return world;
}

const targetsOf = (writes: string[]) => writes.map((write) => write.split("/").at(-1));

const CHURN = {
  "one Service's only Pod keeps moving": (world, i) => setEndpoints(world, "busy", [`node-${i % 3}`]),
  "a node joins every 15 s": (world, i) => addNode(world, 10 + i),
};

test.each(Object.keys(CHURN).flatMap((churn) => [2, 3, 4, 5].map((at) => [churn, at])))(
  "while %s, another pool that differs is written within two writes (from round %i)",
  async (churn, at) => {
    const world = await slowWorld("busy", "quiet");
    let before = 0;
    for (let i = 0; i < at + 8; i++) {
      CHURN[churn](world, i);
      if (i === at) {
        setEndpoints(world, "quiet", ["node-0"]);
        before = world.writes().length;
      }
      await world.runFor(15);
    }
    const following = world
      .writes()
      .slice(before, before + 2)
      .map(({ name }) => name.split("/").at(-1));
    expect(following).toContain("default-quiet");
    expect(membersOfPool(world, "lb1", "default-quiet")).toEqual(["node-0"]);
  },
);

test("a pool with no live member goes first, then one that lacks members, then the rest", async () => {
  const world = await slowWorld("a-extra", "b-lacking", "c-dead", "first");
  const writes = await world.writesOf(async () => {
    setEndpoints(world, "first", ["node-0"]);
    await world.runFor(5);
    setEndpoints(world, "a-extra", ["node-0"]);
    setEndpoints(world, "b-lacking", ["node-0", "node-1", "node-2"]);
    setEndpoints(world, "c-dead", ["node-2"]);
    await world.runFor(120);
  });
  expect(targetsOf(writes)).toEqual(["default-first", "default-c-dead", "default-b-lacking", "default-a-extra"]);
});

test("neither the load balancer's own writes nor a pool's starve when both never stop", async () => {
  const world = await slowWorld("busy");
  const writes = await world.writesOf(async () => {
    for (let i = 0; i < 40; i++) {
      addNode(world, 10 + i);
      setEndpoints(world, "busy", [`node-${10 + i}`]);
      world.put(
        service("plain", { ports: [port(80)], annotations: { "azure-load-balancer-tcp-idle-timeout": String(5 + i) } }),
      );
      await world.runFor(7);
    }
  });
  const counts = Map.groupBy(targetsOf(writes), (name) => name);
  expect(counts.get("lb1")?.length).toBeGreaterThanOrEqual(4);
  expect(counts.get("default-busy")?.length).toBeGreaterThanOrEqual(4);
});

const ROUTINE = ["r0", "r1", "r2", "r3", "r4", "r5"];

test("a pool whose only Pod moves during its own write waits for one other pool, not for all", async () => {
  const world = await slowWorld("moving", ...ROUTINE);
  const writes = await world.writesOf(async () => {
    setEndpoints(world, "moving", ["node-2"]);
    await world.runFor(5);
    for (const name of [...ROUTINE, "moving"]) setEndpoints(world, name, ["node-0"]);
    await world.runFor(200);
  });
  expect(targetsOf(writes).slice(0, 3)).toEqual(["default-moving", "default-r0", "default-moving"]);
});

test("two pools that keep losing their only member do not starve the rest", async () => {
  const world = await slowWorld("one", "two", ...ROUTINE);
  for (const name of ROUTINE) setEndpoints(world, name, ["node-0"]);
  for (let i = 0; i < 45; i++) {
    addNode(world, 10 + i, "user");
    for (const name of ["one", "two"]) setEndpoints(world, name, [`node-${10 + i}`]);
    await world.runFor(15);
  }
  expect(ROUTINE.map((name) => membersOfPool(world, "lb1", `default-${name}`))).toEqual(ROUTINE.map(() => ["node-0"]));
});

test("an empty pool that Azure keeps refusing does not hold up a deletion, though reads outlast its backoff", async () => {
  const world = new TestWorld({ timing: { backoffMaxSeconds: 20 } });
  world.arm.inject({ when: ({ kind, type }) => kind === "write" && type.endsWith("Pools"), refuse: { status: 400 } });
  await world.apply(service("web"));
  world.intercept = ({ port: target, isWrite }, phase) =>
    target === "arm" && !isWrite && phase === "before" ? { stall: 25_000 } : undefined;
  await world.runFor(200);
  world.cluster.deleteService("default/web");
  await world.runFor(600);
  expect([world.live("web"), world.view().loadBalancers]).toEqual([undefined, undefined]);
});
