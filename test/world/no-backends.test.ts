import { expect, test } from "vitest";
import { addNode, membersOfPool, setEndpoints } from "../support/pools.ts";
import { service } from "../support/services.ts";
import { TestWorld, TWO } from "../support/world.ts";

const CONTROL_PLANE = { "node-role.kubernetes.io/control-plane": "" };
const ONE = [{ name: "lb1", primaryVMSet: "system" }];

function replaceNodes(world) {
  addNode(world, 7);
  for (const name of ["node-0", "node-1", "node-2"]) world.cluster.deleteNode(name);
}

test("when a configuration's only node is deleted, its Service keeps its address and says so, until a node comes", async () => {
  const world = new TestWorld({
    configurations: [TWO[0], { ...TWO[1], nodeSelector: { matchLabels: { edge: "yes" } } }],
  });
  const on = (name) => ({ annotations: { "azure-load-balancer-configurations": name } });
  await world.apply(service("other", on("lb1")), service("web", on("lb2")));
  const address = world.address("web");
  world.cluster.deleteNode("node-2");
  addNode(world, 7, "renamed");
  await world.settle();
  expect([world.says("web"), world.address("web"), world.place("other")]).toEqual([
    expect.stringMatching(/^NoBackends: No node backs pool kubernetes of load balancer lb2\. .*primaryVMSet/),
    address,
    "lb1",
  ]);

  addNode(world, 8, "user");
  await world.settle();
  expect(world.place("web")).toBe("lb2");
});

test.each([
  ["pool writes are forbidden", (request) => request.kind === "write", { status: 403, code: "AuthorizationFailed" }],
  ["pool writes meet a lock", (request) => request.kind === "write", { status: 409, code: "ScopeLocked" }],
  ["every request is refused", () => true, { status: 403, code: "AuthorizationFailed" }],
])("when the nodes are replaced while %s, the Service is not Ready until that ends", async (_, when, refuse) => {
  const world = new TestWorld();
  await world.apply(service("web"));
  const fault = world.arm.inject({ when, refuse });
  addNode(world, 6);
  await world.settle();
  expect(world.place("web")).toBe("kubernetes");

  replaceNodes(world);
  await world.settle();
  expect(world.says("web")).toMatch(/^NoBackends: .*Berth cannot update the pool\. Azure/);
  fault.remove();
  await world.runFor(320);
  expect([world.place("web"), membersOfPool(world)]).toEqual(["kubernetes", ["node-6", "node-7"]]);
});

test("a pool that is only a slow write behind changes no status", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.arm.latencyMs = 40_000;
  const before = world.clusterWrites.length;
  replaceNodes(world);
  await world.runFor(200);
  expect([membersOfPool(world), world.clusterWrites.length]).toEqual([["node-7"], before]);
});

test("when every node is gone the pool is kept, and a second empty list makes the Service not Ready", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  for (const name of ["node-0", "node-1", "node-2"]) world.cluster.nodes.delete(name);
  world.deliver("message", { v: 1, cluster: "test", tasks: [{ step: "nodes", name: "" }] });
  await world.runFor(5);
  expect(world.place("web")).toBe("kubernetes");
  await world.settle();
  expect([world.says("web"), membersOfPool(world).length]).toEqual([
    expect.stringMatching(/^NoBackends: .*no eligible node/),
    3,
  ]);
});

test.each([
  [true, /^NoBackends: .*excludeMasterFromStandardLB/, []],
  [false, /^Ready/, ["master"]],
])(
  "with only control-plane nodes, and excludeMasterFromStandardLB %s",
  async (excludeMasterFromStandardLB, says, members) => {
    const nodes = [{ name: "master", pool: "system", ips: ["10.224.200.10"], labels: CONTROL_PLANE }];
    const world = new TestWorld({ azure: { excludeMasterFromStandardLB } }, { nodes });
    await world.apply(service("web"));
    expect([world.says("web"), membersOfPool(world)]).toEqual([expect.stringMatching(says), members]);
  },
);

test("a Local Service is Ready with no endpoints, and not with endpoints only on an excluded node", async () => {
  const world = new TestWorld({ configurations: ONE });
  setEndpoints(world, "web", []);
  await world.apply(service("web", { externalTrafficPolicy: "Local" }));
  expect(world.place("web")).toBe("lb1");

  addNode(world, 7, "system", CONTROL_PLANE);
  setEndpoints(world, "web", ["node-7"]);
  await world.settle();
  expect(world.says("web")).toMatch(/^NoBackends: .*None of the Service's endpoints/);
});

test.each([
  ["first", (names) => names],
  ["last", (names) => names.toReversed()],
])("a pool of 50 that cannot be read is cut off once all have gone, from the %s member on", async (_, inOrder) => {
  const nodes = Array.from({ length: 50 }, (_, i) => ({
    name: `old-${i + 10}`,
    pool: "system",
    ips: [`10.224.200.${i + 10}`],
  }));
  const world = new TestWorld({}, { nodes });
  await world.apply(service("web"));
  const fault = world.arm.inject({ when: () => true, refuse: { status: 403, code: "AuthorizationFailed" } });
  addNode(world, 7);
  const names = inOrder(nodes.map(({ name }) => name));
  for (const name of names.slice(0, -1)) world.cluster.deleteNode(name);
  await world.runFor(60);
  expect(world.place("web")).toBe("kubernetes");

  world.cluster.deleteNode(names.at(-1));
  await world.runFor(60);
  expect(world.says("web")).toMatch(/^NoBackends: .*Berth cannot update the pool\. Azure/);
  fault.remove();
  await world.runFor(320);
  expect(world.place("web")).toBe("kubernetes");
});

test("when the nodes are replaced during an operation that does not end, the Service is not Ready until it does", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  const { latencyMs } = world.arm;
  world.arm.latencyMs = 600_000;
  world.cluster.deleteNode("node-2");
  await world.settle();
  world.arm.latencyMs = latencyMs;
  addNode(world, 7);
  for (const name of ["node-0", "node-1"]) world.cluster.deleteNode(name);
  // Azure asks for no poll before the end, so the first resync after 90 s finds it.
  await world.runFor(90 + 60);
  expect(world.says("web")).toMatch(/^NoBackends: .*has waited/);
  await world.runFor(600);
  expect([world.place("web"), membersOfPool(world)]).toEqual(["kubernetes", ["node-7"]]);
});

test("a Service without backends is Ready again only once its pool has been written", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  for (const name of Array.from(world.cluster.nodes.keys())) world.cluster.deleteNode(name);
  await world.until(() => world.says("web").startsWith("NoBackends"));
  world.arm.latencyMs = 10_000;
  world.cluster.applyNode(world.node({ name: "new", pool: "user", ips: ["10.224.203.1"] }));
  expect(await world.until(() => world.place("web"))).toBeGreaterThanOrEqual(10);
});
