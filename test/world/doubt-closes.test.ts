import { describe, expect, test } from "vitest";
import { admits, routeOf, sampleSources } from "../../sandbox/simulation/traffic.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { TestWorld, TWO } from "../support/world.ts";

const EVERYONE = ["stranger", "office", "partner", "neighbour"];
const DENY_KEY = "azure-deny-all-except-load-balancer-source-ranges";
const DENY = { [DENY_KEY]: "true" };
const INVALID = { "azure-load-balancer-tcp-idle-timeout": "3" };
const NO_FLOATING_IP = { "azure-disable-load-balancer-floating-ip": "true" };
const UNPLACEABLE = { "azure-load-balancer-configurations": "nowhere" };
const [OFFICE, PARTNER] = ["203.0.113.0/24", "198.51.100.0/24"];
const from = (...ranges: string[]) => ({ loadBalancerSourceRanges: ranges });
const manyRanges = (length: number) => Array.from({ length }, (_, i) => `11.${i >> 7}.${(i % 128) * 2}.0/24`);

function admitted(world: TestWorld, name = "web") {
  const packet = { address: world.address(name), protocol: "Tcp" as const, port: 80 };
  const route = routeOf(world.arm, packet);
  return Object.entries(sampleSources(packet.address)).flatMap(([who, source]) =>
    route && admits(world.arm, packet, route, source) ? [who] : [],
  );
}

/** `web` and `other` share their security rules, and the group has room for no more. */
async function fullGroup(options: any = {}) {
  const world = new TestWorld();
  await world.apply(service("web", options), service("other", options), service("third", { ports: [port(90)] }));
  world.arm.limits.securityRules = world.view().securityRules.length;
  return world;
}

describe("when the security group is full", () => {
  test.each([
    ["a range", from(OFFICE)],
    ["a service tag", { annotations: { "azure-allowed-service-tags": "AzureFrontDoor.Backend" } }],
    ["a range and an invalid annotation", { ...from(OFFICE), annotations: INVALID }],
  ])("an open Service that is given %s leaves the shared rule", async (_, options) => {
    const world = await fullGroup();
    await world.apply(service("web", options));
    expect([admitted(world), admitted(world, "other")]).toEqual([["neighbour"], EVERYONE]);
    expect(world.says("web")).toMatch(`Closed to all but the virtual network at ${world.address("web")}.`);
  });

  test("a Service that loses one of two ranges no longer admits it", async () => {
    const world = await fullGroup(from(OFFICE, PARTNER));
    await world.apply(service("web", from(OFFICE)));
    expect(admitted(world)).toEqual(["neighbour"]);
  });

  test.each([
    ["public, with an unreadable range", {}, { "azure-allowed-ip-ranges": `${OFFICE},nonsense` }],
    ["internal, with deny-all", INTERNAL, { ...DENY, "azure-allowed-ip-ranges": OFFICE }],
    ["without floating IP", { ...INTERNAL, ...NO_FLOATING_IP }, { ...DENY, "azure-allowed-ip-ranges": OFFICE }],
  ])("a Service that is %s has no load-balancing rules until its deny rule fits", async (_, before, added) => {
    const world = await fullGroup({ annotations: before });
    const address = world.address("web");
    await world.apply(service("web", { annotations: { ...before, ...added } }));
    expect([admitted(world), world.address("web")]).toEqual([[], address]);
    expect(admitted(world, "other")).toContain("neighbour");
    expect(world.says("web")).toMatch(/^AzureRejected: .*Closed to all sources/);

    const writes = world.writes("loadBalancers").length;
    await world.runFor(900);
    expect(world.writes("loadBalancers")).toHaveLength(writes);

    world.arm.limits.securityRules = 1000;
    await world.runFor(1800);
    expect([admitted(world), world.address("web")]).toEqual([["office"], address]);
  });

  test("an internal Service keeps its load-balancing rules if there is room for the deny rule alone", async () => {
    const world = await fullGroup({ annotations: INTERNAL });
    world.arm.limits.securityRules++;
    const edited = service("web", { annotations: { ...INTERNAL, ...DENY }, ...from(OFFICE) });
    const writes = await world.writesOf(() => world.apply(edited));
    expect([admitted(world), writes.filter((write) => write.includes("loadBalancers"))]).toEqual([[], []]);
  });

  test.each([
    ["another port", {}, { ports: [port(81)] }],
    ["one more port", from(OFFICE), { ports: [port(80), port(81)] }],
    ["one more range", from(OFFICE), from(OFFICE, PARTNER)],
    ["a wider range", from(OFFICE), from("203.0.0.0/16")],
    ["the range of all addresses", {}, from("0.0.0.0/0")],
    ["a range, though internal", { annotations: INTERNAL }, from(OFFICE)],
    [
      "one more port behind a deny rule",
      { annotations: { ...DENY, ...NO_FLOATING_IP }, ...from(OFFICE) },
      { ports: [port(80), port(81, "UDP")] },
    ],
  ])("a Service that asks for %s serves as before", async (_, options, edit) => {
    const world = await fullGroup(options);
    const before = admitted(world);
    await world.apply(service("web", { ...options, ...edit }));
    await world.runFor(300);
    expect(admitted(world)).toEqual(before);
    expect(world.says("web")).toMatch(/^AzureRejected: .*(Still serving|Closed to all but the virtual network) at/);
  });
});

