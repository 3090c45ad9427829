import { expect, test } from "vitest";
import { configOf, loadCase, Replay } from "../support/cases.ts";
import {
  addressesOf,
  azureNameOf,
  eventsOf,
  INTERNAL,
  port,
  readinessOf,
  remove,
  serve,
  served,
  service,
} from "../support/services.ts";
import { CLUSTER, eventually, node, sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, azure } = stack;
const STANDARD_FINALIZER = "service.kubernetes.io/load-balancer-cleanup";

const balancer = () => azure().loadBalancers?.[0];
const rules = () => balancer()?.rules.map(({ protocol, frontendPort }) => `${protocol}/${frontendPort}`);
const members = () => balancer()?.pools[0].addresses;
const allowedTraffic = () =>
  azure()
    .securityRules?.map(({ protocol, sources, ports }) => `${protocol} ${sources} ${ports}`)
    .sort();

test.each(["public-lifecycle", "internal-lifecycle"])("%s goes as recorded, and leaves no record", async (name) => {
  const recorded = loadCase(name);
  await stack.reset({ config: configOf(recorded), nodes: recorded.nodes });
  const replay = new Replay();

  for (const step of recorded.steps) {
    for (const manifest of step.apply ?? []) await kube.apply(replay.fill(manifest));
    for (const manifest of step.delete ?? []) await kube.delete(manifest);
    await eventually(async () => replay.check(step.expect, azure(), await kube.list("/api/v1/services")));
  }

  // The record goes after the finalizer.
  await expect.poll(async () => (await stack.state()).services.size).toBe(0);
  const recordedWrites = recorded.steps.flatMap((step) => Object.values(step.expect.armWrites));
  expect(stack.armWrites().length).toBeLessThanOrEqual(recordedWrites.reduce((sum, count) => sum + count));
});

test("in beside mode, only a Service of Berth's class is served, and status, Events and log tell of it", async () => {
  await stack.reset({ config: { mode: "beside", clusterName: undefined } });
  const theirs = await kube.create(service("theirs"));
  const foreign = await kube.create(service("foreign", { loadBalancerClass: "example.com/other" }));

  const ours = await serve(kube, service("ours", { loadBalancerClass: "berth.dev/azure" }));

  const [address] = addressesOf(ours);
  const message = `Serving on load balancer berth-local at ${address}.`;
  expect(ours.metadata.finalizers).toEqual(["berth.dev/cleanup"]);
  expect(readinessOf(ours)).toMatchObject({ status: "True", reason: "Ready", message });
  expect(azure()).toMatchObject({
    loadBalancers: [
      { name: "berth-local", tags: { "berth-cluster": expect.any(String) }, rules: [{ disableOutboundSnat: true }] },
    ],
    publicIPs: [{ name: `berth-local-${azureNameOf(ours)}`, address }],
    securityRules: [{ name: expect.stringMatching(/^berth-local/), destinations: [address] }],
  });
  await stack.reconcile();
  expect(await eventsOf(kube, ours)).toMatchObject([
    { type: "Normal", reason: "EnsuredLoadBalancer", message, count: 1 },
  ]);
  const context = { cluster: CLUSTER, invocationId: expect.stringMatching(/^[\da-f-]{36}$/) };
  expect(stack.logged(message)).toMatchObject([{ ...context, step: "service", key: "default/ours" }]);
  expect(stack.logged("writing")).toContainEqual(
    expect.objectContaining({ ...context, step: "balancer", key: "berth-local" }),
  );

  await remove(kube, ours);

  expect(azure()).toEqual({});
  await expect.poll(() => eventsOf(kube, ours, "DeletedLoadBalancer")).toHaveLength(1);
  expect([await kube.get(theirs), await kube.get(foreign)]).toEqual([theirs, foreign]);
  expect(await eventsOf(kube, theirs)).toEqual([]);
});

test("events alone carry every edit and node change to Azure, and the address stays", async () => {
  await stack.reset({ config: { timing: { resyncSeconds: 3600 } } });
  const ports = [port(53, "UDP"), port(53), port(443)];
  const created = await serve(kube, service("dns", { ports }));
  expect(created.metadata.finalizers).toEqual([STANDARD_FINALIZER]);
  expect(rules()).toEqual(["Tcp/443", "Tcp/53", "Udp/53"]);
  expect(allowedTraffic()).toEqual(["Tcp Internet 443,53", "Udp Internet 53"]);

  const narrowed = { ports: [port(53, "UDP"), port(853)], loadBalancerSourceRanges: ["192.0.2.0/24"] };
  await kube.patch(created, { spec: narrowed });
  await expect.poll(rules).toEqual(["Tcp/853", "Udp/53"]);
  await expect.poll(allowedTraffic).toEqual(["Tcp 192.0.2.0/24 853", "Udp 192.0.2.0/24 53"]);

  const { spec } = await kube.patch(created, { spec: { externalTrafficPolicy: "Local" } });
  await expect
    .poll(() => balancer()?.probes)
    .toMatchObject([{ protocol: "Http", port: spec.healthCheckNodePort, requestPath: "/healthz" }]);

  await kube.create(node({ name: "node-3", pool: "user", ips: ["10.224.200.13"] }));
  await kube.delete("/api/v1/nodes/node-0");
  await kube.patch("/api/v1/nodes/node-1", {
    metadata: { labels: { "node.kubernetes.io/exclude-from-external-load-balancers": "true" } },
  });
  await expect.poll(members).toEqual(["10.224.200.12", "10.224.200.13"]);
  expect(addressesOf(await served(kube, created))).toEqual(addressesOf(created));

  await kube.patch(created, { spec: { type: "ClusterIP", loadBalancerSourceRanges: null } });
  await expect.poll(async () => (await kube.get(created)).metadata.finalizers).toBeUndefined();
  expect(azure()).toEqual({});
  expect(readinessOf(await kube.get(created))).toBeUndefined();

  await serve(kube, service("dns", { annotations: INTERNAL }), "kubernetes-internal");
  expect(azure().publicIPs).toBeUndefined();
});

test("without the relay, the timer finds a creation, an edit and a deletion", async () => {
  await stack.reset({ config: { timing: { resyncSeconds: 1 } } });
  await stack.stopRelay();
  stack.eventGrid.dropDeliveries("cluster", true);

  const web = await serve(kube, service("web"));
  await kube.patch(web, { spec: { ports: [port(8080)] } });
  await expect.poll(rules).toEqual(["Tcp/8080"]);
  await remove(kube, web);

  expect(azure()).toEqual({});
});
