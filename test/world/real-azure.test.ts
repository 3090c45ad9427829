// What recordings and reports of Azure show, and a quick, consistent mock hides.
import { describe, expect, test } from "vitest";
import { problemsOf } from "../../shared/health/problems.ts";
import { diagnose } from "../../shared/operator/commands/doctor.ts";
import { explain } from "../../shared/operator/views/explanation.ts";
import { lookupOf } from "../../shared/operator/views/service.ts";
import { operatorOf } from "../cli/world-operator.ts";
import { endpointSlice, INTERNAL, port, service } from "../support/services.ts";
import { configWith, idOf, TestWorld, TWO } from "../support/world.ts";

const namesOf = (count: number) => Array.from({ length: count }, (_, i) => `s${i}`);
const allReady = (world: TestWorld, names: string[]) => names.every((name) => world.place(name));
const factsOf = (world: TestWorld) => ({
  config: world.config.clusters[0]!,
  timing: world.config.timing,
  state: world.state(),
  now: world.clock.now(),
});
const problemsIn = (world: TestWorld) => problemsOf(factsOf(world));
const isBalancerWrite = ({ kind, type }: any) => kind === "write" && type === "loadBalancers";

describe("Microsoft.Network's throttle", () => {
  test("with 50 Services and 240 s to wait, only the writes under way are sent, and no other writer is blamed", async () => {
    const world = new TestWorld({}, { hosts: 3 });
    const names = namesOf(50);
    await world.settle();
    world.arm.throttleNetwork(240);
    const start = world.clock.now();
    for (const [i, name] of names.entries()) world.put(service(name, { annotations: i % 5 ? {} : INTERNAL }));
    await world.runFor(5);
    expect(problemsIn(world)).toMatchObject([{ kind: "AzureAccess", subject: "Azure request limits" }]);
    await world.runFor(95);
    // Neither an edit, a request to retry nor a restart ends the wait.
    world.annotate("s1", { "berth.dev/retry": "1" });
    world.put(service("s2", { ports: [port(81)] }));
    world.start();
    await world.runFor(135);

    const [first, ...rest] = world.writes();
    expect(rest.filter(({ at }) => at > first!.at + 100)).toEqual([]);
    expect(rest.length).toBeLessThanOrEqual(16);
    expect(world.says("s1")).toBe(
      "AzureThrottled: Azure is throttling this subscription. Berth waits as long as Azure asks.",
    );
    await world.until(() => allReady(world, names), 30);
    expect(world.writes().find(({ status }) => status < 300)!.at).toBeGreaterThanOrEqual(start + 240_000);
  });

  test("a 429 for a busy resource waits for its Retry-After too, but stops no other resource", async () => {
    const world = new TestWorld();
    const details = [{ code: "RetryableErrorDueToAnotherOperation", message: "Busy." }];
    const refuse = { status: 429, code: "RetryableError", details, retryAfter: 15 };
    world.arm.inject({ when: isBalancerWrite, refuse, times: 1 });
    world.put(service("web"));
    await world.runFor(6);
    world.annotate("web", { "berth.dev/retry": "1" });
    await world.until(() => world.place("web"));
    const [refused, next] = world.writes("loadBalancers");
    expect(next!.at - refused!.at).toBeGreaterThanOrEqual(15_000);
    expect(world.writes("networkSecurityGroups")[0]!.at).toBeLessThan(refused!.at + 1000);
  });

  test("a deleted Service stops saying that it is throttled once it is not", async () => {
    const world = new TestWorld();
    await world.apply(service("web"));
    world.arm.throttleNetwork(5);
    world.cluster.deleteService("default/web");
    await world.until(() => world.says("web").startsWith("AzureThrottled"));
    await world.until(() => world.says("web").startsWith("Deleting"), 8);
  });

  test("doctor says to wait, and not to sign in", async () => {
    const world = new TestWorld();
    await world.settle();
    world.arm.throttleNetwork(240, "reads");
    const checks = await diagnose(operatorOf(world)[0], undefined);
    expect(checks.find(({ check }) => check === "azure")).toMatchObject({
      result: "failed",
      fix: expect.stringMatching(/^Wait/),
    });
  });

  test.each([1000, 9000])("at most 40 public IP operations of %i ms run at once", async (latencyMs) => {
    const world = new TestWorld();
    const names = namesOf(100);
    world.arm.latencyMs = latencyMs;
    for (const name of names) world.put(service(name));
    await world.until(() => allReady(world, names));
    const starts = world.writes("publicIPAddresses").map(({ at }) => at);
    const running = starts.map((at) => starts.filter((other) => other <= at && other > at - latencyMs).length);
    expect([starts.length, Math.max(...running)]).toEqual([100, 40]);
  });
});

