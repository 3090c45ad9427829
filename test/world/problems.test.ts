import { expect, test } from "vitest";
import { MemoryCluster } from "../../sandbox/memory/cluster.ts";
import { diagnose } from "../../shared/operator/commands/doctor.ts";
import { readStatus } from "../../shared/operator/commands/inspect.ts";
import { ClusterError } from "../../shared/ports.ts";
import { operatorOf } from "../cli/world-operator.ts";
import { addNode, changeNode, SCALE_IN, setEndpoints, taint } from "../support/pools.ts";
import { port, service } from "../support/services.ts";
import { TestWorld, TWO } from "../support/world.ts";
import { blocked, shop } from "./service-set-fixture.ts";

const DENIED = { status: 403, code: "AuthorizationFailed" };
const brief = ({ kind, severity, owner }: any) => `${kind} ${severity} ${owner}`;
const viewOf = async (world) => (await readStatus(operatorOf(world)[0] as any)).clusters[0]!;
const logged = (world, message, from = 0) =>
  world.logs
    .slice(from)
    .filter((line) => line.message === message)
    .map(({ fields }) => fields);

async function serving(...args: ConstructorParameters<typeof TestWorld>) {
  const world = new TestWorld(...args);
  await world.apply(service("web"));
  return world;
}

/** Lets one resync pass, and holds its log, its heartbeat, `status` and `doctor` to the same list. */
async function expectProblems(world, expected: string[]) {
  const from = world.logs.length;
  await world.runFor(60);
  const { problems } = await viewOf(world);
  expect(problems.map(brief)).toEqual(expected);
  expect(logged(world, "problem", from)).toMatchObject(
    problems.map(({ kind, severity, owner, subject, since, message, fix }) => ({
      cluster: "test",
      kind,
      severity,
      owner,
      subject,
      since,
      ageSeconds: expect.any(Number),
      message,
      fix,
    })),
  );
  const critical = expected.filter((one) => one.endsWith("critical platform")).length;
  for (const beat of logged(world, "heartbeat", from))
    expect(beat).toMatchObject({ problems: expected.filter((one) => one.endsWith("platform")).length, critical });

  const [operator, clients] = operatorOf(world);
  clients.admin = { may: async () => true, hasServiceSets: async () => true, rival: async () => ({ events: [] }) };
  const checks = (await diagnose(operator as any, "app")).filter(({ subject }) => subject !== undefined);
  expect(checks.map(({ result, detail, fix }) => [result, detail, fix])).toEqual(
    problems.map(({ message, fix }, i) => [i < critical ? "failed" : "warning", message, fix]),
  );
}

async function expectToClear(world, seconds = 320) {
  await world.runFor(seconds);
  await expectProblems(world, []);
}

test("a configuration's only node is deleted", async () => {
  const world = new TestWorld({
    configurations: [TWO[0], { ...TWO[1], nodeSelector: { matchLabels: { edge: "yes" } } }],
  });
  const on = (name) => ({ annotations: { "azure-load-balancer-configurations": name } });
  await world.apply(service("other", on("lb1")), service("web", on("lb2")), service("api", on("lb2")));
  world.cluster.deleteNode("node-2");
  await expectProblems(world, ["NoBackends critical platform"]);
  const { problems, services } = await viewOf(world);
  expect(problems[0]).toMatchObject({ subject: "load balancer lb2", services: ["default/api", "default/web"] });
  expect(services[0]).toMatchObject({ state: "failing", failure: { reason: "NoBackends" } });
  expect(logged(world, "heartbeat").at(-1).failing).toBe(2);
  await world.runFor(120);
  expect(logged(world, "problem").at(-1)).toMatchObject({ since: problems[0]!.since, ageSeconds: 120 });
  addNode(world, 8, "user");
  await expectToClear(world, 0);
});

