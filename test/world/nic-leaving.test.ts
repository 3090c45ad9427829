// When machines may leave a NIC-based pool, or be set Down in it.
import { describe, expect, test } from "vitest";
import { changeNode, SCALE_IN } from "../support/pools.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { idOf } from "../support/world.ts";
import { livePool, machineWorld, machineWrites, membersIn, naming, nodeOn, servingByNics } from "./machines-fixture.ts";

const ALL = ["system", "system/1", "system/2", "system/3"];

test.each([
  ["set Down", "TCP", ["node-7-nic", "system/1 down"]],
  ["taken out", "UDP", ["node-7-nic"]],
])("the last member is not %s before the machine that replaces it has joined", async (_, protocol, after) => {
  const world = await servingByNics({ nodes: [nodeOn(1, "system")] }, { ports: [port(53, protocol)] });
  const refusal = world.arm.inject({ when: ({ name }) => name === "node-7-nic", refuse: { status: 503 } });
  world.cluster.applyNode(world.node(nodeOn(7, undefined)));
  changeNode(world, "node-1", SCALE_IN);
  await world.settle();
  expect(membersIn(world)).toEqual(["system/1"]);
  refusal.remove();
  await world.runFor(120);
  expect(membersIn(world)).toEqual(after);
});

test("a departing node joins a new pool that the only other node's machine cannot", async () => {
  const nodes = [nodeOn(1, "system"), nodeOn(2, "rolling")];
  const world = machineWorld({ nodes, compute: { rolling: { upgradePolicy: "Rolling" } } });
  changeNode(world, "node-1", SCALE_IN);
  await world.apply(service("web"));
  expect([world.place("web"), membersIn(world)]).toEqual(["kubernetes", ["system/1"]]);
});

test("a stale list of Nodes does not take out the machine that has replaced them", async () => {
  const world = await servingByNics({ nodes: [nodeOn(1, "system")] });
  const stale = await world.cluster.listNodes();
  const when = ({ kind, type }: any) => kind === "read" && type === "loadBalancers";
  world.arm.inject({ when, refuse: { status: 503 } });
  world.cluster.applyNode(world.node(nodeOn(2, "system")));
  world.cluster.deleteNode("node-1");
  await world.settle();
  world.intercept = ({ method }) => (method === "listNodes" ? { answer: stale } : undefined);
  changeNode(world, "node-2", () => {});
  await world.settle();
  expect(membersIn(world)).toEqual(["system/2"]);
});

describe("on a load balancer that stays for another tool's pool", () => {
  async function shared() {
    const world = await servingByNics();
    world.tamper("loadBalancers/kubernetes", ({ backendAddressPools }) => backendAddressPools.push({ name: "theirs" }));
    await world.settle();
    return world;
  }

  test("the machines leave Berth's pool after the last Service, and then it is deleted", async () => {
    const world = await shared();
    await world.apply(service("api"));
    await world.delete("web");
    expect(naming(world)).toEqual(ALL);
    await world.delete("api");
    expect([naming(world), livePool(world), livePool(world, "kubernetes", "theirs").name]).toEqual([
      [],
      undefined,
      "theirs",
    ]);
  });

  test("no Service's deletion waits for them, and a new one gets them back", async () => {
    const world = await shared();
    const refusal = world.arm.inject({ when: ({ name }) => name === "system/2", refuse: { status: 503 } });
    await world.delete("web");
    expect([world.live("web"), naming(world)]).toEqual([undefined, ["system/2"]]);
    refusal.remove();
    await world.apply(service("api"));
    expect([world.place("api"), naming(world)]).toEqual(["kubernetes", ALL]);
  });
});

test("the machines leave a pool beside another tool's frontend, though Azure never accepted its last Service", async () => {
  const world = await servingByNics();
  world.ownIp("egress");
  world.tamper("loadBalancers/kubernetes", ({ frontendIPConfigurations }) =>
    frontendIPConfigurations.push({
      name: "egress",
      properties: { publicIPAddress: { id: idOf("publicIPAddresses/egress") } },
    }),
  );
  const hasPort90 = ({ body }: any) =>
    body?.properties?.loadBalancingRules?.some(({ properties }: any) => properties.frontendPort === 90);
  world.arm.inject({ when: hasPort90, refuse: { status: 400, code: "PortNotAllowed" } });
  await world.apply(service("api", { ports: [port(90)] }));
  await world.delete("web");
  await world.delete("api");
  await world.runFor(900);
  expect([naming(world), livePool(world)]).toEqual([[], undefined]);
});

test("a load balancer's deletion waits for a machine that is still being written for another", async () => {
  const world = await servingByNics({ nodes: [nodeOn(1, undefined)] });
  await world.apply(service("api", { annotations: INTERNAL }));
  world.arm.latencyMs = 8000;
  world.cluster.deleteService("default/api");
  await world.runFor(2);
  world.cluster.deleteService("default/web");
  await world.until(() => world.cluster.services.size === 0);
  expect(world.writes("loadBalancers").filter(({ status }) => status >= 400)).toEqual([]);
});

test("a frozen worker's removal cannot empty a pool that a new Service has come to use", async () => {
  const world = await servingByNics({ nodes: [nodeOn(1, undefined)] });
  world.intercept = ({ port: target, isWrite, args }) => {
    if (target !== "arm" || !(args[0] as any).url.includes("networkInterfaces")) return undefined;
    // The other steps end meanwhile, so that only this one's lease is held by the frozen host.
    if (!isWrite) return { stall: 1000 };
    world.intercept = undefined;
    return { freeze: 200_000 };
  };
  world.cluster.deleteService("default/web");
  await world.until(() => world.intercept === undefined);
  world.put(service("api"));
  await world.until(() => world.place("api"));
  world.watch = () => expect(membersIn(world)).toEqual(["node-1-nic"]);
  await world.runFor(200);
  expect(machineWrites(world).map(({ status }) => status)).toEqual([200, 200, 412]);
});
