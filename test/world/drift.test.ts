import { describe, expect, test } from "vitest";
import { MemoryCluster } from "../../sandbox/memory/cluster.ts";
import { ClusterError } from "../../shared/ports.ts";
import { freezeBefore } from "../support/frozen.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { configWith, idOf, TestWorld, TWO } from "../support/world.ts";

const ipOf = (world: TestWorld) => `publicIPAddresses/${world.view().publicIPs[0].name}`;
const dropRules = (world: TestWorld) =>
  world.tamper("loadBalancers/kubernetes", (properties) => (properties.loadBalancingRules = []));

describe.each([
  ["by its event, in seconds", true, 10],
  ["with no events, by the drift pass", false, 330],
])("drift is repaired %s", (_, events, seconds) => {
  test.each<[string, (world: TestWorld) => unknown, RegExp]>([
    ["a deleted rule", dropRules, /rule a\w+-TCP-80 of load balancer kubernetes/],
    [
      "an edited probe",
      (world) => world.tamper("loadBalancers/kubernetes", ({ probes }) => (probes[0].properties.port = 1)),
      /probe a\w+-TCP-80/,
    ],
    [
      "an emptied pool",
      (world) =>
        world.arm.put(idOf("loadBalancers/kubernetes/backendAddressPools/kubernetes"), {
          properties: { loadBalancerBackendAddresses: [] },
        }),
      /members of pool kubernetes/,
    ],
    [
      "a widened security rule",
      (world) =>
        world.tamper(
          "networkSecurityGroups/nsg",
          ({ securityRules }) => (securityRules[0].properties.sourceAddressPrefix = "*"),
        ),
      /security rule k8s-azure-lb_allow/,
    ],
    [
      "a removed DNS label",
      (world) => world.tamper(ipOf(world), (properties) => delete properties.dnsSettings),
      /DNS label of public IP/,
    ],
    ["a deleted load balancer", (world) => world.arm.remove(idOf("loadBalancers/kubernetes")), /frontend a\w+/],
  ])("F11: %s", async (_, harm, said) => {
    const world = new TestWorld();
    await world.apply(service("web", { annotations: { "azure-dns-label-name": "shop" } }));
    await world.outlastReadLag();
    const before = world.view();
    if (!events) world.route = (channel) => (channel === "azureEvent" ? [] : [20]);
    harm(world);
    await world.runFor(seconds);
    expect(world.view()).toEqual(before);
    expect(world.events("web", "RepairedLoadBalancer")).toMatchObject([
      { message: expect.stringMatching(said), count: 1 },
    ]);
    expect(world.place("web")).toBe("kubernetes");
  });

  test.each(["loadBalancers", "publicIPAddresses", "networkSecurityGroups"] as const)(
    "one of the %s that is left Failed is written again",
    async (type) => {
      const world = new TestWorld();
      await world.apply(service("web"));
      if (!events) world.route = (channel) => (channel === "azureEvent" ? [] : [20]);
      world.arm.setFailed(world.arm.peek(type)[0]!.id);
      expect(await world.writesOf(() => world.runFor(seconds))).toHaveLength(1);
      expect(world.arm.peek(type)[0]!.properties.provisioningState).toBe("Succeeded");
    },
  );
});

test("a deleted internal load balancer is rebuilt with the same addresses", async () => {
  const world = new TestWorld();
  for (const name of ["gone", "b", "a"]) await world.apply(service(name, { annotations: INTERNAL }));
  await world.delete("gone");
  const addresses = () =>
    world.balancer("kubernetes-internal").frontends.map(({ name, address }: any) => [name, address]);
  const before = addresses();
  await world.outlastReadLag();
  world.arm.remove(idOf("loadBalancers/kubernetes-internal"));
  await world.settle();
  expect(addresses()).toEqual(before);
});

test("a deleted public IP is replaced, and status and security rules follow", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  const [ip, before] = [ipOf(world), world.address("web")];
  await world.outlastReadLag();
  world.arm.remove(idOf("loadBalancers/kubernetes"));
  world.arm.remove(idOf(ip));
  await world.settle();
  expect(world.address("web")).not.toBe(before);
  expect(world.view()).toMatchObject({
    publicIPs: [{ address: world.address("web") }],
    securityRules: [{ destinations: [world.address("web")] }],
  });
  expect(world.place("web")).toBe("kubernetes");
});

