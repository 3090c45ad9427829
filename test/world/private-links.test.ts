import { describe, expect, test } from "vitest";
import { azureNameOf, INTERNAL, port, service } from "../support/services.ts";
import { idOf, TestWorld, TWO } from "../support/world.ts";

const ON = (name: string) => ({ "azure-load-balancer-configurations": name });

describe.each([
  ["public", {}, ""],
  ["private", INTERNAL, "-internal"],
])("a move of a %s address", (_, side, suffix) => {
  async function served() {
    const world = new TestWorld({ configurations: TWO });
    await world.apply(service("web", { annotations: side }));
    const frontend = idOf(`loadBalancers/lb1${suffix}/frontendIPConfigurations/${azureNameOf(world.live("web"))}`);
    const move = () => world.apply(service("web", { annotations: { ...side, ...ON("lb2") } }));
    return { world, frontend, move, address: world.address("web") };
  }

  test("is refused while its frontend carries a Private Link service", async () => {
    const { world, frontend, move, address } = await served();
    world.arm.attachPrivateLinkService(frontend, idOf("privateLinkServices/pls"));
    const before = world.view();
    // The pool follows the nodes, some of which the other configuration takes for as long as it is assigned a Service.
    expect((await world.writesOf(move)).filter((write) => !write.includes("backendAddressPools"))).toEqual([]);
    expect(world.view().loadBalancers.map(({ rules }: any) => rules)).toEqual([before.loadBalancers[0].rules]);
    const said = world.says("web");
    expect(said).toMatch(/a Private Link service uses the address there\. Still serving/);
    expect(await world.writesOf(() => world.runFor(1000))).toEqual([]);
    expect(world.says("web")).toBe(said);

    world.arm.detachPrivateLinkService(frontend);
    await world.until(() => world.place("web") === `lb2${suffix}`, 700);
    expect(world.address("web")).toBe(address);
  });

  test("is refused if a foreign rule is put on its frontend just as it is admitted", async () => {
    const { world, frontend, move } = await served();
    const properties = {
      frontendIPConfiguration: { id: frontend },
      protocol: "Tcp",
      frontendPort: 22,
      backendPort: 22,
    };
    world.intercept = () => {
      if (world.state().services.get("default/web")?.assignment?.configuration !== "lb2") return undefined;
      world.intercept = () => undefined;
      world.tamper(`loadBalancers/lb1${suffix}`, (live) => (live.inboundNatRules = [{ name: "ssh", properties }]));
      return undefined;
    };
    await move();
    expect(world.balancer(`lb1${suffix}`).rules).toMatchObject([{ frontendPort: 80 }]);
    expect(world.says("web")).toMatch(/not Berth's uses the address there\. Still serving/);
  });
});

test("while Private Link services cannot be listed, only what would take a frontend away waits", async () => {
  const world = new TestWorld({ configurations: TWO });
  const on = (name: string, more = {}) => ({ annotations: { ...INTERNAL, ...ON(name), ...more } });
  const waiting = ["moved", "deleted", "readdressed"];
  await world.apply(...["edited", ...waiting].map((name) => service(name, on("lb1"))));
  const before = world.balancer("lb1-internal").frontends;
  world.arm.inject({ when: ({ type }) => /privateLinkServices/i.test(type), refuse: { status: 500 } });

  world.cluster.deleteService("default/deleted");
  await world.apply(
    service("moved", on("lb2")),
    service("readdressed", on("lb1", { "azure-load-balancer-ipv4": "10.224.1.1" })),
    service("edited", { ...on("lb1"), ports: [port(81)] }),
    service("new", on("lb1")),
  );
  expect([world.place("edited"), world.place("new")]).toEqual(["lb1-internal", "lb1-internal"]);
  for (const name of waiting) expect(world.says(name)).toMatch(/^AzureUnavailable: .*Private Link services/);
  expect(world.balancer("lb1-internal").frontends).toEqual(expect.arrayContaining(before));
  expect(world.balancer("lb1-internal").rules).toHaveLength(5);

  world.arm.clearFaults();
  await world.runFor(100);
  expect([world.place("moved"), world.live("deleted"), world.address("readdressed")]).toEqual([
    "lb2-internal",
    undefined,
    "10.224.1.1",
  ]);
});
