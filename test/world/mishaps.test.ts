// Faults that the simulation found, staged directly, since any change to Berth's requests shifts what a seed does.
import { describe, expect, test } from "vitest";
import { STEPS } from "../../shared/controller/steps.ts";
import { freezeBefore } from "../support/frozen.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { idOf, TestWorld, TWO } from "../support/world.ts";

const ON_LB2 = { "azure-load-balancer-configurations": "lb2" };
const NOWHERE = { "azure-load-balancer-internal-subnet": "nowhere" };
const CLOSED = {
  "azure-allowed-ip-ranges": "203.0.113.0/24",
  "azure-deny-all-except-load-balancer-source-ranges": "true",
};

/** Holds up the next write that matches, and does something else meanwhile. */
function during(world: TestWorld, port: string, pattern: RegExp, delayMs: number, act: () => unknown = () => {}) {
  world.intercept = (call, phase) => {
    const hit = call.port === port && call.isWrite && phase === "before" && pattern.test(JSON.stringify(call.args));
    if (!hit) return undefined;
    world.intercept = undefined;
    act();
    return { stall: delayMs };
  };
}

function forgetStatusAndTable(world: TestWorld, name: string) {
  world.stop();
  world.cluster.store({ ...world.live(name), status: {} });
  world.loseTable();
  world.start();
}

describe("a private address is never open without its deny rule", () => {
  function watchForOpenings(world: TestWorld) {
    const seen = new Set<boolean>();
    world.watch = () => {
      const { loadBalancers = [], securityRules = [] } = world.view();
      if (loadBalancers.some(({ name, rules }: any) => name.endsWith("-internal") && rules))
        seen.add(securityRules.some(({ access }: any) => access === "Deny"));
    };
    return seen;
  }

  test("when the Service is deleted just as its first rules go out", async () => {
    const world = new TestWorld();
    const denied = watchForOpenings(world);
    const marking = /"rules":\[\]\}\],"probes":\[\]\}.*"writing":true/;
    during(world, "store", marking, 3000, () => world.cluster.deleteService("default/web"));
    await world.apply(service("web", { annotations: { ...INTERNAL, ...CLOSED } }));
    expect([denied, world.view()]).toEqual([new Set([true]), {}]);
  });

  test.each([
    ["flipped", (world: TestWorld) => world.put(service("web", { annotations: { ...CLOSED, ...ON_LB2 } }))],
    ["deleted", (world: TestWorld) => world.cluster.deleteService("default/web")],
  ])("when the Service is %s as it arrives from a move", async (_, edit) => {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("web", { annotations: { ...INTERNAL, ...CLOSED } }));
    const address = world.address("web");
    const closed: boolean[] = [];
    world.arm.onWrite(({ name, method }) => {
      if (name === "lb2-internal" && method === "PUT")
        closed.push(
          world
            .view()
            .securityRules?.some((rule: any) => rule.access === "Deny" && rule.destinations.includes(address)),
        );
    });
    during(world, "arm", /loadBalancers\/lb2-internal\?/, 5000, () => edit(world));
    await world.apply(service("web", { annotations: { ...INTERNAL, ...CLOSED, ...ON_LB2 } }));
    expect(closed[0]).toBe(true);
  });
});

test("a Failed security group is repaired for a Service that needs no rule in it", async () => {
  const world = new TestWorld();
  world.arm.setFailed(idOf("networkSecurityGroups/nsg"));
  await world.apply(service("web", { annotations: INTERNAL }));
  expect(world.place("web")).toBe("kubernetes-internal");
});

test("a Failed load balancer is repaired for its only Service, which waits for a new pool", async () => {
  const world = new TestWorld();
  await world.apply(service("web", { annotations: INTERNAL }));
  world.route = (channel) => (channel === "azureEvent" ? [] : [20]);
  world.arm.setFailed(idOf("loadBalancers/kubernetes-internal"));
  await world.apply(service("web", { annotations: INTERNAL, ipFamilies: ["IPv4", "IPv6"] }));
  expect(world.says("web")).toMatch(/^Ready: .* at 10\S+, fd00/);
});