test("repairs of a rule that another tool keeps changing back off, and say so", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.arm.onWrite(() => world.clock.after(1500, () => dropRules(world)));
  dropRules(world);
  expect((await world.writesOf(() => world.runFor(600))).length).toBeLessThanOrEqual(10);
  expect(world.says("web")).toMatch(/^AzureBusy: Something else keeps changing load balancer kubernetes/);
});

test("echoes of Berth's own writes cost no write, even unfiltered", async () => {
  const count = async (filtersEchoes: boolean) => {
    const world = new TestWorld({}, { filtersEchoes });
    await world.apply(service("web"));
    return world.writes().length;
  };
  expect([await count(true), await count(false)]).toEqual([4, 4]);
});

test("a drift pass reads once per load balancer and page, however many Services there are, and writes nothing", async () => {
  const readsWith = async (count: number) => {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(...Array.from({ length: count }, (_, i) => service(`s${i}`)));
    const [azure, cluster] = [world.arm.requests.length, world.clusterWrites.length];
    await world.runFor(300);
    expect([
      world.arm.requests.slice(azure).filter(({ kind }) => kind !== "read"),
      world.clusterWrites.slice(cluster),
    ]).toEqual([[], []]);
    return world.arm.requests.length - azure;
  };
  expect([await readsWith(2), await readsWith(120)]).toEqual([6, 7]);
});

test("orphans are reported, never removed", async () => {
  const world = new TestWorld();
  await world.apply(service("web"), service("api"));
  const before = world.view();
  world.stop();
  world.cluster.services.delete("default/web");
  world.loseTable();
  world.start();
  await world.runFor(700);
  expect(world.view()).toEqual(before);
  expect(world.state().driftReport?.orphans.map((orphan) => orphan.split(" ")[0])).toEqual([
    "frontend",
    "rule",
    "public",
    "destination",
  ]);
  expect(world.logs.filter(({ message }) => message === "orphans found")).toHaveLength(1);
});

describe("a Failed public IP that no Service has on record", () => {
  async function withFailedOrphan(change: (ip: any) => void = () => {}) {
    const world = new TestWorld();
    await world.apply(service("web"));
    const { name, id } = world.arm.peek("publicIPAddresses")[0]!;
    world.cluster.services.clear();
    world.loseTable();
    world.tamper(`publicIPAddresses/${name}`, (_, ip) => change(ip));
    const orphan = world.view().publicIPs;
    world.arm.setFailed(id);
    await world.runFor(120);
    const writes = await world.writesOf(async () => {
      world.put(service("api"));
      await world.runFor(300);
    });
    return { world, orphan, writes: writes.filter((write) => write.endsWith(name)) };
  }

  test("is written again unchanged once it blocks its load balancer", async () => {
    const { world, orphan, writes } = await withFailedOrphan();
    expect([world.place("api"), writes.length]).toEqual(["kubernetes", 1]);
    expect(world.view().publicIPs).toContainEqual(orphan[0]);
  });

  test("is left alone if it lacks Berth's tags", async () => {
    const { world, writes } = await withFailedOrphan((ip) => (ip.tags = {}));
    expect([world.says("api"), writes]).toEqual([expect.stringMatching(/^AzureBusy/), []]);
  });
});

describe("nothing is deleted without positive evidence", () => {
  test.each<[string, (world: TestWorld) => unknown, string | undefined]>([
    [
      "a kubeconfig that points at another cluster",
      (world) => world.misdirected.set("test", new MemoryCluster(world.clock, world.rng)),
      "is halted: kube-system UID",
    ],
    [
      "a changed clusterName",
      (world) => world.start(configWith({ clusterName: "other" })),
      "is halted: clusterName is other, but the records are for kubernetes",
    ],
    [
      "an empty list",
      (world) =>
        (world.intercept = ({ port, method }) =>
          port === "cluster" && method.startsWith("list") ? { answer: [] } : undefined),
      undefined,
    ],
    [
      "a 403",
      (world) =>
        (world.intercept = ({ port }) =>
          port === "cluster" ? { error: new ClusterError(403, "forbidden") } : undefined),
      "forbidden",
    ],
  ])("%s", async (_, mislead, trouble) => {
    const world = new TestWorld();
    await world.apply(service("web"));
    mislead(world);
    world.annotate("web", { "example.com/poke": "1" });
    expect(await world.writesOf(() => world.runFor(700))).toEqual([]);
    expect(world.state().heartbeat?.trouble).toEqual(trouble && expect.stringContaining(trouble));
    expect(world.state().services.get("default/web")?.claim.state).toBe("active");
  });
});

