// Ways in which traffic stops although no Service has changed. Berth mends each, or says so wherever an operator looks.
import { beforeAll, describe, expect, test } from "vitest";
import { task } from "../../shared/state/tasks.ts";
import { berth } from "../support/cli.ts";
import { addressesOf, endpointSlice, readinessOf, reasonIs, serve, served, service } from "../support/services.ts";
import { CLUSTER, eventually, node, sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, arm } = stack;

/** The tests start each resync themselves, so that they can count them. */
const timing = { resyncSeconds: 3600, leaseSeconds: 30, backoffMaxSeconds: 1 };
const LB1 = { name: "lb1", primaryVMSet: "system" };
const LB2 = { name: "lb2", primaryVMSet: "user", nodeSelector: { matchLabels: { edge: "yes" } } };
const WEB = ["default/web"];

const nodeSpec = (number, pool = "system", labels = {}) => ({
  name: `node-${number}`,
  pool,
  ips: [`10.224.200.${10 + number}`],
  labels,
});
const critical = (kind, subject) => ({ kind, subject, severity: "critical", owner: "platform" });
const byKind = (problems) => problems.toSorted((a, b) => a.kind.localeCompare(b.kind));
const fetchStatus = (format) => fetch(`${stack.sandbox().status}&format=${format}`);

function membersOf(balancer, pool = "kubernetes") {
  const { pools } = stack.azure().loadBalancers.find(({ name }) => name === balancer);
  return pools.find(({ name }) => name === pool).addresses ?? [];
}

async function berthJson(command) {
  const { code, stdout, stderr } = await berth([command, "-o", "json", "--dir", stack.dir]);
  expect(stdout, stderr).not.toBe("");
  return { code, ...JSON.parse(stdout) };
}

/** Runs one sweep, as the timer would, and returns the lines that the alerts read. */
async function resync() {
  const from = stack.hostLogs.length;
  await stack.wake(task("sweep"));
  return eventually(() => {
    const lines = stack.hostLogs.slice(from);
    const end = lines.findIndex(({ msg }) => msg === "heartbeat");
    expect(end).not.toBe(-1);
    return { heartbeat: lines[end], logged: lines.slice(0, end).filter(({ msg }) => msg === "problem") };
  });
}

/** After one resync, the log, `status`, `doctor` and the metrics show these problems and no other. */
async function expectReported(expected, failing) {
  const { heartbeat, logged } = await resync();
  const [status, doctor, metrics] = await Promise.all([
    berthJson("status"),
    berthJson("doctor"),
    fetchStatus("prometheus").then((response) => response.text()),
  ]);
  const { problems, services } = status.clusters[0];
  const count = expected.length;

  expect(byKind(problems)).toMatchObject(expected);
  expect(services.filter(({ state }) => state !== "ready")).toMatchObject(
    failing.map((name) => ({ name, state: "failing" })),
  );
  expect(heartbeat).toMatchObject({ cluster: CLUSTER, failing: failing.length, problems: count, critical: count });
  // `status` ran later than the sweep, so an equal `since` shows that a problem keeps its time.
  expect(byKind(logged)).toMatchObject(
    byKind(problems).map(({ kind, subject, severity, owner, since, fix }) => ({
      cluster: CLUSTER,
      kind,
      subject,
      severity,
      owner,
      since,
      fix,
      ageSeconds: expect.any(Number),
      message: expect.stringMatching(/\w/),
    })),
  );
  expect(doctor.code).toBe(count > 0 ? 1 : 0);
  expect(doctor.checks.filter(({ subject }) => subject !== undefined)).toMatchObject(
    problems.map(({ kind, subject, fix }) => ({ check: kind, subject, fix, result: "failed" })),
  );
  expect(
    metrics
      .match(/^berth_problems\{.*\} \d+$/gm)
      .filter((line) => !line.endsWith(" 0"))
      .sort(),
  ).toEqual(
    expected.map(
      ({ kind }) => `berth_problems{cluster="${CLUSTER}",kind="${kind}",severity="critical",owner="platform"} 1`,
    ),
  );
}

/** Nothing is woken until the Service is Ready at its old address, and no problem is left. */
async function expectRecovery(before) {
  expect(addressesOf(await served(kube, before))).toEqual(addressesOf(before));
  await expect.poll(async () => (await (await fetchStatus("json")).json()).clusters[0].problems).toEqual([]);
  await expectReported([], []);
}

async function expectNoBackends(target, text) {
  const live = await reasonIs(kube, target, "NoBackends", text);
  expect(readinessOf(live).status).toBe("False");
}

