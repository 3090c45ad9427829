import { expect, test } from "vitest";
import { INTERNAL, port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const DENY = { "azure-allowed-ip-ranges": "10.9.0.0/16", "azure-deny-all-except-load-balancer-source-ranges": "true" };
const KINDS = {
  "a public address": {},
  "a public address with a DNS label and tags": { "azure-dns-label-name": "shop", "azure-pip-tags": "team=a" },
  "a private address": INTERNAL,
  "a private address that it closes": { ...INTERNAL, ...DENY },
};
const CHANGES = {
  deleted: (world, name) => world.cluster.deleteService(`default/${name}`),
  "made a ClusterIP": (world, name) => world.put({ ...service(name), spec: { type: "ClusterIP", ports: [port(80)] } }),
  "given an address of its own": (world, name) =>
    world.annotate(name, {
      "azure-pip-name": "spare",
      "azure-load-balancer-internal": undefined,
      "azure-load-balancer-ipv4": undefined,
      "azure-dns-label-name": undefined,
    }),
};
const cases = Object.keys(KINDS).flatMap((kind) =>
  Object.keys(CHANGES).flatMap((change) => [
    ["first", change, kind],
    ["second", change, kind],
  ]),
);

test.each(cases)(
  "when the %s of two Services is %s, the other on %s is told of no drift",
  async (leaver, change, kind) => {
    const world = new TestWorld();
    world.ownIp("spare");
    await world.apply(service("first", { annotations: KINDS[kind] }));
    const address = world.address("first");
    const annotations = {
      ...("azure-load-balancer-internal" in KINDS[kind] && INTERNAL),
      "azure-load-balancer-ipv4": address,
    };
    await world.apply(service("second", { annotations, ports: [port(443)] }));

    CHANGES[change](world, leaver);
    await world.runFor(700);

    const stays = leaver === "first" ? "second" : "first";
    expect([world.says(stays), world.address(stays)]).toEqual([expect.stringMatching(/^Ready/), address]);
    expect(
      world.cluster.events.filter(({ reason }) => reason === "RepairedLoadBalancer").map(({ message }) => message),
    ).toEqual([]);
  },
);

test("a frontend that its Service has left to a sharer goes with that sharer, and is no drift of the first", async () => {
  const world = new TestWorld();
  await world.apply(service("first", { annotations: INTERNAL }));
  const pin = { ...INTERNAL, "azure-load-balancer-ipv4": world.address("first") };
  await world.apply(service("second", { annotations: pin, ports: [port(443)] }));
  await world.apply(service("first", { annotations: { ...INTERNAL, "azure-load-balancer-ipv4": "10.224.0.99" } }));
  await world.delete("second");
  expect([
    world.balancer("kubernetes-internal").frontends.length,
    world.events("first", "RepairedLoadBalancer"),
  ]).toEqual([1, []]);
});

test("a node that leaves while its security rule is being written is no drift", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.arm.latencyMs = 20_000;
  const before = world.writes("networkSecurityGroups").length;
  world.put(service("web", { annotations: { "azure-disable-load-balancer-floating-ip": "true" } }));
  await world.until(() => world.writes("networkSecurityGroups").length > before);
  world.cluster.deleteNode("node-1");
  await world.runFor(300);
  expect([world.place("web"), world.events("web", "RepairedLoadBalancer")]).toEqual(["kubernetes", []]);
});

test("a sharer's deny rule that goes while that sharer awaits a retry is no drift of the owner's", async () => {
  const world = new TestWorld();
  await world.apply(service("owner"), service("sharer", { annotations: DENY, ports: [port(443)] }));
  world.arm.limits.securityRules = world.view().securityRules.length;
  world.arm.latencyMs = 3000;
  const before = world.writes("networkSecurityGroups").length;
  const pin = { ...DENY, "azure-load-balancer-ipv4": world.address("owner") };
  world.put(service("sharer", { annotations: pin, ports: [port(444)] }));
  // The first write is rejected, and the second adds only the deny rule.
  await world.until(() => world.writes("networkSecurityGroups").length >= before + 2);
  world.put(service("sharer", { annotations: DENY, ports: [port(443)] }));
  await world.runFor(120);
  expect([world.place("sharer"), world.events("owner", "RepairedLoadBalancer")]).toEqual(["kubernetes", []]);
});

test("the DNS tag that goes with a sharer for which the Services' tag had no room is no drift", async () => {
  const world = new TestWorld();
  const namespace = "n".repeat(63);
  const [first, second, third] = ["a", "b", "c"].map((letter) => letter.repeat(63));
  await world.apply(service(first!, { namespace }));
  const pin = { "azure-load-balancer-ipv4": world.address(`${namespace}/${first}`) };
  await world.apply(service(second!, { namespace, annotations: pin, ports: [port(81)] }));
  const labelled = { ...pin, "azure-dns-label-name": "shop" };
  await world.apply(service(third!, { namespace, annotations: labelled, ports: [port(82)] }));
  await world.delete(`${namespace}/${third}`);
  await world.runFor(700);
  expect(world.view().publicIPs[0].tags).not.toHaveProperty("k8s-azure-dns-label-service");
  expect(world.cluster.events.filter(({ reason }) => reason === "RepairedLoadBalancer")).toEqual([]);
});

test("a sharer whose every write to the public IP is rejected is no drift of the owner's", async () => {
  const world = new TestWorld();
  await world.apply(service("owner"));
  const isIpWrite = ({ kind, type }: any) => kind === "write" && type === "publicIPAddresses";
  const rejection = world.arm.inject({ when: isIpWrite, refuse: { status: 400, code: "Nope" } });
  // A write whose worker dies is unconfirmed, so even the fallback that changes nothing is sent, and rejected.
  const deliver = world.intercept;
  world.intercept = ({ port: target, isWrite }) => {
    if (target !== "arm" || !isWrite) return undefined;
    world.intercept = deliver;
    return "crash";
  };
  const pin = { "azure-load-balancer-ipv4": world.address("owner") };
  world.put(service("sharer", { annotations: pin, ports: [port(443)] }));
  await world.runFor(300);
  expect(world.says("owner")).toMatch(/^Ready/);
  rejection.remove();
  await world.runFor(700);
  expect([world.place("sharer"), world.events("owner", "RepairedLoadBalancer")]).toEqual(["kubernetes", []]);
});