test.each([
  ["widens", ["203.0.0.0/16"], ["office", "partner", "neighbour"]],
  ["narrows", [OFFICE], ["office", "neighbour"]],
])("past the limit of sources, an edit that %s keeps those that both specs admit", async (kind, ranges, expected) => {
  const world = new TestWorld();
  await world.apply(service("web", from(OFFICE, PARTNER)));
  world.arm.limits.securityAddresses = 10;
  await world.apply(service("web", from(...ranges, ...(kind === "widens" ? [PARTNER] : []), ...manyRanges(20))));
  expect(admitted(world)).toEqual(expected);
});

describe("when the security group cannot be written at all", () => {
  async function narrowedDuring(refuse: { status: number; code: string }) {
    const world = new TestWorld();
    await world.apply(service("web"));
    world.arm.inject({ when: ({ kind, type }) => kind === "write" && type === "networkSecurityGroups", refuse });
    await world.apply(service("web", from(OFFICE)));
    await world.runFor(120);
    return world;
  }

  test("a rejection takes the load-balancing rules away, and retries do not bring them back", async () => {
    const world = await narrowedDuring({ status: 403, code: "RequestDisallowedByPolicy" });
    const writes = world.writes("loadBalancers").length;
    await world.runFor(900);
    expect([admitted(world), world.writes("loadBalancers").length]).toEqual([[], writes]);
  });

  test("an outage is waited out, and the condition says that the Service is still open", async () => {
    const world = await narrowedDuring({ status: 500, code: "InternalServerError" });
    expect(admitted(world)).toEqual(EVERYONE);
    expect(world.says("web")).toMatch("Still open to sources that the spec does not allow at");
  });
});

describe("an edit that is refused still narrows an open Service", () => {
  const tags = Array.from({ length: 51 }, (_, i) => `Tag${i}`).join();
  const office = ["office", "neighbour"];
  test.each([
    ["2,001 ranges", from(...manyRanges(2001)), ["neighbour"]],
    ["an oversize list of ranges", { annotations: { "azure-allowed-ip-ranges": manyRanges(6000).join() } }, []],
    ["an oversize list of tags", { annotations: { "azure-allowed-service-tags": "Storage,".repeat(9000) } }, []],
    ["51 service tags", { annotations: { "azure-allowed-service-tags": tags } }, []],
    ["both range fields", { ...from(OFFICE), annotations: { "azure-allowed-ip-ranges": OFFICE } }, office],
    ["an unreadable deny-all", { ...from(OFFICE), annotations: { [DENY_KEY]: "yes" } }, ["office"]],
    ["an invalid annotation", { ...from(OFFICE), annotations: INVALID }, office],
    ["no configuration", { ...from(OFFICE), annotations: UNPLACEABLE }, office],
    ["a pin that is not found", { ...from(OFFICE), loadBalancerIP: "20.1.2.3" }, office],
    [
      "a flip that Azure rejects",
      { ...from(OFFICE), annotations: { ...INTERNAL, "azure-load-balancer-internal-subnet": "nowhere" } },
      office,
    ],
  ])("%s", async (_, options, expected) => {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("web"));
    await world.apply(service("web", options));
    await world.runFor(200);
    expect(admitted(world)).toEqual(expected);
    expect(world.says("web")).not.toMatch(/^Ready|Still open/);
    await world.apply(service("web"));
    expect(admitted(world)).toEqual(EVERYONE);
  });
});