test("a Service does not move to join one that pinned its address while that was free", async () => {
  const world = new TestWorld({ configurations: TWO });
  const pinning = { ...INTERNAL, ...ON_LB2, "azure-load-balancer-ipv4": "10.224.0.4" };
  during(world, "arm", /loadBalancers\/lb2-internal\?/, 10_000, () =>
    world.put(service("web", { annotations: INTERNAL })),
  );
  await world.apply(service("late", { annotations: pinning, ports: [port(81)] }));
  await world.runFor(130);
  expect([world.place("web"), world.address("web")]).toEqual(["lb1-internal", "10.224.0.4"]);
  expect(world.says("late")).toMatch("lb1: the pinned address is there");
});

test("a Service does not move, and lose its address, while one that is leaving it is still attached", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: INTERNAL }));
  const address = world.address("web");
  const sharer = (more: object) => service("sharer", { annotations: { ...INTERNAL, ...more }, ports: [port(81)] });
  await world.apply(sharer({ "azure-load-balancer-ipv4": address }));
  await world.apply(sharer(NOWHERE));
  await world.apply(service("web", { annotations: { ...INTERNAL, ...ON_LB2 } }));
  await world.runFor(100);
  expect(world.says("web")).toMatch(
    `Service default/sharer still uses the address there. Still serving at ${address}.`,
  );
  await world.apply(sharer({}));
  expect([world.place("web"), world.address("web")]).toEqual(["lb2-internal", address]);
});

test("a Service that pins the address of a move that is stuck says so, and joins once it is not", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: INTERNAL }));
  const address = world.address("web");
  await world.apply(
    service("web", { annotations: { ...INTERNAL, ...ON_LB2, "azure-allowed-service-tags": "NoSuchTag" } }),
  );
  await world.apply(
    service("sharer", { annotations: { ...INTERNAL, "azure-load-balancer-ipv4": address }, ports: [port(81)] }),
  );
  expect(world.says("sharer")).toMatch(/^AddressInUse: .* with Service default\/web, which is failing/);
  await world.apply(service("web", { annotations: { ...INTERNAL, ...ON_LB2 } }));
  expect([world.place("sharer"), world.address("sharer")]).toEqual(["lb2-internal", address]);
});

describe("while Azure fails the second half of a move", () => {
  async function moveWithNewcomer(times: number) {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("web", { annotations: INTERNAL }));
    const address = world.address("web");
    world.arm.inject({ when: ({ name }) => name === "lb2-internal", refuse: { status: 500 }, times });
    world.put(service("web", { annotations: { ...INTERNAL, ...ON_LB2 } }));
    await world.until(() => world.balancer("lb1-internal") === undefined && /Unavailable/.test(world.says("web")));
    world.put(service("new", { annotations: { ...INTERNAL, "azure-load-balancer-configurations": "lb1" } }));
    await world.until(() => world.place("new"), 600);
    return { world, address };
  }

  test("a few times, a new Service does not get its address", async () => {
    const { world, address } = await moveWithNewcomer(3);
    await world.settle();
    expect([world.place("web"), world.address("web")]).toEqual(["lb2-internal", address]);
  });

  test("for good, a new Service is not held up for ever", async () => {
    const { world } = await moveWithNewcomer(Infinity);
    expect([world.place("new"), world.says("web")]).toEqual(["lb1-internal", expect.stringMatching(/Unavailable/)]);
  });
});

test("a move waits for a delayed write in which Azure would pick its address", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: INTERNAL }));
  const address = world.address("web");
  during(world, "arm", /loadBalancers\/lb2-internal\?/, 8000, () =>
    world.put(service("web", { annotations: { ...INTERNAL, ...ON_LB2 } })),
  );
  await world.apply(service("new", { annotations: { ...INTERNAL, ...ON_LB2 } }));
  await world.runFor(60);
  expect([world.place("web"), world.address("web")]).toEqual(["lb2-internal", address]);
});

test("a move that gives up its address may be given that very one, once it is free", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: INTERNAL }));
  const address = world.address("web");
  world.arm.inject({
    when: ({ name, body }) => name === "lb2-internal" && JSON.stringify(body ?? "").includes(`"${address}"`),
    refuse: { status: 400, code: "PrivateIPAddressInUse" },
    times: 4,
  });
  world.put(service("web", { annotations: { ...INTERNAL, ...ON_LB2 } }));
  await world.until(() => world.place("web") === "lb2-internal", 300);
  expect(world.address("web")).toBe(address);
});