test.each([
  ["pool writes are forbidden", (request) => request.kind === "write", DENIED, /role/],
  ["pool writes meet a lock", (request) => request.kind === "write", { status: 409, code: "ScopeLocked" }, /lock/],
  ["every request is refused", () => true, DENIED, /role/],
])("the nodes are replaced while %s", async (_, when, refuse, fix) => {
  const world = await serving();
  const fault = world.arm.inject({ when, refuse });
  addNode(world, 7);
  await expectProblems(world, ["AzureAccess critical platform"]);
  for (const name of ["node-0", "node-1", "node-2"]) world.cluster.deleteNode(name);
  await expectProblems(world, ["AzureAccess critical platform", "NoBackends critical platform"]);
  expect((await viewOf(world)).problems[0]!.fix).toMatch(fix);
  fault.remove();
  await expectToClear(world);
});

test("slow writes to pools that keep changing are no problem", async () => {
  const world = await serving();
  world.arm.latencyMs = 20_000;
  for (let i = 0; i < 50; i++) {
    addNode(world, 10 + i);
    await world.runFor(15);
  }
  expect([logged(world, "problem"), logged(world, "heartbeat").length > 10]).toEqual([[], true]);
});

test("all nodes are control-plane nodes", async () => {
  const labels = { "node-role.kubernetes.io/control-plane": "" };
  const world = await serving({}, { nodes: [{ name: "master", pool: "system", ips: ["10.224.200.10"], labels }] });
  await expectProblems(world, ["NoBackends critical platform"]);
  expect((await viewOf(world)).problems[0]!.fix).toContain("excludeMasterFromStandardLB");
  addNode(world, 7);
  await expectToClear(world, 0);
});

test("Azure refuses every call on an idle cluster, and then for twenty new Services", async () => {
  const world = await serving();
  const fault = world.arm.inject({ when: () => true, refuse: DENIED });
  await world.runFor(300);
  await expectProblems(world, ["AzureAccess critical platform"]);
  await world.apply(...Array.from({ length: 20 }, (_, i) => service(`s${i}`)));
  await expectProblems(world, ["AzureAccess critical platform"]);
  expect((await viewOf(world)).problems[0]!.services).toHaveLength(20);
  fault.remove();
  await expectToClear(world);
});

test("a failing Service stays listed when a refused read gives way to a first server error", async () => {
  const world = await serving();
  const on = (wanted: string) => (request: any) => request.kind === wanted && request.type === "loadBalancers";
  const denial = world.arm.inject({ when: on("read"), refuse: DENIED });
  await world.apply(service("web", { ports: [port(90)] }));
  await world.runFor(60);
  denial.remove();
  world.arm.inject({ when: on("write"), refuse: { status: 503 } });
  await world.until(() => world.says("web").includes("keeps trying"));
  expect((await viewOf(world)).problems).toMatchObject([{ kind: "AzureAccess", services: ["default/web"] }]);
});

test("Azure refuses the first adoption", async () => {
  const world = new TestWorld();
  const fault = world.arm.inject({ when: () => true, refuse: DENIED });
  await world.settle();
  await expectProblems(world, ["AzureAccess critical platform"]);
  expect(logged(world, "heartbeat")).toEqual([]);
  fault.remove();
  await expectToClear(world);
});

test("while the first adoption is refused, a problem names the Services that wait for it", async () => {
  const world = new TestWorld();
  world.arm.inject({ when: () => true, refuse: DENIED });
  await world.apply(service("web"));
  await world.runFor(120);
  expect((await viewOf(world)).problems).toMatchObject([{ kind: "AzureAccess", services: ["default/web"] }]);
});

test("while adoption is refused after a lost table, a problem names a Service whose deletion waits for it", async () => {
  const world = await serving();
  world.loseTable();
  world.arm.inject({ when: () => true, refuse: DENIED });
  await world.delete("web");
  await world.runFor(120);
  expect((await viewOf(world)).problems).toMatchObject([{ kind: "AzureAccess", services: ["default/web"] }]);
});

