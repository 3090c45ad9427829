import { describe, expect, test } from "vitest";
import { admits, routeOf, sampleSources } from "../../sandbox/simulation/traffic.ts";
import { addressesOf, azureNameOf, example, INTERNAL, namespace, port, service } from "../support/services.ts";
import { AZURE, type Block, configWith, idOf, TestWorld, TWO } from "../support/world.ts";

const DENY = { "azure-deny-all-except-load-balancer-source-ranges": "true" };
const OFFICE = { loadBalancerSourceRanges: ["203.0.113.0/24"] };
const BESIDE = { mode: "beside", clusterName: undefined };
const CLASS = { loadBalancerClass: "berth.dev/azure" };
const PIN = (address: string) => ({ "azure-load-balancer-ipv4": address });

async function served(manifest: any, block: Block = {}) {
  const world = new TestWorld(block);
  await world.apply(manifest);
  return world;
}

/** The sources that can reach this port. */
function admitted(world: TestWorld, name: string, number = 80) {
  const packet = { address: world.address(name), protocol: "Tcp" as const, port: number };
  const route = routeOf(world.arm, packet)!;
  return Object.entries(sampleSources(packet.address)).flatMap(([who, source]) =>
    admits(world.arm, packet, route, source) ? [who] : [],
  );
}

