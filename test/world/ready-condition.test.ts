// What LoadBalancerReady says when one failure follows another, and when it no longer applies.
import { expect, test } from "vitest";
import { INTERNAL, port, readinessOf, service } from "../support/services.ts";
import { idOf, TestWorld, TWO } from "../support/world.ts";

test("the condition shows Azure's rejection of the load balancer, not the Service's earlier server error", async () => {
  const world = new TestWorld({ configurations: [TWO[0]!] });
  await world.apply(service("web", { annotations: INTERNAL }));
  const edited = { annotations: INTERNAL, ports: [port(81)] };
  world.arm.inject({
    when: ({ type, body }) => type === "loadBalancers" && JSON.stringify(body ?? "").includes('"frontendPort":81'),
    fail: { code: "InternalServerError" },
  });
  world.put(service("web", edited));
  // Only a server error that keeps coming back is put down to the Service.
  await world.runFor(60);
  expect(world.says("web")).toMatch(/^AzureUnavailable/);

  world.arm.clearFaults();
  world.arm.inject({ when: ({ kind }) => kind === "write", refuse: { status: 400, code: "PortNotAllowed" } });
  world.arm.setFailed(idOf("loadBalancers/lb1-internal"));
  // This edit waits for a new pool, which a Failed load balancer does not get, so no rejection is put down to it.
  world.put(service("web", { ...edited, externalTrafficPolicy: "Local" }));
  await world.runFor(300);
  expect(world.says("web")).toMatch(/^AzureRejected: .* with PortNotAllowed/);
});

test.each([
  ["at once", [20], 20],
  ["by the next resync if the event is lost", [], 130],
])(
  "a Service that failed before its finalizer was added loses the condition as a ClusterIP, %s",
  async (_, delays, seconds) => {
    const world = new TestWorld();
    world.arm.inject({ when: () => true, refuse: { status: 403 } });
    await world.apply(service("web"));
    expect(world.says("web")).toMatch(/^AzureUnavailable/);
    expect(world.live("web").metadata.finalizers ?? []).toEqual([]);

    world.route = (channel) => (channel === "clusterEvent" ? delays : [20]);
    world.put(service("web", { type: "ClusterIP" }));
    world.arm.clearFaults();
    await world.runFor(seconds);
    expect(readinessOf(world.live("web"))).toBeUndefined();
  },
);
