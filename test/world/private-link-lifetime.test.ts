import { describe, expect, test } from "vitest";
import { INTERNAL, port, service } from "../support/services.ts";
import { idOf } from "../support/world.ts";
import { A, linked, LinkWorld, PINNED, serving } from "./private-link-fixture.ts";
import { CLASS } from "./service-set-fixture.ts";

const isLinkWrite = ({ method, type }: any) => method === "PUT" && type === "privateLinkServices";
const plain = (name: string, annotations = {}) =>
  service(name, { annotations: { ...INTERNAL, ...PINNED, ...annotations }, ports: [port(81)] });

test("it is made after the frontend and the subnet's policy, and goes after its connections and before the frontend", async () => {
  const world = new LinkWorld();
  expect(await world.networkWritesOf(() => world.apply(linked("web")))).toEqual([
    "PUT loadBalancers",
    "PUT subnets",
    "PUT privateLinkServices",
  ]);
  expect(world.says("web")).toContain(`has the alias ${world.link.properties.alias}.`);
  world.connect("one");
  world.connect("two", "Pending");
  await world.runFor(320);
  expect(world.says("web")).toMatch(/^Ready: .* Connections pending approval: two\.$/);

  expect(await world.networkWritesOf(() => world.delete("web"))).toEqual([
    "DELETE privateEndpointConnections",
    "DELETE privateEndpointConnections",
    "DELETE privateLinkServices",
    "DELETE loadBalancers",
  ]);
  expect([world.live("web"), world.state().services.size]).toEqual([undefined, 0]);
});

test("the subnet changes in its one policy, and a change made meanwhile is kept", async () => {
  const world = new LinkWorld();
  const id = idOf(`virtualNetworks/${world.config.clusters[0]!.azure.vnetName}/subnets/nodes`);
  const settings = () => ({ ...(world.arm.get(id) as any).properties, ipConfigurations: undefined });
  const before = settings();
  const serviceEndpoints = [{ service: "Microsoft.Storage" }];
  world.intercept = () => {
    if (world.state().writers.natSubnets.get("nodes")?.status.type !== "recorded") return undefined;
    world.intercept = () => undefined;
    world.arm.put(id, { properties: { ...before, serviceEndpoints } });
    return undefined;
  };
  await world.apply(linked("web"));
  expect(
    world
      .writes()
      .filter(({ type }) => type.endsWith("subnets"))
      .map(({ status }) => status),
  ).toEqual([412, 200]);
  expect(settings()).toEqual({ ...before, serviceEndpoints, privateLinkServiceNetworkPolicies: "Disabled" });
});

test.each([
  ["is refused", { refuse: { status: 400, code: "Nope" } }],
  ["fails", { fail: { code: "Nope" } }],
])("while its creation %s, the Service has no address and holds up no other", async (_, fault) => {
  const world = new LinkWorld();
  world.arm.inject({ when: (request) => isLinkWrite(request) && request.name === "bad", ...fault });
  await world.apply(linked("web", { name: "bad" }), linked("other"));
  await world.runFor(600);
  expect([world.says("web"), world.address("web")]).toEqual([
    expect.stringMatching(/^AzureRejected: .*Nope/),
    undefined,
  ]);
  expect(world.says("other")).toMatch(/^Ready/);
  expect(world.writes("privateLinkServices").length).toBeLessThan(15);
  await world.apply(linked("web", { name: "good" }));
  expect(world.says("web")).toMatch(/^Ready: .*service good has/);
  expect(world.links).toHaveLength(2);
});

test("a lost answer makes no second one, and leaks none", async () => {
  const world = new LinkWorld();
  world.arm.inject({ when: ({ kind, type }) => kind === "write" && /privateLink|subnets/.test(type), loseReply: true });
  await world.apply(linked("web", { "resource-group": "links" }));
  await world.until(() => world.says("web").startsWith("Ready"), 100);
  world.connect("one");
  await world.delete("web");
  await world.until(() => world.live("web") === undefined, 200);
  expect([world.links, world.view().loadBalancers]).toEqual([[], undefined]);
});