describe("field failures", () => {
  test.each(["address", "name"])(
    "F2: B joins A's frontend by %s, though another load balancer is emptier",
    async (way) => {
      const world = await served(service("a"), { configurations: TWO });
      const before = world.balancer("lb1");
      const annotations = way === "name" ? { "azure-pip-name": before.frontends[0].publicIP } : PIN(world.address("a"));
      await world.apply(service("b", { annotations, ports: [port(443)] }));
      expect([world.place("b"), world.address("b")]).toEqual(["lb1", world.address("a")]);
      expect(world.balancer("lb1")).toMatchObject({
        frontends: before.frontends,
        rules: expect.arrayContaining(before.rules),
      });
      expect(world.cluster.events.filter(({ object }) => object === "default/a")).toMatchObject([
        { reason: "EnsuredLoadBalancer", count: 1 },
      ]);
    },
  );

  test("F5: the user's own public IP is detached, never tagged or deleted", async () => {
    const world = new TestWorld({ azure: { tags: "team=red" } });
    world.ownIp("mine", { tags: { service: "payments" } });
    const before = world.view().publicIPs;
    await world.apply(service("web", { annotations: { "azure-pip-name": "mine", "azure-pip-tags": "a=b" } }));
    expect(world.place("web")).toBeDefined();
    await world.delete("web");
    expect(world.view()).toEqual({ publicIPs: before });
    expect(world.writes("publicIPAddresses")).toEqual([]);
  });

  test("F9: an edited private address is followed, and status shows only what Azure holds", async () => {
    const world = await served(service("web", { annotations: { ...INTERNAL, ...PIN("10.224.1.1") } }));
    world.put(service("web", { annotations: { ...INTERNAL, ...PIN("10.224.1.2") } }));
    await world.until(() => world.address("web") === "10.224.1.2");
    expect(world.arm.peek("loadBalancers")[0]!.properties.provisioningState).toBe("Succeeded");
    await world.apply(service("web", { annotations: { ...INTERNAL, ...PIN("10.9.9.9") } }));
    expect([world.address("web"), world.balancer("kubernetes-internal").frontends[0].address]).toEqual([
      "10.224.1.2",
      "10.224.1.2",
    ]);
    expect(world.says("web")).toMatch(
      "PrivateIPAddressNotInSubnet. Choose a usable address of the subnet in the azure-load-balancer-ipv4",
    );
  });

  test.each([
    [{ "azure-allowed-ip-ranges": "203.0.113.0/24,172.0.0.0/8x" }, ["office"], 'InvalidSource: "172.0.0.0/8x"'],
    [{ "azure-allowed-ip-ranges": "203.0.113.0/24,192.0.2.1/24" }, ["office"], 'InvalidSource: "192.0.2.1/24"'],
    [{ "azure-allowed-ip-ranges": "nonsense", "azure-load-balancer-tcp-idle-timeout": "3" }, [], "InvalidSpec"],
    [
      { "azure-allowed-service-tags": "AzureFrontDoor.Backend,NoSuchTag,NorThis" },
      ["partner"],
      "azure-allowed-service-tags",
    ],
  ])(
    "F10: an open Service that gains %o applies the valid entries and closes the rest",
    async (annotations, expected, message) => {
      const world = await served(service("web"));
      await world.apply(service("web", { annotations }), service("other"));
      expect(admitted(world, "web")).toEqual(expected);
      expect(world.says("web")).toMatch(message);
      expect(admitted(world, "other")).toContain("stranger");
    },
  );

  test("F10: a range that only Azure finds fault with is dropped too", async () => {
    const world = await served(service("web"));
    const refuse = { status: 400, code: "SecurityRuleInvalidAddressPrefix", message: "Invalid prefix 192.0.2.0/24." };
    world.arm.inject({ when: ({ body }) => JSON.stringify(body ?? "").includes("192.0.2.0/24"), refuse });
    await world.apply(service("web", { loadBalancerSourceRanges: ["203.0.113.0/24", "192.0.2.0/24"] }));
    expect(admitted(world, "web")).toEqual(["office"]);
  });

  test("F12: on a shared address the deny lasts while any Service needs it, and blocks no source that another allows", async () => {
    const world = await served(service("a", { annotations: { ...INTERNAL, ...DENY }, ...OFFICE }));
    const b = (number: number) =>
      service("b", { annotations: { ...INTERNAL, ...PIN(world.address("a")) }, ports: [port(number)] });
    await world.apply(b(81));
    await world.apply(b(82));
    expect([admitted(world, "a"), admitted(world, "b", 82)]).toEqual([["office"], ["neighbour"]]);
    await world.delete("a");
    expect(world.view().securityRules).toBeUndefined();
  });

  test.each([
    [{}, { protocol: "Tcp" }],
    [{ "azure-load-balancer-health-probe-request-path": "/ok" }, { protocol: "Http", requestPath: "/ok" }],
  ])("F13: in beside mode, appProtocol with %o probes %o", async (annotations, probe) => {
    const world = await served(
      service("web", { ...CLASS, annotations, ports: [port(80, "TCP", { appProtocol: "http" })] }),
      BESIDE,
    );
    expect(world.balancer("berth-test")).toMatchObject({ probes: [probe], rules: [{ disableOutboundSnat: true }] });
  });

  test("F15: without node ports, a Service is probed otherwise or refused before any write", async () => {
    const bare = { allocateLoadBalancerNodePorts: false };
    const refused = await served(service("web", bare));
    expect([refused.says("web"), refused.writes()]).toEqual([
      expect.stringMatching(/^InvalidSpec: .*allocateLoadBalancerNodePorts/),
      [],
    ]);
    expect((await served(service("web", { ...bare, externalTrafficPolicy: "Local" }))).place("web")).toBeDefined();
    expect(
      (await served(service("web", bare), { azure: { clusterServiceLoadBalancerHealthProbeMode: "Shared" } })).place(
        "web",
      ),
    ).toBeDefined();
  });
});