test("tenants' mistakes are theirs, and the log leaves out those that it has no room for", async () => {
  const world = await serving();
  const invalid = { annotations: { "azure-load-balancer-tcp-idle-timeout": "3" } };
  await world.apply(
    service("typo", invalid),
    service("class", { loadBalancerClass: "berth.dev/Azure" }),
    service("foreign", { loadBalancerClass: "example.com/azure" }),
  );
  await expectProblems(world, ["ServiceFailing warning tenant", "MisspeltClass warning tenant"]);

  const names = Array.from({ length: 53 }, (_, i) => `s${i}`);
  await world.apply(...names.map((name) => service(name, invalid)));
  const from = world.logs.length;
  await world.runFor(60);
  expect([logged(world, "problem", from).length, logged(world, "more problems left out", from)]).toMatchObject([
    50,
    [{ count: 5 }],
  ]);
  await world.delete("typo", "class", ...names);
  await expectToClear(world, 0);
});

test("rules run out", async () => {
  const world = await serving({ configurations: [{ ...TWO[0], maxRules: 2 }] });
  await world.apply(service("api"));
  await world.apply(service("big", { ports: [port(80), port(81)] }));
  await expectProblems(world, ["RuleCapacity warning platform", "RuleCapacity warning platform"]);
  await world.delete("api", "big");
  await expectToClear(world, 0);
});

test("somebody else's rules fill the security group", async () => {
  const world = await serving();
  const path = `networkSecurityGroups/${world.config.clusters[0]!.azure.securityGroupName}`;
  const properties = {
    access: "Allow",
    direction: "Inbound",
    protocol: "Tcp",
    priority: 200,
    sourcePortRange: "*",
    destinationPortRange: "22",
    destinationAddressPrefix: "*",
    sourceAddressPrefixes: Array.from({ length: 3700 }, (_, i) => `10.1.${i >> 8}.${i & 255}`),
  };
  world.tamper(path, (group) => group.securityRules.push({ name: "theirs", properties }));
  await world.runFor(300);
  await expectProblems(world, ["SecurityRuleCapacity warning platform"]);
  world.tamper(path, (group) => group.securityRules.pop());
  await expectToClear(world);
});

const failing = (port, method, error) => (call, phase) =>
  phase === "before" && call.port === port && method.test(call.method) ? { error } : undefined;

test.each([
  ["the cluster is down", failing("cluster", /./, new ClusterError(0, "No answer.")), "ClusterAccess"],
  ["nodes may not be listed", failing("cluster", /listNodes/, new ClusterError(403, "Forbidden.")), "ClusterAccess"],
  ["a step keeps throwing", failing("cluster", /listNodes/, new Error("Odd.")), "StepFailing"],
])("%s", async (_, intercept, kind) => {
  const world = await serving();
  world.intercept = intercept;
  await world.runFor(60);
  await expectProblems(world, [`${kind} critical platform`]);
  world.intercept = undefined;
  await expectToClear(world);
});

test("a step never ends", async () => {
  const world = await serving();
  world.intercept = ({ method }, phase) => (method === "listNodes" && phase === "before" ? { stall: 1e7 } : undefined);
  await world.runFor(480);
  await expectProblems(world, ["StepFailing critical platform"]);
  world.intercept = undefined;
  await expectToClear(world, 400);
});

test("a Service waits for an operation that does not end", async () => {
  const world = await serving();
  world.arm.latencyMs = 900_000;
  await world.apply(service("slow"));
  world.arm.latencyMs = 1000;
  await expectProblems(world, []);
  await world.runFor(660);
  await expectProblems(world, ["ServiceStuck warning platform"]);
  await expectToClear(world);
});

test("the kubeconfig leads to another cluster", async () => {
  const world = await serving();
  world.misdirected.set("test", new MemoryCluster(world.clock, world.rng));
  await expectProblems(world, ["Halted critical platform"]);
  expect((await viewOf(world)).problems[0]!.fix).toMatch(/^Another cluster answers/);
  world.misdirected.clear();
  await expectToClear(world, 0);
});