test("a Service that is admitted just as its address comes free does not wait for a sweep", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("old", { annotations: INTERNAL }));
  // With both configurations in use throughout, no change of nodes wakes anyone by luck.
  for (const name of ["lb1", "lb2"])
    await world.apply(service(name, { annotations: { "azure-load-balancer-configurations": name } }));
  const address = world.address("old");
  world.route = (_, body: any) => (body.tasks?.[0].step === "sweep" ? [] : [20]);
  // Placement has read the records with the address attached, and commits after it is gone.
  during(world, "store", /"configuration":"lb2"/, 4000);
  world.cluster.deleteService("default/old");
  await world.runFor(0.5);
  await world.apply(service("new", { annotations: { ...INTERNAL, ...ON_LB2, "azure-load-balancer-ipv4": address } }));
  expect(world.address("new")).toBe(address);
});

test("a move that Azure rejects goes back to its ports, which a rival has not been given meanwhile", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: INTERNAL }));
  const [address, before] = [world.address("web"), world.balancer("lb1-internal").rules];
  await world.apply(service("rival", { annotations: { ...INTERNAL, "azure-load-balancer-ipv4": address } }));
  const told = world.events("rival", "SyncLoadBalancerFailed").length;
  // Placement runs while the address is attached nowhere.
  during(world, "arm", /loadBalancers\/lb2-internal\?/, 5000);
  await world.apply(service("web", { annotations: { ...INTERNAL, ...NOWHERE, ...ON_LB2 } }));
  await world.apply(service("new", { annotations: INTERNAL }));
  expect(world.balancer("lb1-internal").rules).toEqual(expect.arrayContaining(before));
  expect([world.address("web"), world.address("rival"), world.says("new")]).toEqual([
    address,
    undefined,
    expect.stringMatching(/^Ready/),
  ]);
  expect(world.events("rival", "SyncLoadBalancerFailed")).toHaveLength(told);
});

test("a Failed load balancer is not left Failed for a Service that Azure refuses outright", async () => {
  const world = new TestWorld();
  world.arm.inject({ when: ({ type }) => type === "loadBalancers/backendAddressPools", fail: {}, times: 1 });
  during(world, "arm", /backendAddressPools\/kubernetes\?/, 10, () =>
    world.put(service("web", { annotations: { ...INTERNAL, ...NOWHERE } })),
  );
  await world.apply(service("web", { annotations: INTERNAL }));
  await world.runFor(60);
  expect([world.says("web"), world.view()]).toEqual([expect.stringMatching(/^AzureRejected/), {}]);
});

test("a slow worker that creates a pool after its Service has gone leaks nothing", async () => {
  const world = new TestWorld({ configurations: TWO });
  const onLb1 = { "azure-load-balancer-configurations": "lb1" };
  await world.apply(service("web", { annotations: onLb1 }), service("stays", { annotations: onLb1 }));
  const pools = () => world.balancer("lb1").pools.map(({ name }: any) => name);
  const createsPool = ({ port, isWrite, args }: any) =>
    port === "arm" && isWrite && args[0].url.includes("backendAddressPools/default-web?");
  freezeBefore(world, "balancer", createsPool, 200_000);
  await world.apply(service("web", { annotations: onLb1, externalTrafficPolicy: "Local" }));
  await world.delete("web");
  await world.until(() => world.live("web") === undefined, 100);
  await world.until(() => pools().includes("default-web"));
  await world.runFor(700);
  expect(pools()).toEqual(["kubernetes"]);
});