describe("odd spellings", () => {
  test.each(["True", " TRUE\n"])("internal: %j is internal", async (value) => {
    expect(
      (await served(service("web", { annotations: { "azure-load-balancer-internal": value } }))).place("web"),
    ).toBe("kubernetes-internal");
  });

  test.each(["0.0.0.0/0", "'true'", "yes", ""])(
    "internal: %j is refused, and never yields a public address",
    async (value) => {
      const world = await served(service("web", { annotations: { "azure-load-balancer-internal": value } }));
      expect([world.says("web"), world.writes()]).toEqual([
        expect.stringMatching(/^InvalidSpec: .*-internal is .*must be true or false/),
        [],
      ]);
    },
  );

  test.each([
    ["azure-load-balancer-internal-ip", "did you mean service.beta.kubernetes.io/azure-load-balancer-ipv4?"],
    ["azure-load-balancer-pip-name", "did you mean service.beta.kubernetes.io/azure-pip-name?"],
    ["service.kubernetes.io/azure-dns-label-name", "did you mean service.beta.kubernetes.io/azure-dns-label-name?"],
    ["port_443_health_probe_port", "did you mean service.beta.kubernetes.io/port_443_health-probe_port?"],
    ["berth.dev/pause", "did you mean berth.dev/paused?"],
    ["azure-load-balancer-mixed-protocols", "TCP and UDP ports mix without it."],
    ["azure-frobnicate", "Berth does not know it."],
  ])("%s gets a warning, and the Service is served", async (key, advice) => {
    const world = await served(service("web", { annotations: { [key]: "x", "aws-load-balancer-internal": "true" } }));
    expect(world.events("web", "AnnotationIgnored")).toMatchObject([
      { message: expect.stringContaining(`is ignored: ${advice}`), count: 1 },
    ]);
    expect(world.place("web")).toBeDefined();
  });

  test.each([
    [{ "azure-allowed-service-tags": "" }, {}, ["stranger", "office", "partner", "neighbour"]],
    [{ "azure-allowed-service-tags": " AzureFrontDoor.Backend " }, OFFICE, ["office", "partner", "neighbour"]],
    [{ "azure-allowed-service-tags": "Internet,AzureCloud" }, {}, ["stranger", "office", "partner", "neighbour"]],
    [{ "azure-allowed-service-tags": "," }, {}, []],
    [{ "azure-allowed-ip-ranges": "" }, {}, []],
    [
      { "azure-allowed-ip-ranges": "203.0.113.0/25", "load-balancer-source-ranges": "203.0.113.128/25,203.0.113.4/30" },
      {},
      ["office", "neighbour"],
    ],
    [{ "azure-allowed-ip-ranges": "203.0.113.9" }, {}, []],
  ])("sources %o %o admit %o", async (annotations, spec, expected) => {
    expect(admitted(await served(service("web", { annotations, ...spec })), "web")).toEqual(expected);
  });

  test("a probe path with Local policy is ignored, and so are annotations on a ClusterIP Service", async () => {
    const annotations = { "azure-load-balancer-health-probe-request-path": "/mine" };
    const world = await served(service("web", { annotations, externalTrafficPolicy: "Local" }));
    expect(world.balancer("kubernetes").probes).toMatchObject([{ requestPath: "/healthz" }]);
    const before = world.clusterWrites.length;
    await world.apply(
      service("inner", { type: "ClusterIP", annotations: { "azure-load-balancer-internal": "maybe" } }),
    );
    expect(world.clusterWrites).toHaveLength(before);
  });
});

test.each([
  [{ "azure-pls-create": "true" }, {}, "Private Link"],
  [{ "azure-pip-name": "../../loadBalancers/x" }, {}, "must be an Azure resource name"],
  [{ "azure-load-balancer-resource-group": "rg/../other" }, {}, "must be a resource group's name"],
  [{ "azure-load-balancer-resource-group": ".." }, {}, "must be a resource group's name"],
  [{ ...INTERNAL, "azure-load-balancer-internal-subnet": "a?api-version=1" }, {}, "must be an Azure resource name"],
  [{ "azure-pip-prefix-id": "https://example.com/x" }, {}, "must be the resource id of a public IP prefix"],
  [PIN("10.0.0.1"), {}, "is private"],
  [PIN("010.0.0.1"), {}, "must be one IPv4 address"],
  [{ "azure-additional-public-ips": "" }, {}, "up to 50 addresses"],
  [
    { "azure-load-balancer-health-probe-interval": "40", "port_80_health-probe_num-of-probe": "3" },
    {},
    "must be under 120",
  ],
  [{ "port_80_health-probe_port": "nameless" }, {}, "must name a Service port"],
  [{ "azure-allowed-ip-ranges": "198.51.100.0/24" }, OFFICE, "both set"],
  [{ "berth.dev/retain-address": "a week" }, {}, "must be a duration"],
  [
    { ...INTERNAL, ...DENY, "azure-load-balancer-enable-high-availability-ports": "true" },
    { ...OFFICE, ipFamilies: ["IPv6"] },
    "HA ports on IPv6",
  ],
  [{}, { ports: [port(80, "SCTP")] }, "SCTP ports need an internal load balancer"],
])("%o %o is refused without asking Azure", async (annotations, spec, message) => {
  const world = new TestWorld();
  await world.settle();
  const before = world.arm.requests.length;
  await world.apply(service("web", { annotations, ...spec }));
  expect(world.says("web")).toMatch(new RegExp(`^InvalidSpec: .*${message}`));
  expect(world.arm.requests.slice(before)).toEqual([]);
});

