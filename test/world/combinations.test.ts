// Features that meet in ways that no single one's tests cover.
import { describe, expect, test } from "vitest";
import { azureNameOf, INTERNAL, namespace, port, service } from "../support/services.ts";
import { configWith, idOf, TestWorld, TWO } from "../support/world.ts";

const ON_LB2 = { "azure-load-balancer-configurations": "lb2" };
const NODE_PORTS = { "azure-disable-load-balancer-floating-ip": "true" };
const INVALID = { "azure-pls-create": "true" };
const UNREADABLE = { "azure-allowed-ip-ranges": "10.0.0.1/8" };
const PIN = (address: string) => ({ "azure-load-balancer-ipv4": address });
const allowed = (world: TestWorld) =>
  (world.view().securityRules ?? []).filter(({ access }: any) => access === "Allow");

async function rebuild(world: TestWorld) {
  world.loseTable();
  world.start();
  await world.settle();
}

describe("a move that cannot work takes nothing down", () => {
  test("when Azure rejects a Service that shares the address", async () => {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("a", { annotations: INTERNAL }));
    await world.apply(
      service("b", {
        annotations: { ...INTERNAL, ...PIN(world.address("a")), "azure-allowed-service-tags": "NoSuchTag" },
        ports: [port(81)],
      }),
    );
    await world.apply(
      service("a", { annotations: { ...INTERNAL, ...ON_LB2 } }),
      service("c", { annotations: INTERNAL }),
    );
    expect(world.balancer("lb1-internal").rules.map(({ frontendPort }: any) => frontendPort)).toContain(80);
    expect([world.says("a"), world.says("c")]).toEqual([
      expect.stringMatching("default/b shares the address and cannot move"),
      expect.stringMatching(/^Ready/),
    ]);
  });

  test("for good, when the spec that it leaves was rejected too", async () => {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("web", { annotations: INTERNAL }));
    const before = world.balancer("lb1-internal").rules;
    const nowhere = { ...INTERNAL, "azure-load-balancer-internal-subnet": "nowhere" };
    await world.apply(service("web", { annotations: nowhere }));
    await world.apply(service("web", { annotations: { ...nowhere, ...ON_LB2 } }));
    expect([world.balancer("lb1-internal").rules, world.address("web")]).toEqual([before, "10.224.0.4"]);
  });

  test("when a foreign rule uses the address", async () => {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("web"));
    const frontendIPConfiguration = {
      id: idOf(`loadBalancers/lb1/frontendIPConfigurations/${azureNameOf(world.live("web"))}`),
    };
    const ssh = {
      name: "ssh",
      properties: { protocol: "Tcp", frontendPort: 22, backendPort: 22, frontendIPConfiguration },
    };
    world.tamper("loadBalancers/lb1", (properties) => (properties.inboundNatRules = [ssh]));
    await world.settle();
    expect(await world.writesOf(() => world.apply(service("web", { annotations: ON_LB2 })))).toEqual([]);
    expect(world.says("web")).toMatch("something that is not Berth's uses the address there");
  });
});

describe("an unreadable source closes a Service", () => {
  test.each([
    ["that is paused", { "berth.dev/paused": "true" }],
    ["whose flip Azure refuses", { ...INTERNAL, "azure-load-balancer-internal-subnet": "nowhere" }],
    ["that cannot be placed", { "azure-load-balancer-configurations": "nowhere" }],
  ])("%s", async (_, annotations) => {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("web"));
    await world.apply(service("web", { annotations: { ...annotations, ...UNREADABLE } }));
    expect(allowed(world)).toEqual([]);
  });

  test("that was adopted with no valid intent", async () => {
    const world = new TestWorld();
    await world.apply(service("web"));
    await world.apply(service("web", { annotations: INVALID }));
    await rebuild(world);
    expect(allowed(world)).toHaveLength(1);
    await world.apply(service("web", { annotations: { ...INVALID, ...UNREADABLE } }));
    expect(allowed(world)).toEqual([]);
  });
});

test("a Service that waits for a rejected one's port does not keep it from retrying", async () => {
  const world = new TestWorld();
  await world.apply(service("a", { annotations: INTERNAL }));
  const address = world.address("a");
  const fault = world.arm.inject({
    when: ({ kind, type }) => kind === "write" && type === "loadBalancers",
    refuse: { status: 400 },
  });
  await world.apply(
    service("a", { annotations: INTERNAL, ports: [port(81)] }),
    service("b", { annotations: { ...INTERNAL, ...PIN(address) } }),
  );
  fault.remove();
  await world.until(() => world.place("a") && world.address("b") === address, 120);
});

test("a fix of a refused source lifts the deny on a shared address, and reports no drift", async () => {
  const world = new TestWorld();
  await world.apply(service("a", { annotations: INTERNAL }));
  const b = (more: object) =>
    service("b", { annotations: { ...INTERNAL, ...PIN(world.address("a")), ...more }, ports: [port(81)] });
  await world.apply(b({ "azure-allowed-service-tags": "NoSuchTag" }));
  await world.apply(b({}));
  expect([world.place("b"), world.view().securityRules, world.events("a", "RepairedLoadBalancer")]).toEqual([
    "kubernetes-internal",
    undefined,
    [],
  ]);
});

