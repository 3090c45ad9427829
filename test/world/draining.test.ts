import { expect, test } from "vitest";
import { addNode, changeNode, membersOfPool, SCALE_IN, setEndpoints, taint } from "../support/pools.ts";
import { port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const ALL_UP = ["node-0", "node-1", "node-2"];
const LOCAL = { externalTrafficPolicy: "Local" };
const cordon = (node) => (node.spec.unschedulable = true);
const scheduled = (message) => (node) =>
  (node.status.conditions = [{ type: "VMEventScheduled", status: "True", message }]);

async function serving(block = {}, options = {}) {
  const world = new TestWorld(block);
  await world.apply(service("web", options));
  return world;
}

async function change(world, names, how) {
  for (const name of names) changeNode(world, name, how);
  await world.settle();
}

test.each([
  ["the autoscaler's taint", SCALE_IN, {}],
  ["Karpenter's taint", taint("karpenter.sh/disrupted"), {}],
  [
    "Karpenter's label",
    (node) => (node.metadata.labels["node.kubernetes.io/exclude-from-external-load-balancers"] = "karpenter"),
    {},
  ],
  ["a deletionTimestamp", (node) => (node.metadata.deletionTimestamp = "2030-01-01T00:00:00Z"), {}],
  ["the out-of-service taint", taint("node.kubernetes.io/out-of-service"), {}],
  ["the shutdown taint", taint("node.cloudprovider.kubernetes.io/shutdown"), {}],
  ["the spot eviction taint", taint("cloudprovider.azure.microsoft.com/draining"), {}],
  ["a scheduled eviction", scheduled("Preempt Scheduled: Tue, 1 Jan 2030"), {}],
  ["a cordon, where that is asked for", cordon, { drainCordonedNodes: true }],
])("a node with %s is set down, and leaves when its Node is gone", async (_, signal, block) => {
  const world = await serving(block);
  await change(world, ["node-1"], signal);
  expect(membersOfPool(world)).toEqual(["node-0", "node-1 down", "node-2"]);
  world.cluster.deleteNode("node-1");
  await world.settle();
  expect(membersOfPool(world)).toEqual(["node-0", "node-2"]);
});

test.each([
  ["a cordon", cordon],
  ["the autoscaler's candidate taint", taint("DeletionCandidateOfClusterAutoscaler")],
  ["a scheduled freeze", scheduled("Freeze Scheduled: Tue, 1 Jan 2030")],
])("%s changes nothing", async (_, signal) => {
  const world = await serving();
  expect(await world.writesOf(() => change(world, ["node-1"], signal))).toEqual([]);
});

test("the state is withdrawn with the signal, and neither change is reported as drift", async () => {
  const world = await serving();
  await change(world, ["node-1"], SCALE_IN);
  await change(world, ["node-1"], (node) => (node.spec.taints = []));
  expect([membersOfPool(world), world.events("web", "RepairedLoadBalancer")]).toEqual([ALL_UP, []]);
});

test("admin state survives other writes and a lost table, and is repaired like other drift", async () => {
  const world = await serving();
  await change(world, ["node-1"], SCALE_IN);
  addNode(world, 3);
  await world.apply(service("other"));
  const expected = ["node-0", "node-1 down", "node-2", "node-3"];
  expect(membersOfPool(world)).toEqual(expected);
  world.loseTable();
  expect(await world.writesOf(() => world.runFor(90))).toEqual([]);

  world.tamper(
    "loadBalancers/kubernetes/backendAddressPools/kubernetes",
    ({ loadBalancerBackendAddresses: members }) => {
      for (const [i, state] of ["Down", "None", "Up"].entries()) members[i].properties.adminState = state;
    },
  );
  await world.runFor(320);
  expect([membersOfPool(world), world.events("web", "RepairedLoadBalancer").length]).toEqual([expected, 1]);
});

test("where a rule has no probe, a departing node leaves at once, but not the last", async () => {
  const world = await serving({}, { ports: [port(53, "UDP")] });
  await change(world, ["node-1"], SCALE_IN);
  expect(membersOfPool(world)).toEqual(["node-0", "node-2"]);
  await change(world, ["node-0", "node-2"], SCALE_IN);
  expect([membersOfPool(world).length, world.place("web")]).toEqual([1, "kubernetes"]);
});

test("the last member that is up is spared, a running one before a stopped one, until another joins", async () => {
  const world = await serving();
  await change(world, ["node-1"], SCALE_IN);
  await change(world, ["node-0", "node-2"], taint("node.cloudprovider.kubernetes.io/shutdown"));
  expect(membersOfPool(world)).toEqual(["node-0 down", "node-1", "node-2 down"]);
  addNode(world, 3);
  await world.settle();
  expect(membersOfPool(world)).toEqual(["node-0 down", "node-1 down", "node-2 down", "node-3"]);
});

test.each([
  ["the cluster's pool", {}, "kubernetes", "kubernetes"],
  ["its own pool", { configurations: [{ name: "lb1", primaryVMSet: "system" }] }, "lb1", "default-web"],
])(
  "the last ready endpoint of a Local Service on %s is spared until another is ready",
  async (_, block, balancer, pool) => {
    const world = await serving(block, LOCAL);
    setEndpoints(world, "web", ["node-1"], ["node-2"]);
    await change(world, ["node-1"], SCALE_IN);
    expect(membersOfPool(world, balancer, pool)).toContain("node-1");

    setEndpoints(world, "web", ["node-1", "node-2"]);
    await world.runFor(5);
    expect(membersOfPool(world, balancer, pool)).toContain("node-1 down");
    setEndpoints(world, "web", ["node-1"], ["node-2"]);
    await world.runFor(5);
    expect(membersOfPool(world, balancer, pool)).toContain("node-1");
  },
);

test("a rolling replacement of 50 nodes under 100 Services writes no status, and sets each node down before it leaves", async () => {
  const old = Array.from({ length: 50 }, (_, i) => ({
    name: `old-${i}`,
    pool: "system",
    ips: [`10.224.200.${i + 10}`],
  }));
  const world = new TestWorld({}, { nodes: old });
  await world.apply(...Array.from({ length: 100 }, (_, i) => service(`s${i}`)));
  await world.runFor(60);
  const statusWrites = world.clusterWrites.length;
  const wasDown = new Set();
  let fewestUp = Infinity;
  let changes = 0;
  world.watch = () => {
    if (changes === world.arm.changes) return;
    changes = world.arm.changes;
    const members = membersOfPool(world);
    for (const member of members.filter((one) => one.endsWith(" down"))) wasDown.add(member.replace(" down", ""));
    fewestUp = Math.min(fewestUp, members.filter((one) => !one.endsWith(" down")).length);
  };

  for (const [i, { name }] of old.entries()) {
    addNode(world, 100 + i);
    changeNode(world, name, SCALE_IN);
    await world.runFor(10);
    world.cluster.deleteNode(name);
  }
  await world.settle();

  expect([...wasDown]).toEqual(old.map(({ name }) => name));
  expect([fewestUp, world.clusterWrites.length - statusWrites]).toEqual([50, 0]);
  expect(membersOfPool(world)).toEqual(old.map((_, i) => `node-${100 + i}`));
});

test("a stopped node that is spared for a Local Service does not count as the member that stays up", async () => {
  const world = await serving({}, LOCAL);
  await world.apply(service("plain"));
  world.cluster.deleteNode("node-2");
  setEndpoints(world, "web", ["node-0"]);
  await change(world, ["node-0"], taint("node.kubernetes.io/out-of-service"));
  await change(world, ["node-1"], SCALE_IN);
  expect(membersOfPool(world)).toEqual(["node-0", "node-1"]);
});
