// The API server can refuse each of Berth's writes to a Service.
import { expect, test } from "vitest";
import { ingressOf } from "../../shared/kubernetes/objects.ts";
import { explain } from "../../shared/operator/views/explanation.ts";
import { lookupOf } from "../../shared/operator/views/service.ts";
import { ClusterError } from "../../shared/ports.ts";
import { INTERNAL, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const WRITES: Record<string, (call: any) => boolean> = {
  finalizer: ({ method, args }) => method === "patchService" && args[1].finalizers !== undefined,
  status: ({ method, args }) => method === "patchService" && args[1].status !== undefined,
  address: ({ method, args }) =>
    method === "patchService" && args[1].status?.loadBalancer.ingress.length > ingressOf(args[0]).length,
  event: ({ method }) => method === "recordEvent",
  all: ({ port, isWrite }) => port === "cluster" && isWrite,
};
const ANSWERS: [number, string][] = [
  [422, "ValidatingAdmissionPolicy 'frozen' denied request"],
  [403, 'User "berth" cannot patch resource "services/status"'],
  [500, 'Internal error occurred: failed calling webhook "gate.example.com"'],
];

/** Returns the times of the refused requests. */
function refuse(world: TestWorld, write: string, [status, words] = ANSWERS[0]!) {
  const times: number[] = [];
  world.intercept = (call, phase) => {
    if (phase !== "before" || !WRITES[write]!(call)) return undefined;
    times.push(world.clock.now());
    return { error: new ClusterError(status, words) };
  };
  return times;
}

function explained(world: TestWorld) {
  const { clusters, timing } = world.config;
  const facts = { config: clusters[0]!, timing, state: world.state(), now: world.clock.now() };
  return explain(facts, "default/web", lookupOf(world.live("web")));
}

async function tenNoisyMinutes(world: TestWorld) {
  for (let i = 0; i < 60; i++) {
    world.annotate("web", { "example.com/noise": String(i) });
    await world.runFor(10);
  }
}

async function lift(world: TestWorld) {
  world.intercept = undefined;
  await world.runFor(world.config.timing.backoffMaxSeconds + 30);
  expect(world.state().heartbeat!.failing).toBe(0);
}

async function started(...manifests: object[]) {
  const world = new TestWorld({ timing: { driftSeconds: 3600 } });
  await world.settle();
  await world.apply(...manifests);
  return world;
}

test.each(ANSWERS)("a finalizer that cannot be added (%i) is reported, and Azure is not asked", async (...answer) => {
  const world = await started();
  const address = world.ownIp("mine");
  await world.settle();
  const times = refuse(world, "finalizer", answer);
  const requests = world.arm.requests.length;
  world.put(service("web", { loadBalancerIP: address }));
  await tenNoisyMinutes(world);
  expect(world.arm.requests.slice(requests)).toEqual([]);
  expect(times.length).toBeLessThan(10);
  expect(world.says("web")).toMatch(/^KubernetesRefused: Kubernetes refused to add/);
  expect(world.events("web", "SyncLoadBalancerFailed")).toMatchObject([{ count: times.length }]);
  expect(explained(world)).toMatchObject({
    state: "failing",
    message: expect.stringContaining(answer[1]),
    advice: expect.stringContaining("admission policy"),
  });
  expect(world.state().heartbeat!.failing).toBe(1);
  await lift(world);
  expect([world.place("web"), world.address("web")]).toEqual(["kubernetes", address]);
});

test.each(ANSWERS)("the record outlives a finalizer that cannot be removed (%i)", async (...answer) => {
  const world = await started(service("web"));
  const times = refuse(world, "finalizer", answer);
  await world.delete("web");
  const requests = world.arm.requests.length;
  await tenNoisyMinutes(world);
  expect(world.arm.requests.slice(requests)).toEqual([]);
  expect(times.length).toBeLessThan(10);
  expect(world.says("web")).toMatch(/^KubernetesRefused: Kubernetes refused to remove/);
  expect([explained(world).state, world.state().heartbeat!.failing, world.address("web")]).toEqual([
    "failing",
    1,
    undefined,
  ]);

  const before = times.length;
  world.annotate("web", { "berth.dev/retry": "now" });
  await world.runFor(2);
  expect(times.length).toBe(before + 1);
  await lift(world);
  expect([world.live("web"), world.state().services.size]).toEqual([undefined, 0]);
});

test.each([
  // An attempt at a new address is two patches: the address, then the condition alone.
  ["status", /^undefined/, 1, 20],
  ["address", /^KubernetesRefused: .*frozen/, 1, 10],
  ["event", /^Ready: .*refused to record an Event.*frozen/, 0, 10],
  ["all", /^undefined/, 0, 30],
])("a refusal of %s backs off, shows where it can, and ends by itself", async (write, condition, events, most) => {
  const world = await started();
  const times = refuse(world, write);
  world.put(service("web"));
  await tenNoisyMinutes(world);
  expect(times.length).toBeLessThan(most);
  expect(world.says("web")).toMatch(condition);
  expect(world.cluster.events.map(({ reason }) => reason)).toEqual(Array(events).fill("SyncLoadBalancerFailed"));
  expect([explained(world).failure?.reason, world.state().heartbeat!.failing]).toEqual(["KubernetesRefused", 1]);
  await lift(world);
  expect(world.says("web")).toBe(`Ready: Serving on load balancer kubernetes at ${world.address("web")}.`);
  expect(world.events("web", "EnsuredLoadBalancer")).toMatchObject([{ count: 1 }]);
});

test("an edit is tried at once", async () => {
  const world = await started();
  refuse(world, "finalizer");
  world.put(service("web"));
  await world.runFor(400);
  expect(world.says("web")).toMatch(/^KubernetesRefused/);
  world.intercept = undefined;
  await world.apply(service("web", { labels: { exempt: "true" } }));
  expect(world.place("web")).toBe("kubernetes");
});

test.each(["status", "event"])("a refusal of %s does not hold up a deletion", async (write) => {
  const world = await started();
  refuse(world, write);
  world.put(service("web"));
  await world.runFor(400);
  await world.delete("web");
  expect([world.live("web"), world.state().services.size]).toEqual([undefined, 0]);
});

test("a flip keeps its old side until the new address is in status", async () => {
  const world = await started(service("web"));
  const times = refuse(world, "status");
  world.put(service("web", { annotations: INTERNAL }));
  await tenNoisyMinutes(world);
  expect([world.balancer("kubernetes") !== undefined, times.length < 20]).toEqual([true, true]);
  await lift(world);
  expect(world.place("web")).toBe("kubernetes-internal");
});

test("the removal of a condition from a Service of another type backs off", async () => {
  const world = await started();
  const times = refuse(world, "status");
  const status = { conditions: [{ type: "LoadBalancerReady", status: "False", reason: "AzureUnavailable" }] };
  const live = world.cluster.applyService(service("web", { type: "ClusterIP" }));
  world.cluster.store({ ...live, status } as any);
  await tenNoisyMinutes(world);
  expect(times.length).toBeLessThan(10);
  await lift(world);
  expect([world.live("web").status.conditions, world.state().services.size]).toEqual([[], 0]);
});