test.each([
  [403, "AuthorizationFailed", "Azure permissions", /identity/],
  [403, "DenyAssignmentAuthorizationFailed", "Azure deny assignments", /deny assignment.*whatever roles.*lockdown/],
  [409, "ScopeLocked", "Azure locks", /^(?!.*role).*A lock forbids/],
  [409, "ReadOnlyDisabledSubscription", "Azure subscription", /subscription is disabled/],
])("%i %s has a cause and a fix of its own, on the Service and as a problem", async (status, code, subject, fix) => {
  const world = new TestWorld();
  world.arm.inject({ when: ({ kind }) => kind === "write", refuse: { status, code } });
  await world.apply(service("web"));
  expect(world.says("web")).toMatch(fix);
  expect(explain(factsOf(world), "default/web", lookupOf(world.live("web"))).advice).toMatch(
    code === "AuthorizationFailed" ? /access/ : fix,
  );
  expect(problemsIn(world)).toMatchObject([
    { kind: "AzureAccess", severity: "critical", subject, fix: expect.stringMatching(fix) },
  ]);
});

describe("a load balancer is not written while a public IP that it names is", () => {
  const LABEL = { "azure-dns-label-name": "shop" };

  test.each([
    ["one edit changes both", [service("web", { annotations: LABEL, ports: [port(81)] })]],
    [
      "another Service arrives",
      [service("web", { annotations: LABEL }), service("more", { annotations: { "azure-pip-name": "own" } })],
    ],
  ])("when %s", async (_, manifests) => {
    const world = new TestWorld({}, { hosts: 2 });
    world.ownIp("own");
    await world.apply(service("web"));
    world.arm.latencyMs = 4000;
    const before = world.writes().length;
    for (const manifest of manifests) {
      world.put(manifest);
      await world.runFor(1);
    }
    await world.settle();
    const writes = world.writes().slice(before);
    const address = writes.find(({ type }) => type === "publicIPAddresses")!;
    expect(writes.filter(isBalancerWrite).map(({ at }) => at >= address.at + 4000)).toEqual([true]);
    expect(
      allReady(
        world,
        manifests.map(({ metadata }) => metadata.name),
      ),
    ).toBe(true);
  });

  test("but after two minutes Azure is asked, and the waiting Service says what is in its way", async () => {
    const world = new TestWorld();
    await world.apply(service("web"), service("api"));
    world.arm.latencyMs = 400_000;
    await world.apply(service("web", { annotations: LABEL }));
    world.arm.latencyMs = 1000;
    await world.apply(service("api", { ports: [port(81)] }));
    expect(await world.writesOf(() => world.runFor(90))).not.toContain("PUT loadBalancers/kubernetes");
    await world.runFor(60);
    expect(world.says("api")).toMatch(/^AzureBusy: Something that load balancer kubernetes refers to is being changed/);
    await world.until(() => world.place("api"));
    expect(world.writes("loadBalancers").length).toBeLessThan(20);
  });

  test.each([400, 500])("but one whose writes fail with %i holds up no other Service", async (status) => {
    const world = new TestWorld();
    await world.apply(service("web"), service("api"));
    world.arm.inject({
      when: ({ kind, type }) => kind === "write" && type === "publicIPAddresses",
      refuse: { status },
    });
    await world.apply(service("web", { annotations: LABEL }), service("api", { ports: [port(81)] }));
    expect(
      world
        .balancer("kubernetes")
        .rules.map(({ frontendPort }: any) => frontendPort)
        .sort(),
    ).toEqual([80, 81]);
  });
});

describe("a read that misses a new resource", () => {
  test.each(["publicIPAddresses", "loadBalancers", "networkSecurityGroups"] as const)(
    "during a deletion leaks nothing: %s",
    async (type) => {
      const world = new TestWorld();
      await world.apply(service("web"));
      const lag = world.arm.lag.hide({ type, reads: 3 });
      await world.delete("web");
      expect([lag.fired, world.view(), world.live("web")]).toEqual([3, {}, undefined]);
    },
  );

  test("in a list, during a wave of deletions, leaks nothing", async () => {
    const world = new TestWorld();
    const names = namesOf(10);
    await world.apply(...names.map((name) => service(name)));
    const lag = world.arm.lag.hide({ type: "publicIPAddresses", only: "list", reads: 2 });
    await world.delete(...names);
    expect([lag.fired, world.view()]).toEqual([2, {}]);
  });

  test.each(["publicIPAddresses", "loadBalancers"] as const)(
    "during an edit leaves the address in status and in the security rules: %s",
    async (type) => {
      const world = new TestWorld();
      await world.apply(service("web"));
      const address = world.address("web");
      const seen = new Set<string>();
      world.watch = () => seen.add(`${world.address("web")} ${world.view().securityRules?.[0]?.destinations}`);
      const lag = world.arm.lag.hide({ type, reads: 3 });
      await world.apply(service("web", { annotations: { "azure-dns-label-name": "shop" }, ports: [port(81)] }));
      expect([lag.fired, [...seen], world.place("web")]).toEqual([3, [`${address} ${address}`], "kubernetes"]);
      expect(world.writes().filter(({ status }) => status >= 400)).toEqual([]);
    },
  );

  test("straight after its creation causes no second one", async () => {
    const world = new TestWorld();
    for (const type of ["publicIPAddresses", "loadBalancers"] as const) world.arm.lag.hide({ type, reads: 2 });
    await world.apply(service("web"));
    expect([world.writes("publicIPAddresses").length, world.writes("loadBalancers").length]).toEqual([1, 1]);
    expect(world.place("web")).toBe("kubernetes");
  });

  test("can be a DELETE's answer too, which is then sent again", async () => {
    const world = new TestWorld();
    await world.apply(service("web"));
    const missed = world.arm.inject({
      when: ({ method, type }) => {
        const isDeletion = method === "DELETE" && type === "publicIPAddresses";
        if (isDeletion) world.arm.lag.hide({ type: "publicIPAddresses" });
        return isDeletion;
      },
      refuse: { status: 404 },
      times: 1,
    });
    await world.delete("web");
    expect([missed.fired, world.view()]).toEqual([1, {}]);
  });

  test("is believed once readLagSeconds have passed, so a real deletion is repaired then", async () => {
    const world = new TestWorld({ timing: { readLagSeconds: 50 } });
    await world.apply(service("web"));
    world.arm.remove(idOf("loadBalancers/kubernetes"));
    const seconds = await world.until(() => world.balancer("kubernetes"));
    expect(Math.round((20 + seconds) / 10) * 10).toBe(50);
  });
});