test("a configuration's only node is deleted, as its node pool is replaced under another name", async () => {
  const only = nodeSpec(1, "user");
  await stack.reset({
    nodes: [nodeSpec(0), only],
    config: { timing, azure: { multipleStandardLoadBalancerConfigurations: [LB1, LB2] } },
  });
  const on = (name) => ({ annotations: { "azure-load-balancer-configurations": name } });
  const [web] = await Promise.all([serve(kube, service("web", on("lb2"))), serve(kube, service("other", on("lb1")))]);
  await stack.reconcile();

  await kube.create(node(nodeSpec(2, "renamed")));
  await kube.delete(node(only));
  await expectNoBackends(web, "No node backs pool kubernetes of load balancer lb2");
  await expectReported([{ ...critical("NoBackends", "load balancer lb2"), services: WEB }], WEB);

  await kube.create(node(nodeSpec(3, "user")));
  await expectRecovery(web);
  expect(membersOf("lb2")).toEqual(["10.224.200.13"]);
});

describe("the only node is replaced while", () => {
  const isPoolWrite = ({ kind, type }) => kind === "write" && type === "loadBalancers/backendAddressPools";
  const DENIED = { status: 403, code: "AuthorizationFailed" };

  let web;
  let replaced = 0;

  beforeAll(async () => {
    await stack.reset({ nodes: [nodeSpec(0)], config: { timing } });
    web = await serve(kube, service("web"));
    await stack.reconcile();
  });

  test.each([
    ["pool writes are forbidden", isPoolWrite, DENIED, "Azure permissions"],
    ["pool writes meet a lock", isPoolWrite, { status: 409, code: "ScopeLocked" }, "Azure locks"],
    ["every Azure call is refused", () => true, DENIED, "Azure permissions"],
  ])("%s", async (_, when, refuse, cause) => {
    const [old, successor] = [nodeSpec(replaced), nodeSpec(++replaced)];
    const fault = arm.inject({ when, refuse });
    await kube.create(node(successor));
    await kube.delete(node(old));
    await expectNoBackends(web, "Berth cannot update the pool");
    await expectReported(
      [critical("AzureAccess", cause), { ...critical("NoBackends", "load balancer kubernetes"), services: WEB }],
      WEB,
    );
    expect(membersOf("kubernetes")).toEqual(old.ips);

    fault.remove();
    await expectRecovery(web);
    expect(membersOf("kubernetes")).toEqual(successor.ips);
  });
});

test("with slow writes, a Local Service whose Pod never stops moving does not hold up another's pool", async () => {
  await stack.reset({ config: { timing, azure: { multipleStandardLoadBalancerConfigurations: [LB1] } } });
  const movePod = (name, number) => kube.apply(endpointSlice(name, name, { [`node-${number}`]: true }));
  const [, quiet] = await Promise.all(
    ["busy", "quiet"].map(async (name) => {
      await movePod(name, 0);
      return serve(kube, service(name, { externalTrafficPolicy: "Local" }));
    }),
  );
  await stack.reconcile();

  arm.latencyMs = 1000;
  const start = stack.armWrites().length;
  const written = () =>
    stack
      .armWrites()
      .slice(start)
      .map(({ name }) => name);
  const busyWrites = () => written().filter((name) => name === "lb1/default-busy").length;
  // The Pod moves on as each write of its pool begins, so that pool differs again whenever a write ends.
  const keepMovingUntil = (isDone) =>
    eventually(async () => {
      if (isDone()) return;
      await movePod("busy", (busyWrites() + 1) % 3);
      throw new Error(`Only these pools were written: ${written().join(", ")}`);
    });
  await keepMovingUntil(() => busyWrites() >= 2);

  // The busy Pod's next move comes after this one, so no write from here on is decided without knowing of it.
  await movePod("quiet", 1);
  await keepMovingUntil(() => written().length >= 5);
  expect(written().slice(2, 4).sort()).toEqual(["lb1/default-busy", "lb1/default-quiet"]);
  expect(written()[4]).toBe("lb1/default-busy");
  expect(membersOf("lb1", "default-quiet")).toEqual(["10.224.200.11"]);
  await expectReported([], []);
  expect(await kube.get(quiet)).toEqual(quiet);
});

const CONTROL_PLANE = nodeSpec(0, "system", { "node-role.kubernetes.io/control-plane": "" });

test("with only control-plane nodes, and excludeMasterFromStandardLB false, Berth serves from them", async () => {
  await stack.reset({ nodes: [CONTROL_PLANE], config: { timing, azure: { excludeMasterFromStandardLB: false } } });
  await serve(kube, service("web"));
  await stack.reconcile();
  expect(membersOf("kubernetes")).toEqual(["10.224.200.10"]);
  await expectReported([], []);
});

test("with only control-plane nodes, by default there are no backends until a worker joins", async () => {
  await stack.reset({ nodes: [CONTROL_PLANE], config: { timing } });
  const web = await kube.apply(service("web"));
  await expectNoBackends(web, "excludeMasterFromStandardLB");
  await expectReported([{ ...critical("NoBackends", "load balancer kubernetes"), services: WEB }], WEB);
  expect(membersOf("kubernetes")).toEqual([]);

  const before = await kube.get(web);
  await kube.create(node(nodeSpec(1)));
  await expectRecovery(before);
  expect(membersOf("kubernetes")).toEqual(["10.224.200.11"]);
});