test("a flip whose new security rules Azure rejects narrows the old side too", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.arm.limits.securityAddresses = 10;
  await world.apply(service("web", { annotations: { ...INTERNAL, ...DENY }, ...from(OFFICE, ...manyRanges(20)) }));
  await world.runFor(200);
  expect(world.says("web")).toMatch(/^AzureRejected/);
  expect(admitted(world).filter((who) => who !== "office")).toEqual([]);
});

test.each([1.3, 1.6, 1.9, 2.2])(
  "a rejected source closes a new private address that is flipped %s s later",
  async (seconds) => {
    const world = new TestWorld();
    const tag = { "azure-allowed-service-tags": "NoSuchTag" };
    await world.apply(service("web", { annotations: INTERNAL }));
    await world.apply(service("web", { annotations: { ...INTERNAL, ...tag } }));
    world.put(
      service("web", { annotations: { ...INTERNAL, ...tag, "azure-load-balancer-internal-subnet": "frontends" } }),
    );
    await world.runFor(seconds);
    world.put(service("web", { annotations: tag }));
    await world.runFor(200);
    const packet = { address: "10.225.0.4", protocol: "Tcp" as const, port: 80 };
    const route = routeOf(world.arm, packet);
    expect(route && admits(world.arm, packet, route, sampleSources(packet.address).neighbour!)).toBeFalsy();
  },
);

test("a flip whose new pool Azure refuses to fill narrows the old side too", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.arm.limits.rulesPerBackend = 1;
  await world.apply(service("web", { annotations: INTERNAL, ...from(OFFICE) }));
  await world.runFor(200);
  expect(admitted(world)).toEqual(["office", "neighbour"]);
});

test.each([
  ["2,001 ranges", from(...manyRanges(2000), OFFICE)],
  ["an invalid annotation", { ...from(OFFICE, PARTNER), annotations: INVALID }],
  ["no configuration", { annotations: UNPLACEABLE }],
])("an edit that widens, and is refused for %s, changes nothing", async (_, options) => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", from(OFFICE)));
  expect(await world.writesOf(() => world.apply(service("web", options)))).toEqual([]);
});

test("while paused, sources that can be read wait, and the condition names those that cannot", async () => {
  const world = new TestWorld();
  const paused = (ranges: string, ports = [port(80)]) =>
    service("web", { annotations: { "berth.dev/paused": "true", "azure-allowed-ip-ranges": ranges }, ports });
  await world.apply(service("web"));
  await world.apply(paused(OFFICE));
  expect(admitted(world)).toEqual(EVERYONE);
  await world.apply(paused("nonsense"));
  expect(admitted(world)).toEqual([]);
  expect(world.says("web")).toMatch(/^InvalidSource: "nonsense".*Closed to all sources/);
  await world.apply(paused("nonsense", [port(81)]));
  expect(world.says("web")).toMatch(/^Paused: .*"nonsense".*Closed to all sources/);
});

test.each([
  [from(OFFICE), {}, 1],
  [{}, { "azure-allowed-ip-ranges": OFFICE }, 0],
  [from("0.0.0.0/0"), {}, 0],
])("a service tag beside %o %o brings %i warnings of kube-proxy", async (spec, ranges, count) => {
  const world = new TestWorld();
  await world.apply(service("web", { ...spec, annotations: { ...ranges, "azure-allowed-service-tags": "Storage" } }));
  const warnings = world.events("web", "AnnotationIgnored").filter(({ message }) => message.includes("kube-proxy"));
  expect([warnings.length, world.place("web")]).toEqual([count, "kubernetes"]);
});