test.each([
  ["every request to the table", "store", /./],
  ["lists of the table", "store", /list/],
  ["the queue", "queue", /./],
])("storage refuses %s, and each sweep still logs it once", async (_, port, method) => {
  const world = await serving();
  world.intercept = failing(port, method, new Error("Not authorized."));
  await world.runFor(180);
  expect(logged(world, "problem").map((line) => [line.cluster, brief(line), line.ageSeconds])).toEqual(
    [0, 60, 120].map((age) => ["test", "StorageAccess critical platform", age]),
  );
  world.intercept = undefined;
  await expectToClear(world, 0);
});

test("a view that cannot read the table says only that", async () => {
  const world = await serving();
  const list = world.store.list.bind(world.store);
  world.store.list = (name, range) => (name === "test" ? Promise.reject(new Error("No.")) : list(name, range));
  expect((await viewOf(world)).problems.map(brief)).toEqual(["StorageAccess critical platform"]);
});

test("the app stops, and leaves orphans when it starts without its table", async () => {
  const world = await serving();
  world.stop();
  await world.runFor(200);
  expect((await viewOf(world)).problems.map(brief)).toEqual(["AppSilent critical platform"]);
  world.cluster.services.delete("default/web");
  world.loseTable();
  world.start();
  await world.settle();
  await expectProblems(world, ["Orphans warning platform"]);
});

test("a ServiceSet names a template that it lacks", async () => {
  const { world } = await shop();
  await world.edit({}, { services: [{ name: "web", template: "missing" }] });
  await expectProblems(world, ["ServiceSetFailing warning tenant"]);
  await world.edit();
  await expectToClear(world, 0);
});

test("a ServiceSet's recreation waits for somebody's finalizer", async () => {
  const { world } = await blocked();
  await expectProblems(world, []);
  await world.runFor(600);
  await expectProblems(world, ["ServiceSetFailing warning tenant"]);
  world.finalize("web", false);
  await expectToClear(world, 20);
});

test("something keeps taking members out of a pool", async () => {
  const world = await serving();
  for (let i = 0; i < 30; i++) {
    world.tamper("loadBalancers/kubernetes/backendAddressPools/kubernetes", (pool) =>
      pool.loadBalancerBackendAddresses.splice(1),
    );
    await world.runFor(5);
  }
  expect((await viewOf(world)).problems).toMatchObject([
    { kind: "ResourceFailing", subject: "load balancer kubernetes", fix: expect.stringContaining("other writer") },
  ]);
  await expectToClear(world, 400);
});

test.each([
  ["ClusterEventsQuiet", "clusterEvent", 60, (world, i) => world.put(service("web", { ports: [port(8000 + i)] }))],
  [
    "AzureEventsQuiet",
    "azureEvent",
    300,
    (world, i) =>
      world.tamper("loadBalancers/kubernetes", (lb) => (lb.loadBalancingRules[0].properties.backendPort = 9000 + i)),
  ],
])("%s", async (kind, lost, seconds, change) => {
  const world = await serving();
  world.route = (channel) => (channel === lost ? [] : [10]);
  for (let i = 0; i < 3; i++) {
    expect(logged(world, "problem")).toEqual([]);
    change(world, i);
    await world.runFor(seconds);
  }
  await expectProblems(world, [`${kind} warning platform`]);
  world.route = () => [10];
  change(world, 3);
  await expectToClear(world, 0);
});

test("a cluster that is slow to answer does not make the relay look quiet", async () => {
  const world = await serving();
  world.intercept = ({ port }) => (port === "cluster" ? { stall: 20_000 } : undefined);
  for (let i = 0; i < 12; i++) {
    world.put(service(`web-${i}`));
    await world.runFor(50);
    expect(world.state().heartbeat?.missedClusterEvents?.count ?? 0).toBeLessThan(2);
  }
});

const OFFICE = { loadBalancerSourceRanges: ["203.0.113.0/24"] };
const INVALID = { "azure-load-balancer-tcp-idle-timeout": "3" };