describe("after a lost table", () => {
  test.each([
    ["a probe", {}],
    [
      "a rule without floating IP",
      { "azure-disable-load-balancer-floating-ip": "true", port_80_no_probe_rule: "true" },
    ],
  ])("a successor with no status yet is known by the node port of %s", async (_, more) => {
    const world = new TestWorld();
    const web = service("web", { annotations: { ...INTERNAL, "berth.dev/retain-address": "1h", ...more } });
    await world.apply(web);
    await world.delete("web");
    await world.apply(web);
    const [address, before] = [world.address("web"), world.view()];
    forgetStatusAndTable(world, "web");
    await world.settle();
    expect([world.address("web"), world.view()]).toEqual([address, before]);
  });

  test("a Service may use the pool of an orphaned namesake", async () => {
    const world = new TestWorld({ configurations: [TWO[0]!] });
    const web = service("web", { annotations: INTERNAL, externalTrafficPolicy: "Local" });
    await world.apply(web);
    world.stop();
    world.cluster.services.delete("default/web");
    world.loseTable();
    world.start();
    await world.apply(web);
    expect(world.place("web")).toBe("lb1-internal");
  });

  test.each([0, 1])("empty lists of nodes, after %i full ones, empty no pool and no security rule", async (full) => {
    const world = new TestWorld();
    await world.apply(
      service("local", { externalTrafficPolicy: "Local" }),
      service("direct", { annotations: { "azure-disable-load-balancer-floating-ip": "true" } }),
    );
    const before = world.view();
    world.stop();
    world.loseTable();
    world.intercept = ({ method }, phase) =>
      method === "listNodes" && phase === "before" && full-- <= 0 ? { answer: [] } : undefined;
    world.start();
    await world.runFor(60);
    expect(world.view()).toEqual(before);
  });

  test("the nodes are closed again for a Service whose rule someone had deleted", async () => {
    const world = new TestWorld();
    const direct = { "azure-disable-load-balancer-floating-ip": "true" };
    await world.apply(service("web", { annotations: direct }));
    world.stop();
    world.tamper("loadBalancers/kubernetes", (properties) => (properties.loadBalancingRules = []));
    world.loseTable();
    world.put(service("web", { annotations: { ...direct, ...INTERNAL } }));
    world.start();
    await world.runFor(120);
    expect([world.place("web"), world.view().securityRules]).toEqual(["kubernetes-internal", undefined]);
  });

  test("a deny rule is removed although its frontend had already gone", async () => {
    const world = new TestWorld();
    await world.apply(service("web", { annotations: { ...INTERNAL, ...CLOSED } }));
    world.stop();
    world.arm.remove(idOf("loadBalancers/kubernetes-internal"));
    world.cluster.deleteService("default/web");
    world.loseTable();
    world.start();
    await world.runFor(120);
    expect([world.live("web"), world.view().securityRules]).toEqual([undefined, undefined]);
  });

  function poison(world: TestWorld) {
    world.arm.inject({
      when: ({ type, body }) => type === "loadBalancers" && JSON.stringify(body ?? "").includes('"frontendPort":666'),
      fail: { code: "PortNotAllowed" },
    });
    return (state = "Failed") =>
      world.until(() => world.arm.peek("loadBalancers")[0]!.properties.provisioningState === state);
  }

  test("a rejected Service that never served is taken off the Failed load balancer, and holds up no other", async () => {
    const world = new TestWorld();
    await world.apply(service("web"));
    const failure = poison(world);
    world.put(service("bad", { ports: [port(666)] }));
    await failure();
    forgetStatusAndTable(world, "bad");
    await world.apply(service("new"));
    await world.until(() => world.place("new") && world.place("web"), 120);
    expect(world.says("bad")).toMatch(/^AzureRejected/);
  });

  test("two rejected edits that were taken for applied back off, and stop blocking once both are fixed", async () => {
    const world = new TestWorld();
    const both = (ports: any[]) => ["one", "two"].map((name) => service(name, { ports }));
    await world.apply(...both([port(80)]));
    const failure = poison(world);
    world.stop();
    for (const edit of both([port(80), port(666)])) world.put(edit);
    world.start();
    await failure();
    world.stop();
    world.loseTable();
    world.start();
    await world.runFor(100);
    // By now the gaps are over a minute, and an attempt is at most three writes.
    expect((await world.writesOf(() => world.runFor(60))).length).toBeLessThanOrEqual(3);
    for (const fix of both([port(80)])) {
      await world.runFor(100);
      world.put(fix);
    }
    await world.until(() => ["one", "two"].every((name) => world.says(name).startsWith("Ready")), 900);
    expect(world.arm.peek("loadBalancers")[0]!.properties.provisioningState).toBe("Succeeded");
  });

  test.each(["Updating", "Failed"])(
    "a Service is taken off when its rejected edit, now %s, replaces the address in its status",
    async (state) => {
      const world = new TestWorld();
      await world.apply(service("web", { annotations: INTERNAL }), service("bad", { annotations: INTERNAL }));
      const failure = poison(world);
      const annotations = { ...INTERNAL, "azure-load-balancer-ipv4": "10.224.0.101" };
      world.put(service("bad", { annotations, ports: [port(666)] }));
      await failure(state);
      world.stop();
      world.loseTable();
      world.start();
      await world.apply(service("new", { annotations: INTERNAL }));
      await world.until(() => world.place("new") && world.place("web"), 120);
      expect(world.says("bad")).toMatch(/^AzureRejected/);
    },
  );
});