test("a refused edit that replaces every source says that the Service is closed", async () => {
  const world = new TestWorld();
  await world.apply(service("web", from(OFFICE)));
  await world.apply(service("web", { ...from(PARTNER), annotations: INVALID }));
  expect(admitted(world)).toEqual(["neighbour"]);
  expect(world.says("web")).toMatch(/^InvalidSpec: .*Closed to all but the virtual network at/);
});

test("a port that another rule holds on the address is not opened for the Service that cannot have it", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.tamper("loadBalancers/kubernetes", ({ loadBalancingRules: rules }) =>
    rules.push({ name: "theirs", properties: { ...rules[0].properties, frontendPort: 22, backendPort: 22 } }),
  );
  await world.apply(service("web", { ports: [port(80), port(22)] }));
  expect(world.says("web")).toMatch(/^PortConflict/);
  const openPorts = () => world.view().securityRules.flatMap(({ ports }: any) => ports);
  expect(openPorts()).toEqual(["80"]);
  expect(await world.writesOf(() => world.runFor(120))).toEqual([]);

  world.tamper("loadBalancers/kubernetes", ({ loadBalancingRules: rules }) => rules.pop());
  await world.until(() => world.place("web"));
  expect(openPorts()).toEqual(["22", "80"]);
});

test("an internal Service that names an unknown service tag is at no time open to the virtual network", async () => {
  const world = new TestWorld();
  const packet = { address: "10.224.0.4", protocol: "Tcp" as const, port: 80 };
  world.watch = () => {
    const route = routeOf(world.arm, packet);
    expect(route && admits(world.arm, packet, route, sampleSources(packet.address).neighbour)).toBeFalsy();
  };
  const sources = { "azure-allowed-service-tags": "NoSuchTag", "azure-allowed-ip-ranges": OFFICE };
  await world.apply(service("web", { annotations: { ...INTERNAL, ...sources } }));
  expect([world.address("web"), admitted(world)]).toEqual([packet.address, ["office"]]);
  expect(world.says("web")).toContain("Azure names NoSuchTag.");
});

test("the retries of an unknown service tag do not take an internal Service's rules away again", async () => {
  const world = new TestWorld();
  world.arm.latencyMs = 20_000;
  world.arm.inject({
    when: ({ type, body }) => type === "networkSecurityGroups" && JSON.stringify(body ?? {}).includes("Storage"),
    fail: { code: "SecurityRuleInvalidAddressPrefix", message: "The source address prefix Storage is invalid." },
  });
  world.put(service("web", { annotations: { ...INTERNAL, "azure-allowed-service-tags": "Storage" } }));
  await world.runFor(1800);
  expect(world.writes("loadBalancers").length).toBeLessThanOrEqual(2);
});

test("a new internal Service with an unknown service tag gets no rules while there is no room to deny", async () => {
  const world = await fullGroup();
  await world.apply(service("new", { annotations: { ...INTERNAL, "azure-allowed-service-tags": "NoSuchTag" } }));
  await world.runFor(300);
  expect(world.says("new")).toMatch(/^AzureRejected/);
  expect(world.balancer("kubernetes-internal").rules ?? []).toEqual([]);
});

describe("an open internal Service without floating IP", () => {
  const annotations = { ...INTERNAL, ...NO_FLOATING_IP };

  test("is closed when an edit that is refused restricts it", async () => {
    const world = new TestWorld();
    await world.apply(service("web", { annotations }));
    const refused = { ...annotations, ...INVALID, ...DENY };
    world.loseTable();
    await world.apply(service("web", { ...from(OFFICE), annotations: refused }));
    await world.runFor(120);
    expect(admitted(world)).toEqual(["office"]);
  });

  test("is not left to a rule on its node ports that a lost table has orphaned", async () => {
    const world = new TestWorld();
    await world.apply(service("gone", { annotations: { ...annotations, ...DENY }, ...from(OFFICE) }));
    world.cluster.services.clear();
    world.loseTable();
    await world.runFor(120);
    await world.apply(service("web", { annotations }));
    expect([admitted(world), world.view().securityRules ?? []]).toEqual([["neighbour"], []]);
  });
});