test.each([
  [
    "an unreadable source",
    { annotations: { "azure-allowed-ip-ranges": "office" } },
    "critical",
    /Closed to all sources at/,
  ],
  [
    "a refused edit that replaces its range",
    { loadBalancerSourceRanges: ["198.51.100.0/24"], annotations: INVALID },
    "critical",
    /Closed to all but the virtual network at/,
  ],
  ["a refused edit that keeps its range", { ...OFFICE, annotations: INVALID }, "warning", /^(?!.*Closed)/],
])("a serving Service with %s", async (_, edit, severity, says) => {
  const world = new TestWorld();
  await world.apply(service("web", OFFICE));
  await world.apply(service("web", edit));
  await expectProblems(world, [`ServiceFailing ${severity} tenant`]);
  expect((await viewOf(world)).problems[0]!.message).toMatch(says);
  await world.apply(service("web", OFFICE));
  await expectToClear(world, 0);
});

test("Services that are closed because the security group is full are one critical problem of the platform's", async () => {
  const world = await serving();
  await world.apply(service("api"), service("other"));
  world.arm.limits.securityRules = world.view().securityRules.length;
  await world.apply(service("web", OFFICE), service("api", OFFICE));
  await expectProblems(world, ["ResourceFailing critical platform"]);
  expect((await viewOf(world)).problems[0]!.message).toContain("Berth has closed default/api, default/web until");
  world.arm.limits.securityRules = 1000;
  await expectToClear(world);
});

const KEY = "service.beta.kubernetes.io/";

test.each([
  [[`${KEY}azure-load-balancer-interal`], "azure-load-balancer-internal"],
  [[`${KEY}azur-load-balancer-internal`], "azure-load-balancer-internal"],
  [["service.beta.kubernets.io/azure-load-balancer-internal"], "azure-load-balancer-internal"],
  [[`${KEY}azure-internal-load-balancer`], "azure-load-balancer-internal"],
  [[`${KEY}azure-allowed-ip-range`], "azure-allowed-ip-ranges"],
  [[`${KEY}azure-allowed-service-tag`], "azure-allowed-service-tags"],
  [[`${KEY}azure-deny-all-except-source-ranges`], "azure-deny-all-except-load-balancer-source-ranges"],
  [[`${KEY}azure-load-balancer-interal`, `${KEY}azure-load-balancer-internal`], undefined],
  [[`${KEY}azure-load-balancer-tcp-idle-timout`, `${KEY}azure-load-balancer-internal-ip`], undefined],
  [[`${KEY}aws-load-balancer-internal`, `${KEY}oci-load-balancer-internal`], undefined],
])("the annotations %j are a problem if they miss a key about access: %s", async (keys, meant) => {
  const world = new TestWorld();
  const manifest = service("web");
  manifest.metadata.annotations = Object.fromEntries(keys.map((key) => [key, "true"]));
  await world.apply(manifest);
  await expectProblems(world, meant ? ["MisspeltAnnotation warning tenant"] : []);
  for (const { message } of (await viewOf(world)).problems) expect(message).toContain(`did you mean ${KEY}${meant}?`);
  await world.apply(service("web"));
  await expectToClear(world, 0);
});

test.each([
  ["draining", SCALE_IN, "warning"],
  ["out of service", taint("node.kubernetes.io/out-of-service"), "critical"],
])("every node of a pool is %s", async (_, signal, severity) => {
  const world = await serving();
  for (const name of ["node-0", "node-1"]) changeNode(world, name, signal);
  await expectProblems(world, []);
  changeNode(world, "node-2", signal);
  await expectProblems(world, [`NodesDeparting ${severity} platform`]);
  expect((await viewOf(world)).problems).toMatchObject([
    { subject: "load balancer kubernetes", services: ["default/web"] },
  ]);
  addNode(world, 7);
  await expectToClear(world, 0);
});

test("a Local Service's only Pod stays on a draining node", async () => {
  const world = new TestWorld({ configurations: [TWO[0]] });
  setEndpoints(world, "web", ["node-1"]);
  await world.apply(service("web", { externalTrafficPolicy: "Local" }));
  changeNode(world, "node-1", SCALE_IN);
  await world.runFor(120);
  await expectProblems(world, []);
  await world.runFor(180);
  await expectProblems(world, ["NodesDeparting warning platform"]);
  setEndpoints(world, "web", ["node-0"]);
  await expectToClear(world, 0);
});