describe.each([
  ["a flip", { "azure-load-balancer-internal": "false", "azure-disable-load-balancer-floating-ip": "true" }],
  ["a new address", PINNED],
  ["another subnet", { "azure-load-balancer-internal-subnet": "frontends" }],
])("%s", (_, annotations) => {
  const edited = linked("web", { name: "shop" }, { annotations });

  test("is refused while there are consumers, and goes ahead once they are rejected", async () => {
    const world = await serving(linked("web", { name: "shop" }));
    const [address, { alias }] = [world.address("web"), world.link.properties];
    world.connect("billing");
    const writes = await world.networkWritesOf(() => world.apply(edited).then(() => world.runFor(700)));
    expect(writes.filter((write) => write !== "PUT networkSecurityGroups")).toEqual([]);
    expect(world.says("web")).toMatch(/^PrivateLinkRefused: .*connections: billing\. .*Still serving/);
    expect(world.address("web")).toBe(address);

    world.connect("billing", "Rejected");
    await world.until(() => world.says("web").startsWith("Ready"), 320);
    expect(world.writes().filter(({ status }) => status >= 400)).toEqual([]);
    expect(world.address("web")).not.toBe(address);
    expect(world.link.properties.alias).not.toBe(alias);
    expect(world.view().loadBalancers.flatMap(({ frontends }: any) => frontends)).toHaveLength(1);
    await world.expectNoWrites();
  });

  test("can be undone", async () => {
    const world = await serving(linked("web", { name: "shop" }));
    const said = world.says("web");
    world.connect("billing");
    await world.apply(edited);
    await world.apply(linked("web", { name: "shop" }));
    expect(world.says("web")).toBe(said);
  });
});

test("pinning the address that it has changes nothing", async () => {
  const world = await serving(linked("web"));
  world.connect("billing");
  const said = world.says("web");
  await world.apply(linked("web", {}, { annotations: { "azure-load-balancer-ipv4": world.address("web") } }));
  expect(world.says("web")).toBe(said);
});

test("it outlasts its annotation and its owner, and goes with a sharer that never asked", async () => {
  const world = await serving(linked("web", { visibility: A }, { annotations: PINNED }), plain("api"));
  world.connect("billing");
  const { link } = world;
  await world.apply(service("web", { annotations: { ...INTERNAL, ...PINNED } }));
  await world.delete("web");
  expect(world.link).toEqual(link);
  expect(world.says("api")).toContain(link.properties.alias);
  await world.apply(plain("api", { "azure-load-balancer-ipv4": "10.224.0.51" }));
  expect(world.says("api")).toMatch(/^PrivateLinkRefused/);
  await world.delete("api");
  expect([world.links, world.view().loadBalancers]).toEqual([[], undefined]);
});

test("a Service may leave an address whose Private Link service stays for another", async () => {
  const world = await serving(linked("web", {}, { annotations: PINNED }), plain("api"));
  world.connect("billing");
  await world.apply(plain("api", { "azure-load-balancer-ipv4": "10.224.0.51" }));
  expect(world.says("api")).toMatch(/^Ready: .* at 10\.224\.0\.51\.$/);
  expect(world.link.properties.privateEndpointConnections).toHaveLength(1);
});

test("a sharer changes no subnet, and takes over when the owner's tag names it", async () => {
  const sharer = (options = {}) => linked("api", options, { annotations: PINNED, ports: [port(81)] });
  const subnet = { "ip-configuration-subnet": "frontends" };
  const world = await serving(linked("web", subnet, { annotations: PINNED }), sharer());
  expect(world.view().subnets.map(({ name }: any) => name)).toEqual(["frontends"]);
  await world.delete("web");
  await world.apply(sharer({ ...subnet, visibility: A }));
  expect(world.says("api")).toMatch(/^PrivateLinkRefused: .*from Service "default\/web"/);
  world.editLink(({ tags }) => (tags["k8s-azure-owner-service"] = "Default/API"));
  await world.until(() => world.says("api").startsWith("Ready"), 320);
  expect(world.audience).toEqual([[A], []]);
});

