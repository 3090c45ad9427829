// What the alerts and gauges are told: nothing that is over or routine, and nothing hidden behind older problems.
import { expect, test } from "vitest";
import { failureOf } from "../../shared/azure/errors.ts";
import { countServices } from "../../shared/health/heartbeat.ts";
import { firstSeenTimes, problemsOf } from "../../shared/health/problems.ts";
import { logProblems } from "../../shared/health/step-log.ts";
import { readFacts } from "../../shared/operator/commands/operator.ts";
import { clusterView } from "../../shared/operator/views/cluster.ts";
import { metricFamilies } from "../../shared/operator/views/metrics.ts";
import { simulate } from "../../sandbox/simulation/simulate.ts";
import { operatorOf } from "../cli/world-operator.ts";
import { port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const factsOf = (world): Promise<any> => readFacts(...operatorOf(world));
const listed = async (world) => problemsOf(await factsOf(world)).map(({ kind, owner }) => `${kind} ${owner}`);
const ports = (count) => Array.from({ length: count }, (_, i) => port(1000 + i));
const INTERNAL = { "azure-load-balancer-internal": "true" };
const samplesOf = (facts, metric) =>
  metricFamilies([{ cluster: "test", reading: { facts, view: clusterView(facts, undefined) } }]).find(
    ({ name }) => name === metric,
  )?.samples;

async function serving(...services) {
  const world = new TestWorld();
  await world.apply(...services);
  await world.runFor(130);
  return world;
}

function withFailure(facts, status, code, text = "Text.") {
  const failure = failureOf({ type: "response", status, code, text }, "it");
  const writer = { status: { type: "idle" }, targets: { pool: { backoff: { failure, attempts: 1 } } } };
  const writers = { ...facts.state.writers, balancers: new Map([["lb1", writer]]) };
  return { ...facts, state: { ...facts.state, writers } };
}

/** The same records, `ms` after a sweep has seen them. */
function afterSweep(facts, ms) {
  const now = facts.now + ms;
  const heartbeat = { ...facts.state.heartbeat, at: now, firstSeen: firstSeenTimes(facts) };
  return { ...facts, now, state: { ...facts.state, heartbeat } };
}

test("a failed write that removed the last Service's security rules does not stay a problem", async () => {
  expect((await simulate(30084)).failure).toBeUndefined();
});

test("old problems hide neither a new one, nor a shared cause, nor the other owner's", () => {
  const problem = (owner, subject, since): any => ({ owner, subject, since: new Date(since).toISOString() });
  const many = (owner) => Array.from({ length: 60 }, (_, i) => problem(owner, `Service ${owner}/s${i}`, 1000));
  const lines: any[] = [];
  const last = [problem("platform", "orphans", 0), problem("tenant", "Service shop/new", 2000)];
  const log: any = { warn: (fields) => lines.push(fields) };
  logProblems(log, [...many("platform"), last[0], ...many("tenant"), last[1]], 3000);
  expect(lines.map(({ subject }) => subject)).toEqual(expect.arrayContaining(["orphans", "Service shop/new"]));
  expect([lines.length, lines.at(-1)]).toEqual([101, { count: 22 }]);
});

test.each([
  ["alone", 151, [], "ServiceFailing tenant"],
  ["beside another Service", 100, [service("other", { ports: ports(101) })], "RuleCapacity platform"],
])("a flip that passes Azure's limit %s", async (_, count, others, expected) => {
  const world = await serving(service("web", { ports: ports(count) }), ...others);
  await world.apply(service("web", { ports: ports(count), annotations: INTERNAL }));
  expect(await listed(world)).toEqual([expected]);
});

test.each([
  [500, "InternalServerError", "Azure Resource Manager"],
  [429, "TooManyRequests", "Azure request limits"],
])("one %s is a problem only once it has lasted", async (status, code, subject) => {
  const facts = withFailure(await factsOf(await serving()), status, code);
  expect(problemsOf(facts)).toEqual([]);
  expect(problemsOf(afterSweep(facts, 60_000))).toMatchObject([
    { kind: "AzureAccess", severity: "warning", owner: "platform", subject },
  ]);
});

test("Azure's own text is in the message, so the fix stays the same when it changes", async () => {
  const facts = await factsOf(await serving());
  const [first, second] = ["Trace 1.", "Trace 2."].map(
    (text) => problemsOf(withFailure(facts, 400, "Novel", text))[0]!,
  );
  expect(first!.fix).toBe(second!.fix);
  expect(second!.message).toContain("Trace 2.");
});

test("a wait that no edit began counts from when a sweep first saw it", async () => {
  const served = await factsOf(await serving(service("web")));
  const [record]: any = served.state.services.values();
  const claim = { ...record.claim, changedAt: served.now - 30 * 86_400_000 };
  const services = new Map([[record.name, { ...record, claim, balancers: {} }]]);
  const facts = { ...served, state: { ...served.state, services } };
  const ages = (at) => [
    samplesOf(at, "berth_oldest_pending_service_age_seconds")![0]!.value,
    countServices(at).oldestPendingSeconds,
  ];
  expect(samplesOf(facts, "berth_oldest_pending_service_age_seconds")).toMatchObject([{ value: 0 }]);
  expect(ages(afterSweep(facts, 300_000))).toEqual([300, 300]);
});

test("the heartbeat's oldest wait includes a failing Service's, from its edit", async () => {
  const world = await serving(service("typo", { annotations: { "azure-load-balancer-tcp-idle-timeout": "3" } }));
  await world.runFor(600);
  const { state } = await factsOf(world);
  const { changedAt } = state.services.get("default/typo").claim;
  expect(state.heartbeat.oldestPendingSeconds).toBe(Math.round((state.heartbeat.at - changedAt) / 1000));
});

test("the security group's use of each limit has gauges", async () => {
  const world = await serving(service("web"));
  await world.runFor(600);
  const facts = await factsOf(world);
  const byLimit = (metric) => samplesOf(facts, metric)?.map(({ labels, value }) => `${labels.resource} ${value}`);
  expect(byLimit("berth_security_group_used")).toEqual(["rules 1", "sources 1", "destinations 1"]);
  expect(byLimit("berth_security_group_limit")).toEqual(["rules 1000", "sources 4000", "destinations 4000"]);
});