test("a pinned address whose public IP is made again under its name is reported as not found", async () => {
  const world = new TestWorld();
  const id = idOf("publicIPAddresses/mine");
  const body = { location: "eastus", sku: { name: "Standard" }, properties: { publicIPAllocationMethod: "Static" } };
  world.arm.put(id, body);
  const pinned = (world.arm.get(id) as any).properties.ipAddress;
  await world.apply(service("web", { annotations: { "azure-load-balancer-ipv4": pinned } }));
  await world.outlastReadLag();
  world.arm.remove(idOf("loadBalancers/kubernetes"));
  world.arm.remove(id);
  world.arm.put(id, body);
  await world.runFor(700);
  expect(world.says("web")).toMatch(/^AddressNotFound/);
});

test("an open internal Service that is first read with too many sources is closed, though it had no security rule", async () => {
  const world = new TestWorld();
  await world.apply(service("web", { annotations: INTERNAL }));
  const address = world.address("web");
  world.stop();
  world.loseTable();
  const ranges = Array.from({ length: 2001 }, (_, i) => `100.64.${i >> 7}.${(i & 127) * 2}/32`).join();
  const deny = { "azure-deny-all-except-load-balancer-source-ranges": "true" };
  world.put(service("web", { annotations: { ...INTERNAL, ...deny, "azure-allowed-ip-ranges": ranges } }));
  world.start();
  await world.runFor(120);
  const rules = (world.arm.get(idOf("networkSecurityGroups/nsg")) as any).properties.securityRules;
  expect(rules.map(({ properties }: any) => properties)).toContainEqual(
    expect.objectContaining({ access: "Deny", destinationAddressPrefix: address }),
  );
});

test("a deleted Service's record goes although another tool leaves the load balancer Failed after its last write", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.ownIp("egress");
  world.tamper("loadBalancers/kubernetes", ({ frontendIPConfigurations }) =>
    frontendIPConfigurations.push({
      name: "egress",
      properties: { publicIPAddress: { id: idOf("publicIPAddresses/egress") } },
    }),
  );
  world.cluster.deleteService("default/web");
  while (!world.writes().some(({ method, type }) => method === "DELETE" && type.endsWith("Pools")))
    await world.runFor(0.05);
  world.arm.setFailed(idOf("loadBalancers/kubernetes"));
  await world.runFor(700);
  expect([...world.state().services.keys()]).toEqual([]);
});

test("an adopted Service that is paused before its move is placed says that it is paused", async () => {
  let isPlacing = true;
  const placement = async (run: any) => (isPlacing ? STEPS.placement(run) : undefined);
  const world = new TestWorld({ configurations: TWO }, { steps: { ...STEPS, placement } });
  await world.apply(service("web"));
  isPlacing = false;
  world.loseTable();
  await world.apply(service("web", { annotations: ON_LB2 }));
  await world.apply(service("web", { annotations: { ...ON_LB2, "berth.dev/paused": "true" } }));
  isPlacing = true;
  await world.runFor(200);
  expect(world.says("web")).toMatch(/^Paused/);
  await world.apply(service("web", { annotations: ON_LB2 }));
  expect(world.place("web")).toBe("lb2");
});