describe("a pool is removed by its own DELETE", () => {
  const LOCAL = { externalTrafficPolicy: "Local" };
  async function withLocalService() {
    const world = new TestWorld({ configurations: TWO.slice(0, 1) });
    await world.apply(service("api"), service("web", LOCAL), endpointSlice("web-1", "web", { "node-1": true }));
    return world;
  }
  const poolsOf = (world: TestWorld) => world.balancer("lb1").pools.map(({ name }: any) => name);

  test("after its rules", async () => {
    const world = await withLocalService();
    const writes = await world.writesOf(() => world.delete("web"));
    expect(writes.filter((write) => write.includes("loadBalancers"))).toEqual([
      "PUT loadBalancers/lb1",
      "DELETE loadBalancers/backendAddressPools/lb1/default-web",
    ]);
    expect([poolsOf(world), [...world.state().services.keys()]]).toEqual([["kubernetes"], ["default/api"]]);
  });

  test("also where the cluster's pools are preconfigured", async () => {
    const world = await withLocalService();
    world.start(
      configWith({ configurations: TWO.slice(0, 1), azure: { preConfiguredBackendPoolLoadBalancerTypes: "all" } }),
    );
    await world.delete("web");
    expect([poolsOf(world), [...world.state().services.keys()]]).toEqual([["kubernetes"], ["default/api"]]);
  });

  test("which backs off while Azure refuses it, and outlasts the Service and a restart", async () => {
    const world = await withLocalService();
    const refusal = world.arm.inject({
      when: ({ method, type }) => method === "DELETE" && type.endsWith("Pools"),
      refuse: { status: 500 },
    });
    await world.delete("web");
    world.start();
    await world.runFor(100);
    expect([world.live("web"), refusal.fired < 8]).toEqual([undefined, true]);
    refusal.remove();
    await world.runFor(200);
    expect([poolsOf(world), [...world.state().services.keys()]]).toEqual([["kubernetes"], ["default/api"]]);
  });

  test("which is sent again if it leaves a load balancer Failed that no Service is on", async () => {
    const world = new TestWorld();
    await world.apply(service("web"));
    world.ownIp("theirs");
    world.tamper("loadBalancers/kubernetes", ({ frontendIPConfigurations }) =>
      frontendIPConfigurations.push({
        name: "theirs",
        properties: { publicIPAddress: { id: idOf("publicIPAddresses/theirs") } },
      }),
    );
    const failure = world.arm.inject({
      when: ({ method, type }) => method === "DELETE" && type.endsWith("Pools"),
      fail: {},
      times: 1,
    });
    await world.delete("web");
    const { provisioningState, backendAddressPools } = world.arm.peek("loadBalancers")[0]!.properties;
    expect([failure.fired, provisioningState, backendAddressPools, world.state().services.size]).toEqual([
      1,
      "Succeeded",
      [],
      0,
    ]);
  });

  test("so a change of pool that Azure fails costs the old pool none of its members", async () => {
    const world = await withLocalService();
    world.arm.inject({ when: isBalancerWrite, fail: { code: "Nope" }, times: 1 });
    const sizes = new Set<number>();
    world.watch = () => {
      const pool = world.balancer("lb1").pools.find(({ name }: any) => name === "default-web");
      if (world.says("web").startsWith("AzureRejected")) sizes.add(pool?.addresses?.length);
    };
    await world.apply(service("web"));
    expect([[...sizes], poolsOf(world)]).toEqual([[1], ["kubernetes"]]);
  });
});
