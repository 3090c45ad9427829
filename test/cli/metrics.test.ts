import { expect, test, vi } from "vitest";
import { PROBLEM_KINDS } from "../../shared/health/problem.ts";
import { answerStatus } from "../../shared/operator/commands/inspect.ts";
import { readFacts } from "../../shared/operator/commands/operator.ts";
import { clusterView } from "../../shared/operator/views/cluster.ts";
import { metricFamilies } from "../../shared/operator/views/metrics.ts";
import { endpointSlice, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";
import { operatorOf } from "./world-operator.ts";

const TYPO = service("typo", { annotations: { "azure-load-balancer-tcp-idle-timeout": "soon" } });

/** Values by series, without the label of the one cluster. */
async function scrape(world: TestWorld, operator = operatorOf(world)[0]) {
  const { status, headers, body } = await answerStatus(operator, { format: "prometheus", accept: null });
  expect([status, headers["content-type"]]).toEqual([200, "text/plain; version=0.0.4; charset=utf-8"]);
  const samples = [...body.matchAll(/^(\w+)\{cluster="test",?(.*)\} (\S+)$/gm)];
  return Object.fromEntries(
    samples.map(([, name, labels, value]) => [
      labels ? `${name}{${labels}}` : name!,
      Number(value!.replace("Inf", "Infinity")),
    ]),
  );
}

const local = (name: string) => [
  service(name, { externalTrafficPolicy: "Local" }),
  endpointSlice(name, name, { "node-1": true, "node-2": true }),
];

test("a scrape counts Services and rules, and asks nothing of the cluster or Azure", async () => {
  const world = new TestWorld();
  await world.apply(service("web"), service("shop"), TYPO);
  const [operator, clients] = operatorOf(world);
  const touched = vi.fn();
  clients.cluster = clients.cloud = new Proxy({}, { get: touched });

  expect(await scrape(world, operator)).toMatchObject({
    berth_storage_readable: 1,
    'berth_services{phase="serving"}': 2,
    'berth_services{phase="unplaced"}': 1,
    'berth_services{phase="deleting"}': 0,
    'berth_configuration_rules{configuration="kubernetes"}': 2,
    'berth_configuration_max_rules{configuration="kubernetes"}': world.config.clusters[0]!.configurations[0]!.maxRules,
  });
  expect(touched).not.toHaveBeenCalled();
});

test("own pools are summed, and more Services add no series", async () => {
  const nodes = [1, 2, 3].map((i) => ({ name: `node-${i}`, pool: "system", ips: [`10.224.0.${i + 10}`] }));
  const world = new TestWorld({ configurations: [{ name: "kubernetes", primaryVMSet: "system" }] }, { nodes });
  await world.apply(service("web"), ...local("one"));
  const before = await scrape(world);
  await world.apply(...local("two"), TYPO, {
    ...world.node(nodes[2]!),
    spec: { taints: [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" }] },
  });
  const after = await scrape(world);

  expect(Object.keys(after).sort()).toEqual(Object.keys(before).sort());
  expect(after).toMatchObject({
    'berth_pool_members{load_balancer="kubernetes",pool="kubernetes",state="up"}': 2,
    'berth_pool_members{load_balancer="kubernetes",pool="kubernetes",state="down"}': 1,
    'berth_pool_members{load_balancer="kubernetes",pool="(own)",state="up"}': 4,
  });
});

test("each kind, severity and owner of problem has a series, which counts the view's list", async () => {
  const facts = await readFacts(...operatorOf(new TestWorld()));
  const mistake: any = { kind: "ServiceFailing", severity: "warning", owner: "tenant" };
  const view = { ...clusterView(facts, undefined), problems: [mistake, mistake, { ...mistake, owner: "platform" }] };
  const { samples } = metricFamilies([{ cluster: "test", reading: { facts, view } }]).find(
    ({ name }) => name === "berth_problems",
  )!;

  expect(samples).toHaveLength(PROBLEM_KINDS.length * 4);
  expect(samples.filter(({ value }) => value > 0)).toEqual([
    { labels: { cluster: "test", ...mistake, owner: "platform" }, value: 1 },
    { labels: { cluster: "test", ...mistake }, value: 2 },
  ]);
});

test("the heartbeat's age is infinite until a sweep finishes, and grows while sweeps fail", async () => {
  const world = new TestWorld();
  const age = async () => (await scrape(world)).berth_heartbeat_age_seconds;
  expect(await age()).toBe(Infinity);
  const refuse = () => vi.spyOn(world.cluster, "listServices").mockRejectedValue(new Error("No answer."));
  const refusing = refuse();
  await world.runFor(130);
  expect(await age()).toBe(Infinity);
  refusing.mockRestore();
  await world.runFor(130);
  expect(await age()).toBeLessThanOrEqual(60);
  refuse();
  await world.runFor(300);
  expect(await age()).toBeGreaterThanOrEqual(300);
});

test("an old typo does not hide how long another Service has been pending", async () => {
  const world = new TestWorld();
  const age = async () => (await scrape(world)).berth_oldest_pending_service_age_seconds;
  await world.apply(TYPO);
  await world.runFor(600);
  expect(await age()).toBe(0);
  world.put(service("web"));
  await world.runFor(1);
  const [operator] = operatorOf(world);
  const later = { ...operator, clock: { ...operator.clock, now: () => world.clock.now() + 100_000 } };
  expect((await scrape(world, later)).berth_oldest_pending_service_age_seconds).toBeCloseTo(101, -1);
  await world.settle();
  expect(await age()).toBe(0);
});

test.each([
  ["the table is missing", { hasTable: async () => false }],
  ["storage refuses", { hasTable: () => Promise.reject(new Error("403")) }],
  ["the rows cannot be listed", { store: { list: () => Promise.reject(new Error("500")) } }],
])("when %s, a scrape says so and gives no zeroes", async (_, fault: any) => {
  const world = new TestWorld();
  await world.apply(service("web"));
  const [operator] = operatorOf(world);
  expect(await scrape(world, { ...operator, storage: { ...operator.storage, ...fault } })).toEqual({
    berth_storage_readable: 0,
  });
});

test.each([
  [3, 1, { up: 2, gone: 1 }],
  [3, 3, { up: 0, gone: 3 }],
  [60, 20, { up: 40, gone: 20 }],
  [60, 60, { up: 0, gone: 60 }],
])("of %i members whose pool cannot be written, %i lose their nodes", async (length, deleted, { up, gone }) => {
  const nodes = Array.from({ length }, (_, i) => ({
    name: `node-${i}`,
    pool: "system",
    ips: [`10.224.200.${i + 10}`],
  }));
  const world = new TestWorld({}, { nodes });
  await world.apply(service("web"));
  world.arm.inject({ when: ({ kind }) => kind === "write", refuse: { status: 403, code: "AuthorizationFailed" } });
  for (const { name } of nodes.slice(0, deleted)) world.cluster.deleteNode(name);
  await world.settle();

  expect(await scrape(world)).toMatchObject({
    'berth_pool_members{load_balancer="kubernetes",pool="kubernetes",state="up"}': up,
    'berth_pool_members{load_balancer="kubernetes",pool="kubernetes",state="gone"}': gone,
  });
  const { configurations } = clusterView(await readFacts(...operatorOf(world)), undefined);
  expect(configurations).toMatchObject([{ nodes: up }]);
});