test("takeover keeps the deny-all on the nodes of a Service that Berth refuses", async () => {
  const world = new TestWorld();
  await world.apply(service("web", { annotations: NODE_PORTS }));
  await world.apply(service("web", { annotations: { ...NODE_PORTS, ...INVALID } }));
  world.stop();
  world.tamper("networkSecurityGroups/nsg", ({ securityRules }) => {
    const everything = {
      access: "Deny",
      priority: 4095,
      protocol: "*",
      sourceAddressPrefix: "*",
      destinationPortRange: "*",
      destinationPortRanges: [],
    };
    securityRules.push({
      name: "k8s-azure-lb_deny-all_IPv4",
      properties: { ...securityRules[0].properties, ...everything },
    });
  });
  expect(await world.writesOf(() => rebuild(world))).toEqual([]);
});

test("a public IP's tags are put back, unless it was found without them: then it is the user's", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  const untag = () => world.tamper(`publicIPAddresses/${world.view().publicIPs[0].name}`, (_, ip) => (ip.tags = {}));
  untag();
  await world.settle();
  expect(world.view().publicIPs[0].tags).toMatchObject({ "k8s-azure-service": "default/web" });
  world.stop();
  untag();
  await rebuild(world);
  await world.delete("web");
  expect(world.view().publicIPs).toHaveLength(1);
});

test("a new setting of the shared probe holds, although an invalid Service still has the old one", async () => {
  const shared = { clusterServiceLoadBalancerHealthProbeMode: "shared" };
  const world = new TestWorld({ azure: shared });
  await world.apply(service("a"), service("b"));
  await world.apply(service("b", { annotations: INVALID }));
  world.start(configWith({ azure: { ...shared, clusterServiceSharedLoadBalancerHealthProbePort: 10356 } }));
  expect(await world.writesOf(() => world.runFor(700))).toHaveLength(1);
  expect(world.balancer("kubernetes").probes).toMatchObject([{ port: 10356 }]);
});

test("without floating IP, a pool that is kept from emptying keeps its security rule", async () => {
  const world = new TestWorld(
    { configurations: TWO },
    { nodes: [{ name: "node-0", pool: "user", ips: ["10.224.200.10"] }] },
  );
  await world.apply(service("a", { annotations: NODE_PORTS }));
  await world.apply(service("c", { annotations: { ...INTERNAL, ...ON_LB2 } }));
  expect([world.balancer("lb1").pools[0].addresses, allowed(world)[0].destinations]).toEqual(
    Array(2).fill(["10.224.200.10"]),
  );
});

test("an additional address never opens a node, or what another namespace comes to own", async () => {
  const world = new TestWorld({ policy: { shareAcrossNamespaces: false } });
  await world.apply(service("a", { annotations: { "azure-additional-public-ips": "10.224.200.10,198.18.0.2" } }));
  expect(allowed(world)[0].destinations).toEqual(["198.18.0.1", "198.18.0.2"]);
  await world.apply(namespace("red"), service("b", { namespace: "red", ports: [port(81)] }));
  await world.runFor(70);
  expect([world.address("red/b"), allowed(world).find(({ ports }: any) => ports[0] === "80").destinations]).toEqual([
    "198.18.0.2",
    ["198.18.0.1"],
  ]);
});

test("pinning another Service's private address is enough to join it, whatever its subnet", async () => {
  const world = new TestWorld();
  await world.apply(service("a", { annotations: { ...INTERNAL, "azure-load-balancer-internal-subnet": "frontends" } }));
  await world.apply(service("b", { annotations: { ...INTERNAL, ...PIN(world.address("a")) }, ports: [port(81)] }));
  expect(world.address("b")).toBe("10.225.0.4");
});

test("a Private Link service in another resource group keeps its frontend too", async () => {
  const world = new TestWorld();
  await world.apply(service("web", { annotations: INTERNAL }));
  world.ownIp("unused", {}, "links");
  const frontend = idOf(`loadBalancers/kubernetes-internal/frontendIPConfigurations/${azureNameOf(world.live("web"))}`);
  world.arm.attachPrivateLinkService(frontend, idOf("privateLinkServices/pls", "links"));
  await world.delete("web");
  expect([world.live("web"), world.balancer("kubernetes-internal").frontends.length]).toEqual([undefined, 1]);
});

test("a pool that does not exist yet is not written with its load balancer's ETag", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web"));
  await world.apply(service("web", { externalTrafficPolicy: "Local" }));
  expect(world.writes().find(({ name }) => name === "lb1/default-web")).toMatchObject({
    ifMatch: undefined,
    ifNoneMatch: "*",
  });
});
