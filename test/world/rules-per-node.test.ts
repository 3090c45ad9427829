// Drains and flips near Azure's 300 rules for each node.
import { describe, expect, test } from "vitest";
import { endpointSlice, INTERNAL, port, service } from "../support/services.ts";
import { configWith, TestWorld, TWO } from "../support/world.ts";

const ports = (count: number) => Array.from({ length: count }, (_, i) => port(80 + i));
const refused = (world: TestWorld) => world.writes().filter(({ status }) => status >= 400 && status !== 429);

describe("a configuration with 200 rules leaves the file, beside another with 200", () => {
  const names = Array.from({ length: 40 }, (_, i) => `web-${i}`);

  async function drained(configurations: object[], loseTable = false) {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(
      ...names.map((name, i) => service(name, { ports: ports(10), annotations: i % 2 ? INTERNAL : {} })),
    );
    await world.until(() => names.every((name) => world.place(name)));
    const addresses = names.map((name) => world.address(name));
    world.stop();
    if (loseTable) world.loseTable();
    world.start(configWith({ configurations }));
    await world.runFor(200);

    expect(names.map((name) => world.address(name))).toEqual(addresses);
    const backed = world.view().loadBalancers.filter(({ pools }: any) => pools?.[0].addresses?.length);
    expect(backed.flatMap(({ rules }: any) => rules)).toHaveLength(400);
    const staying = names.filter((name) => !world.place(name));
    for (const name of staying) expect(world.says(name)).toMatch(/^Unplaceable: .*no room.* Still serving/);
    return { world, staying };
  }

  test("the Services that fit move, and the rest keep their nodes, also as those are replaced", async () => {
    const { world, staying } = await drained([TWO[1]!]);
    expect([staying.length, refused(world)]).toEqual([10, []]);
    const left = world.view().loadBalancers.find(({ name }: any) => name.startsWith("lb1"));
    await world.apply(world.node({ name: "node-9", pool: "system", ips: ["10.224.200.19"] }));
    expect(world.balancer(left.name).pools[0].addresses).toEqual([...left.pools[0].addresses, "10.224.200.19"]);
  });

  test("the rest get a node again when their scale set comes back from having none", async () => {
    const { world, staying } = await drained([TWO[1]!]);
    for (const name of ["node-0", "node-1"]) world.cluster.deleteNode(name);
    await world.runFor(60);
    await world.apply(world.node({ name: "node-9", pool: "system", ips: ["10.224.200.19"] }));
    await world.runFor(320);
    for (const name of staying) expect(world.says(name)).toMatch(/^Unplaceable: .* Still serving/);
  });

  test("a successor on the same nodes takes over", async () => {
    const { world, staying } = await drained([TWO[1]!, { ...TWO[0], name: "lb3" }]);
    expect([staying, refused(world)]).toEqual([[], []]);
  });

  test("the same Services move, and none loses its traffic, if the table is lost as well", async () => {
    const { world, staying } = await drained([TWO[1]!], true);
    expect([staying.length, refused(world)]).toEqual([10, []]);
  });
});

describe("a flip", () => {
  test("that would pass the limit is refused, and says that the Service is still public", async () => {
    const world = new TestWorld();
    await world.apply(service("web", { ports: ports(151) }));
    const flip = (count: number) => world.apply(service("web", { ports: ports(count), annotations: INTERNAL }));
    expect(await world.writesOf(() => flip(151))).toEqual([]);
    expect(world.says("web")).toMatch(
      /^Unplaceable: The flip to internal is refused, and the Service stays public.* 302 /,
    );
    await flip(149);
    expect(world.place("web")).toBe("kubernetes-internal");
  });

  test("waits for another's to end, if there is room for only one", async () => {
    const world = new TestWorld();
    const both = (annotations: any) => ["a", "b"].map((name) => service(name, { ports: ports(100), annotations }));
    await world.apply(...both(INTERNAL));
    await world.apply(...both({}));
    await world.settle();
    expect([world.place("a"), world.place("b"), refused(world)]).toEqual(["kubernetes", "kubernetes", []]);
  });
});

test("a Failed load balancer that serves nobody gives up a node that another configuration needs", async () => {
  const world = new TestWorld({ configurations: TWO });
  const on = (name: string) => ({ annotations: { "azure-load-balancer-configurations": name } });
  // The first write, which has no rule on port 81, succeeds, and so the pool is filled with every node.
  world.arm.inject({
    when: ({ type, body }) => type === "loadBalancers" && JSON.stringify(body ?? "").includes("TCP-81"),
    fail: { code: "Nope" },
  });
  world.put(service("web", on("lb1")));
  await world.until(() => world.writes("loadBalancers/backendAddressPools").length > 0);
  await world.apply(service("web", { ...on("lb1"), ports: [port(81)] }));
  await world.apply(service("api", on("lb2")));
  const sizes = world
    .writes("loadBalancers/backendAddressPools")
    .map(({ name, body }: any) => `${name} ${body.properties.loadBalancerBackendAddresses.length}`);
  expect(sizes).toEqual(["lb1/kubernetes 3", "lb1/kubernetes 2", "lb2/kubernetes 1"]);
});

describe("200 rules on a pool of endpoints", () => {
  const on = (name: string) => ({ annotations: { "azure-load-balancer-configurations": name } });

  test.each([
    ["another configuration's node", "node-2", /^Unplaceable: .*lb2: no room/],
    ["its own configuration's node", "node-0", /^Ready/],
  ])("on %s count there", async (_, node, verdict) => {
    const world = new TestWorld({ configurations: TWO, localPools: "endpoints" });
    await world.apply(
      service("web", on("lb2")),
      endpointSlice("local-1", "local", { [node]: true }),
      service("local", { ...on("lb1"), externalTrafficPolicy: "Local", ports: ports(200) }),
    );
    await world.apply(service("web", { ...on("lb2"), ports: ports(101) }));
    expect([world.place("local"), world.says("web"), refused(world)]).toEqual([
      "lb1",
      expect.stringMatching(verdict),
      [],
    ]);
  });
});