describe("addresses", () => {
  test("a prefix, another resource group, tags and additional addresses combine", async () => {
    const world = new TestWorld({ azure: { tags: "env=prod,team=none", tagsMap: { env: "test" } } });
    world.arm.addResourceGroup(AZURE.subscriptionId, "ips");
    const { id } = world.arm.put(idOf("publicIPPrefixes/block", "ips"), {
      location: "eastus",
      sku: { name: "Standard" },
      zones: ["1", "2", "3"],
      properties: { prefixLength: 30 },
    });
    const annotations = {
      "azure-pip-prefix-id": id,
      "azure-load-balancer-resource-group": "ips",
      "azure-pip-tags": "team=red,k8s-azure-service=x/y",
      "azure-additional-public-ips": "192.0.2.7",
    };
    await world.apply(service("web", { annotations }));
    const tags = { env: "test", team: "red", "k8s-azure-service": "default/web" };
    expect(world.view().publicIPs).toMatchObject([
      { name: `kubernetes-${azureNameOf(world.live("web"))}-block`, resourceGroup: "ips", prefix: "block", tags },
    ]);
    expect(addressesOf(world.live("web"))).toEqual([world.view().publicIPs[0].address, "192.0.2.7"]);
    expect(world.view().securityRules[0].destinations).toContain("192.0.2.7");
  });

  test("changed IP tags bring a warning, never a new address", async () => {
    const world = await served(service("web", { annotations: { "azure-pip-ip-tags": "RoutingPreference=Internet" } }));
    expect(
      await world.writesOf(() =>
        world.apply(service("web", { annotations: { "azure-pip-ip-tags": "FirstPartyUsage=/Sql" } })),
      ),
    ).toEqual([]);
    expect(world.events("web", "AnnotationIgnored")[0]?.message).toMatch("never replaces an address");
  });

  test("a DNS label follows the Service to a new address, and an empty one clears it", async () => {
    const world = await served(service("web", { annotations: { "azure-dns-label-name": "shop" } }));
    world.ownIp("mine");
    await world.apply(service("web", { annotations: { "azure-dns-label-name": "shop", "azure-pip-name": "mine" } }));
    expect(world.view().publicIPs).toMatchObject([{ name: "mine", dnsLabel: "shop" }]);
    expect(world.events("web", "SyncLoadBalancerFailed")).toEqual([]);
    await world.apply(service("web", { annotations: { "azure-dns-label-name": "", "azure-pip-name": "mine" } }));
    expect(world.view().publicIPs[0].dnsLabel).toBeUndefined();
  });

  test.each([{}, INTERNAL])(
    "an IPv6 Service keeps its address when IPv4 is added and dropped again (%o)",
    async (annotations) => {
      const world = await served(service("web", { annotations, ipFamilies: ["IPv6"] }));
      const address = world.address("web");
      await world.apply(service("web", { annotations, ipFamilies: ["IPv6", "IPv4"] }));
      expect([world.place("web"), addressesOf(world.live("web"))]).toEqual([
        expect.any(String),
        [address, expect.stringContaining(".")],
      ]);
      await world.apply(service("web", { annotations, ipFamilies: ["IPv6"] }));
      expect(addressesOf(world.live("web"))).toEqual([address]);
    },
  );

  test("a pinned address that is attached elsewhere is waited for, never substituted", async () => {
    const world = new TestWorld(BESIDE);
    const address = world.ownIp("mine", {
      tags: { "k8s-azure-cluster-name": "kubernetes", "k8s-azure-service": "default/web" },
    });
    const frontendIPConfigurations = [
      { name: "f", properties: { publicIPAddress: { id: idOf("publicIPAddresses/mine") } } },
    ];
    world.arm.put(idOf("loadBalancers/kubernetes"), {
      location: "eastus",
      sku: { name: "Standard" },
      properties: { frontendIPConfigurations },
    });
    await world.apply(service("web", { ...CLASS, annotations: PIN(address) }));
    await world.runFor(600);
    expect([world.says("web"), world.writes()]).toEqual([
      expect.stringMatching(/^AddressInUse: .*attached to loadBalancers\/kubernetes/),
      [],
    ]);

    world.arm.remove(idOf("loadBalancers/kubernetes"));
    await world.until(() => world.address("web") === address, 330);
    await world.delete("web");
    expect(world.view().publicIPs).toMatchObject([{ address, tags: { "k8s-azure-service": "default/web" } }]);
  });

  test("in a port clash the incumbent wins, and the loser reaches no writer until the port is free", async () => {
    const world = await served(service("a"));
    expect(await world.writesOf(() => world.apply(service("b", { annotations: PIN(world.address("a")) })))).toEqual([]);
    expect(world.says("b")).toMatch(/^PortConflict: Port TCP 80 of the address is used by Service default\/a/);
    await world.apply(service("a", { ports: [port(81)] }));
    expect(world.address("b")).toBe(world.address("a"));
  });

  test("Services that share an address move together", async () => {
    const world = await served(service("a", { annotations: INTERNAL }), { configurations: TWO });
    const address = world.address("a");
    await world.apply(service("b", { annotations: { ...INTERNAL, ...PIN(address) }, ports: [port(81)] }));
    await world.apply(service("a", { annotations: { ...INTERNAL, "azure-load-balancer-configurations": "lb2" } }));
    expect(["a", "b"].map((name) => [world.place(name), world.address(name)])).toEqual(
      Array(2).fill(["lb2-internal", address]),
    );
  });
});