describe("F27: a worker that hangs past its lease just before its write", () => {
  function delayNextWrite(world: TestWorld, type: string) {
    const step = type === "loadBalancers" ? "balancer" : "address";
    const isTheWrite = ({ port, isWrite, args }: any) => port === "arm" && isWrite && args[0].url.includes(type);
    freezeBefore(world, step, isTheWrite, 200_000);
  }

  test("cannot overwrite newer work, even when that needed no write of its own", async () => {
    const world = new TestWorld();
    await world.apply(service("web"), service("api"));
    const before = world.balancer("kubernetes");
    delayNextWrite(world, "loadBalancers");
    await world.apply(service("web", { sessionAffinity: "ClientIP" }));
    await world.apply(service("web"));
    await world.runFor(250);
    expect(world.writes("loadBalancers").at(-1)?.status).toBe(412);
    expect(world.balancer("kubernetes")).toEqual(before);
  });

  test.each(["publicIPAddresses", "loadBalancers"])(
    "leaks nothing by creating one of the %s after the Service is gone",
    async (type) => {
      const world = new TestWorld();
      delayNextWrite(world, type);
      await world.apply(service("web", { annotations: type === "loadBalancers" ? INTERNAL : {} }));
      await world.delete("web");
      await world.until(() => world.live("web") === undefined, 100);
      await world.until(() => world.arm.peek(type as "loadBalancers").length === 1);
      await world.runFor(700);
      expect([world.view(), world.state().services.size]).toEqual([{}, 0]);
    },
  );
});

test("F27: every message and event delivered twice changes nothing", async () => {
  const world = new TestWorld({}, { hosts: 2 });
  world.route = () => [10, 10, 3000];
  await world.apply(service("web"));
  expect([world.place("web"), world.writes().length, world.events("web", "EnsuredLoadBalancer")[0]?.count]).toEqual([
    "kubernetes",
    4,
    1,
  ]);
});

test("F28: with every event and reminder lost, the timer finishes the work, and each sweep logs a heartbeat", async () => {
  const world = new TestWorld();
  world.arm.latencyMs = 5000;
  world.route = (_, body: any) => (body.tasks?.[0].step === "sweep" ? [10] : []);
  world.put(service("web"));
  world.put(service("bad", { ports: [port(80, "SCTP")] }));
  await world.until(() => world.place("web"));
  await world.runFor(60);
  const beats = world.logs.filter(({ message }) => message === "heartbeat").map(({ fields }) => fields);
  expect(beats).toContainEqual(expect.objectContaining({ cluster: "test", pending: 1, failing: 1 }));
  expect(beats.at(-1)).toMatchObject({ services: 2, pending: 0, failing: 1 });
});

test("a Service with 100 ports and 1,000 source ranges, on 1,000 nodes, fits Table storage through a flip", async () => {
  const nodes = Array.from({ length: 1000 }, (_, i) => ({
    name: `aks-nodepool-${i * 7919}-vmss${i}`,
    pool: "system",
    ips: [`10.224.${10 + (i >> 8)}.${i & 255}`, `fd00:224::1:${i}`],
  }));
  const world = new TestWorld({}, { nodes });
  const hex = () => world.rng.between(1, 0xffff).toString(16);
  const loadBalancerSourceRanges = Array.from({ length: 1000 }, (_, i) =>
    i % 2
      ? `2001:db8:${hex()}:${hex()}:${hex()}:${hex()}::/96`
      : `11.${i >> 8}.${i & 255}.${world.rng.between(0, 255)}/32`,
  );
  const big = (annotations: object) =>
    service("web", {
      annotations: { "azure-disable-load-balancer-floating-ip": "true", ...annotations },
      ports: Array.from({ length: 100 }, (_, i) => port(1000 + i)),
      loadBalancerSourceRanges,
    });
  await world.apply(big({}));
  expect(world.place("web")).toBe("kubernetes");
  await world.apply(big(INTERNAL));
  expect(world.place("web")).toBe("kubernetes-internal");
  expect(world.balancer("kubernetes-internal").pools[0].addresses).toHaveLength(1000);
  expect(world.logs.filter(({ level }) => level === "error")).toEqual([]);
  const strings = [...world.store.partitions.get("test")!.values()].flatMap(({ properties }) =>
    Object.values(properties).map((value) => String(value).length),
  );
  expect(Math.max(...strings)).toBeLessThanOrEqual(32_768);
});
