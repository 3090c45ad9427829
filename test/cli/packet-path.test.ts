// The path of a packet, as `explain` gives it.
import { expect, test } from "vitest";
import { describeExplanation } from "../../cli/commands/explain.ts";
import { render } from "../../cli/commands/terminal.ts";
import { readExplanation } from "../../shared/operator/commands/inspect.ts";
import { addNode, changeNode, SCALE_IN, setEndpoints } from "../support/pools.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { TestWorld, TWO } from "../support/world.ts";
import { operatorOf } from "./world-operator.ts";

const DENY = { "azure-deny-all-except-load-balancer-source-ranges": "true" };
const RANGE = { "azure-allowed-ip-ranges": "192.0.2.0/24" };
const NO_FLOATING = { "azure-disable-load-balancer-floating-ip": "true" };

const explained = (world) => readExplanation(...operatorOf(world), "default/web");
const pathOf = async (world) => (await explained(world)).path;
const stepOf = (path, name) => path.ports[0].steps.find(({ step }) => step === name);
const membersIn = (path) => path.pools[0].members.map(({ node, state }) => `${node ?? "-"} ${state}`);
const refuseWrites = (world, only?) =>
  world.arm.inject({
    when: ({ kind, type }) => kind === "write" && (only === undefined || type === only),
    refuse: { status: 403, code: "AuthorizationFailed" },
  });

async function serving(options = {}, block = {}) {
  const world = new TestWorld(block);
  await world.apply(service("web", options));
  return world;
}

test("a working port passes five steps, which name what Azure holds", async () => {
  const world = await serving();
  const path = await pathOf(world);
  expect(path.ports).toMatchObject([{ address: world.address("web"), port: "TCP 80", breaksAt: undefined }]);
  expect(path.ports[0].steps.map(({ step, state }) => `${step} ${state}`).join()).toBe(
    "frontend ok,rule ok,probe configured,pool ok,security ok",
  );
  const azure = JSON.stringify(world.view());
  const names = path.ports[0].steps.flatMap((step) => step.names);
  expect([names.length, names.filter((name) => !azure.includes(`"${name}"`))]).toEqual([5, []]);
  expect(membersIn(path)).toEqual(["node-0 up", "node-1 up", "node-2 up"]);
});

test.each([
  ["an internal Service", INTERNAL, {}, "ok", /^Azure's default rule/],
  ["a range", RANGE, {}, "ok", /^admits 192.0.2.0\/24$/],
  ["an internal range", { ...INTERNAL, ...RANGE }, {}, "ok", /^admits 192.*virtual network$/],
  ["an internal range with a deny rule", { ...INTERNAL, ...RANGE, ...DENY }, {}, "ok", /^admits 192.0.2.0\/24$/],
  ["no floating IP and a deny rule", { ...NO_FLOATING, ...RANGE, ...DENY }, {}, "ok", /^admits 192.0.2.0\/24$/],
  ["an unreadable range", { "azure-allowed-ip-ranges": "10.0.0.1/8" }, {}, "broken", /^closed: no rule/],
  ["an unknown tag", { "azure-allowed-service-tags": "NoSuchTag" }, {}, "broken", /^closed: Azure rejected/],
  ["a Service that opts out", { "azure-disable-load-balancer-nsg-rule": "true" }, {}, "unknown", /opts out/],
  ["unmanaged rules", {}, { securityRules: "unmanaged" }, "unknown", /unmanaged/],
])("the security step for %s", async (_, annotations, block, state, detail) => {
  const path = await pathOf(await serving({ annotations }, block));
  expect(stepOf(path, "security")).toMatchObject({ state, detail: expect.stringMatching(detail) });
});

test("a security rule that cannot be written closes the path", async () => {
  const world = new TestWorld();
  refuseWrites(world, "networkSecurityGroups");
  await world.apply(service("web"));
  const path = await pathOf(world);
  expect([path.ports[0].breaksAt, stepOf(path, "security").detail]).toEqual([
    "security",
    "closed: its rule is not in the security group yet",
  ]);
});

test("a security rule that was removed and cannot be put back is not shown as ok", async () => {
  const world = await serving();
  refuseWrites(world);
  const group = world.config.clusters[0].azure.securityGroupName;
  world.tamper(`networkSecurityGroups/${group}`, (properties) => (properties.securityRules = []));
  await world.runFor(700);
  expect(stepOf(await pathOf(world), "security").state).not.toBe("ok");
});

test("a draining node is down, and the path holds", async () => {
  const world = await serving();
  changeNode(world, "node-1", SCALE_IN);
  await world.settle();
  const path = await pathOf(world);
  expect([stepOf(path, "pool").state, membersIn(path)]).toEqual(["ok", ["node-1 draining", "node-0 up", "node-2 up"]]);
});

test("while pool writes are refused, the pool is degraded and then broken as its nodes go", async () => {
  const world = await serving();
  refuseWrites(world);
  addNode(world, 7);
  world.cluster.deleteNode("node-0");
  await world.settle();
  const path = await pathOf(world);
  expect(membersIn(path)).toEqual(["- gone", "node-7 missing", "node-1 up", "node-2 up"]);
  expect(stepOf(path, "pool")).toMatchObject({ state: "degraded", detail: expect.stringMatching("AuthorizationF") });

  for (const name of ["node-1", "node-2"]) world.cluster.deleteNode(name);
  await world.settle();
  const text = render(describeExplanation(await explained(world)));
  expect(text).toMatch(/breaks at the pool\n[^]*BROKEN +pool +3 members, 0 up, 3 gone, 1 not yet added/);
  expect(text).toMatch("does not know the probes' results");
});

test("a Local Service without endpoints breaks at its pool, and says why", async () => {
  const world = new TestWorld({ configurations: TWO });
  setEndpoints(world, "web", []);
  await world.apply(service("web", { externalTrafficPolicy: "Local" }));
  expect(stepOf(await pathOf(world), "pool")).toMatchObject({
    state: "broken",
    detail: expect.stringMatching("no endpoints"),
  });
});

test("a flip shows both sides, and a new port shows before its rule exists", async () => {
  const world = await serving();
  refuseWrites(world, "loadBalancers");
  const breaks = async () => (await pathOf(world)).ports.map((one) => [one.side, one.port, one.breaksAt]);
  await world.apply(service("web", { ports: [port(80), port(443)] }));
  expect(await breaks()).toEqual([
    ["public", "TCP 443", "rule"],
    ["public", "TCP 80", undefined],
  ]);
  await world.apply(service("web", { annotations: INTERNAL }));
  expect(await breaks()).toEqual([
    ["public", "TCP 80", undefined],
    ["internal", "TCP 80", "frontend"],
  ]);
});

test("many ports and a large pool are shortened, and no member is taken for missing", async () => {
  const world = new TestWorld();
  for (let number = 3; number < 100; number++) addNode(world, number);
  await world.apply(service("web", { ports: Array.from({ length: 30 }, (_, i) => port(8000 + i)) }));
  const path = await pathOf(world);
  expect([path.ports.length, path.morePorts]).toEqual([8, 22]);
  expect([path.pools[0].members.length, path.pools[0].moreMembers]).toEqual([12, 88]);
  expect(stepOf(path, "pool")).toMatchObject({ state: "ok", detail: "100 members, 100 up" });
});