test("SCTP is served internally, as protocol All", async () => {
  const world = await served(service("web", { annotations: INTERNAL, ports: [port(3868, "SCTP")], ...OFFICE }));
  expect(world.view()).toMatchObject({
    loadBalancers: [{ rules: [{ protocol: "All", frontendPort: 3868 }] }],
    securityRules: [{ protocol: "*" }],
  });
});

test("without floating IP, deny-all closes the node ports only, and not to probes", async () => {
  const world = await served(
    service("web", { annotations: { ...DENY, "azure-disable-load-balancer-floating-ip": "true" }, ...OFFICE }),
  );
  const nodePort = String(world.live("web").spec.ports[0].nodePort);
  expect(admitted(world, "web")).toEqual(["office"]);
  expect(world.view().securityRules.map(({ ports }: any) => ports)).toEqual(Array(3).fill([nodePort]));
  expect(world.view().securityRules).toContainEqual(
    expect.objectContaining({ access: "Allow", sources: ["AzureLoadBalancer"] }),
  );
});

describe("policy and permissions", () => {
  test.each([
    [{ publicNamespaces: ["edge"] }, {}, "policy.publicNamespaces"],
    [{ addressResourceGroups: [] }, { "azure-load-balancer-resource-group": "ips" }, "policy.addressResourceGroups"],
    [{ subnets: [] }, { ...INTERNAL, "azure-load-balancer-internal-subnet": "frontends" }, "policy.subnets"],
  ])("%o refuses a new Service, and flags a live one without removing it", async (policy, annotations, field) => {
    const world = new TestWorld();
    world.arm.addResourceGroup(AZURE.subscriptionId, "ips");
    await world.apply(service("old", { annotations }));
    const before = world.view();
    world.start(configWith({ policy }));
    await world.apply(service("new", { annotations }));
    for (const name of ["old", "new"]) expect(world.says(name)).toMatch(new RegExp(`^PolicyViolation: .*${field}`));
    world.loseTable();
    await world.runFor(400);
    expect([world.view(), world.address("old")]).toEqual([before, expect.any(String)]);
  });

  test("sharing across namespaces is refused when the policy says so, and an existing sharer is only flagged", async () => {
    const world = await served(service("a"));
    const sharer = (name: string, number: number) =>
      service(name, { namespace: "red", annotations: PIN(world.address("a")), ports: [port(number)] });
    await world.apply(namespace("red"), sharer("b", 81));
    const before = world.view();
    world.start(configWith({ policy: { shareAcrossNamespaces: false } }));
    await world.apply(
      sharer("c", 82),
      service("d", { namespace: "red", annotations: { "azure-additional-public-ips": world.address("a") } }),
    );
    for (const name of ["red/b", "red/c", "red/d"])
      expect(world.says(name)).toMatch(/^PolicyViolation: .*shareAcrossNamespaces/);
    expect([world.place("a"), world.view()]).toEqual(["kubernetes", before]);
  });

  test("with securityRules unmanaged, the rules needed are reported and the group is never read", async () => {
    const world = await served(service("web", OFFICE), { securityRules: "unmanaged" });
    await world.runFor(400);
    expect(world.events("web", "SecurityRulesRequired")).toMatchObject([
      {
        message: `The security group must allow TCP from 203.0.113.0/24 to ${world.address("web")} on port 80.`,
        count: 1,
      },
    ]);
    expect(world.arm.requests.filter(({ type }) => type === "networkSecurityGroups")).toEqual([]);
  });

  test("in beside mode, a load balancer that Berth did not make is not written", async () => {
    const world = new TestWorld(BESIDE);
    const frontendIPConfigurations = [
      { name: "f", properties: { subnet: { id: idOf("virtualNetworks/vnet/subnets/nodes") } } },
    ];
    world.arm.put(idOf("loadBalancers/berth-test-internal"), {
      location: "eastus",
      sku: { name: "Standard" },
      properties: { frontendIPConfigurations },
    });
    await world.apply(service("web", { ...CLASS, annotations: INTERNAL }));
    expect(world.says("web")).toMatch(/^ResourceConflict: .*not Berth's to change/);
    await world.delete("web");
    expect([world.live("web"), world.writes()]).toEqual([undefined, []]);
  });
});

describe("what is not Berth's", () => {
  test("outbound and NAT rules, other pools, other security rules and unknown fields survive every write", async () => {
    const world = await served(service("web"));
    const id = idOf("loadBalancers/kubernetes");
    const frontend = { id: `${id}/frontendIPConfigurations/${azureNameOf(world.live("web"))}` };
    world.tamper("loadBalancers/kubernetes", (properties, resource) => {
      Object.assign(resource, { future: 1 }, (properties.loadBalancingRules[0].properties.future = 2));
      properties.backendAddressPools.push({ name: "egress", properties: {} });
      properties.outboundRules = [
        {
          name: "out",
          properties: {
            protocol: "All",
            frontendIPConfigurations: [frontend],
            backendAddressPool: { id: `${id}/backendAddressPools/egress` },
          },
        },
      ];
      properties.inboundNatRules = [
        {
          name: "ssh",
          properties: { protocol: "Tcp", frontendPort: 22, backendPort: 22, frontendIPConfiguration: frontend },
        },
      ];
      properties.loadBalancingRules[0].properties.disableOutboundSnat = true;
    });
    world.start(configWith({ azure: { disableOutboundSNAT: true } }));
    const theirs = {
      priority: 501,
      direction: "Inbound",
      access: "Allow",
      protocol: "Tcp",
      sourceAddressPrefix: "*",
      sourcePortRange: "*",
      destinationAddressPrefix: world.address("web"),
      destinationPortRange: "22",
    };
    world.tamper("networkSecurityGroups/nsg", ({ securityRules }) =>
      securityRules.push({ name: "k8s-azure-lb-lookalike", properties: theirs }),
    );

    await world.apply(service("web", { ports: [port(80), port(443)], sessionAffinity: "ClientIP" }));
    expect(world.arm.get(id)).toMatchObject({
      future: 1,
      properties: { loadBalancingRules: [{ properties: { future: 2, loadDistribution: "SourceIP" } }, {}] },
    });
    await world.apply(service("web", { ports: [port(22)] }));
    expect(world.says("web")).toMatch(/^PortConflict: .*rule ssh/);

    await world.delete("web");
    expect(world.live("web")).toBeUndefined();
    expect(world.arm.get(id)!.properties).toMatchObject({
      outboundRules: [{}],
      inboundNatRules: [{}],
      backendAddressPools: [{ name: "egress" }],
      loadBalancingRules: [],
    });
    expect(world.view()).toMatchObject({
      publicIPs: [{}],
      securityRules: [{ name: "k8s-azure-lb-lookalike", priority: 501 }],
    });
  });

  test("a frontend with a Private Link service is left alone until that is gone", async () => {
    const world = await served(service("web", { annotations: INTERNAL }));
    const frontend = idOf(
      `loadBalancers/kubernetes-internal/frontendIPConfigurations/${azureNameOf(world.live("web"))}`,
    );
    world.arm.attachPrivateLinkService(frontend, idOf("privateLinkServices/pls"));
    await world.delete("web");
    expect([world.live("web"), world.balancer("kubernetes-internal").frontends.length]).toEqual([undefined, 1]);
    expect(world.writes().filter(({ status }) => status >= 400)).toEqual([]);
    world.arm.detachPrivateLinkService(frontend);
    await world.runFor(400);
    expect(world.view()).toEqual({});
  });

  test("takeover recognises resources in any letter case, and with legacy tags", async () => {
    const world = await served(service("web", { annotations: DENY, ...OFFICE, ports: [port(80), port(53, "UDP")] }));
    await world.apply(service("inner", { annotations: INTERNAL }));
    world.stop();
    const snapshot = world.arm.snapshot();
    const shout = (key: string, value: unknown) =>
      ["id", "name", "protocol", "loadDistribution", "access"].includes(key) && typeof value === "string"
        ? value.toUpperCase()
        : value;
    const resources = snapshot.resources.map((one) =>
      one.type.includes("virtualNetworks") ? one : JSON.parse(JSON.stringify(one), shout),
    );
    for (const ip of resources.filter(({ type }) => type.includes("publicIP")))
      ip.tags = { Service: "default/web", "Kubernetes-Cluster-Name": "Kubernetes" };
    world.arm.restore({ ...snapshot, resources });
    world.loseTable();
    expect(await world.writesOf(() => (world.start(), world.runFor(400)))).toEqual([]);
    expect([world.place("web"), world.place("inner")]).toEqual(["kubernetes", "kubernetes-internal"]);
  });

  test("preconfigured pools keep their members, and their load balancer stays", async () => {
    const world = await served(service("web"));
    world.start(configWith({ azure: { preConfiguredBackendPoolLoadBalancerTypes: "all" } }));
    await world.apply(world.node({ name: "node-7", pool: "user", ips: ["10.224.200.17"] }));
    await world.delete("web");
    expect(world.balancer("kubernetes").pools[0].addresses).toHaveLength(3);
  });

  test("with systemTags, only tags that are neither desired nor listed go", async () => {
    const world = await served(service("web"), { azure: { tags: "env=prod", systemTags: "aks-" } });
    world.tamper("loadBalancers/kubernetes", (_, { tags }) => Object.assign(tags, { "aks-managed": "1", stray: "1" }));
    await world.settle();
    expect(world.balancer("kubernetes").tags).toEqual({
      env: "prod",
      "aks-managed": "1",
      "berth-cluster": "kubernetes",
    });
  });
});

describe("examples", () => {
  async function serveExample(file: string) {
    const world = new TestWorld();
    await world.apply(...example(file));
    for (const name of world.cluster.services.keys()) expect(world.says(name)).toMatch(/^Ready/);
    expect(world.cluster.events.filter(({ type }) => type === "Warning")).toEqual([]);
    return world;
  }

  test("ingress-nginx is probed on its health check port", async () => {
    const world = await serveExample("ingress-nginx.yaml");
    expect(world.balancer("kubernetes")).toMatchObject({
      rules: [{}, {}],
      probes: [{ protocol: "Http", requestPath: "/healthz" }],
    });
  });

  test("Istio's ports are probed on its status port, which is not exposed", async () => {
    const world = await serveExample("istio.yaml");
    const { nodePort } = world.live("istio-system/istio-ingressgateway").spec.ports[0];
    expect(world.balancer("kubernetes").probes).toMatchObject(
      Array(2).fill({ port: nodePort, requestPath: "/healthz/ready" }),
    );
    expect(world.view().securityRules).toMatchObject([{ ports: ["443", "80"] }]);
  });

  test("Strimzi's brokers each get a private address", async () => {
    const world = await serveExample("strimzi.yaml");
    expect(new Set(world.balancer("kubernetes-internal").frontends.map(({ address }: any) => address)).size).toBe(3);
  });
});