test("of two Services that arrive together, the one with options owns it", async () => {
  const world = new LinkWorld();
  await world.apply(
    linked("api", {}, { annotations: PINNED, ports: [port(81)] }),
    linked("web", { name: "shop" }, { annotations: PINNED }),
  );
  expect(world.link).toMatchObject({ name: "shop", tags: { "k8s-azure-owner-service": "default/web" } });
  expect(world.says("api")).toBe(world.says("web"));
});

test("retain-address keeps it for a successor, and it goes when the hold ends", async () => {
  const manifest = linked("web", {}, { annotations: { "berth.dev/retain-address": "10m" } });
  const world = await serving(manifest);
  world.connect("billing");
  const [said, { link }] = [world.says("web"), world];
  await world.delete("web");
  expect(world.live("web")).toBeUndefined();
  await world.apply(manifest);
  expect([world.says("web"), world.link]).toEqual([said, link]);
  await world.delete("web");
  await world.runFor(620);
  expect([world.links, world.view().loadBalancers]).toEqual([[], undefined]);
});

test("a ServiceSet's recreation keeps it", async () => {
  const world = new LinkWorld();
  const { annotations } = linked("web").metadata;
  await world.edit({}, { annotations });
  world.connect("billing");
  const [{ uid }, said, { link }] = [world.live("web").metadata, world.says("web"), world];
  await world.edit(CLASS, { annotations });
  expect(world.live("web").metadata.uid).not.toBe(uid);
  expect([world.says("web"), world.link]).toEqual([said, link]);
});

test("a Service without the annotations causes no request for Private Link services or subnets", async () => {
  const world = await serving(plain("api"));
  const before = world.arm.requests.length;
  await world.apply(service("web"));
  await world.runFor(700);
  expect(world.arm.requests.slice(before).filter(({ type }) => /privateLink|subnets/i.test(type))).toEqual([]);
});

test("a Service that is deleted while it waits for the subnet leaves no record", async () => {
  const world = new LinkWorld();
  world.arm.inject({ when: ({ kind, type }) => kind === "write" && type.endsWith("subnets"), refuse: { status: 503 } });
  await world.apply(linked("web"));
  await world.delete("web");
  await world.runFor(320);
  expect([world.links, world.state().services.size]).toEqual([[], 0]);
});

test("an edit that names a missing subnet for the address costs no alias", async () => {
  const world = new LinkWorld();
  await world.apply(linked("web"));
  const { alias } = world.link.properties;
  await world.apply(linked("web", {}, { annotations: { "azure-load-balancer-internal-subnet": "nowhere" } }));
  expect(world.says("web")).toMatch(/^PrivateLinkRefused: There is no subnet nowhere.* Still serving/);
  await world.apply(linked("web"));
  expect([world.place("web"), world.link.properties.alias]).toEqual(["kubernetes-internal", alias]);
});

test("a Service that flips gets a new Private Link service, while a sharer keeps the old one", async () => {
  const world = await serving(linked("web"));
  const [old] = world.links;
  const pinned = { "azure-load-balancer-ipv4": world.address("web") };
  await world.apply(linked("api", {}, { annotations: pinned, ports: [port(443)] }));
  const annotations = { "azure-load-balancer-internal": "false", "azure-disable-load-balancer-floating-ip": "true" };
  await world.apply(linked("web", {}, { annotations }));
  await world.settle();
  expect([world.place("web"), world.place("api")]).toEqual(["kubernetes", "kubernetes-internal"]);
  expect(world.links.map(({ name }) => name).sort()).toEqual([old.name, old.name.replace("pls-", "pls-public-")]);
  await world.expectNoWrites();
});
