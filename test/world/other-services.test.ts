// What one Service may do to another's address.
import { describe, expect, test } from "vitest";
import { INTERNAL, namespace, port, service } from "../support/services.ts";
import { TestWorld, TWO } from "../support/world.ts";

const ON = (name: string) => ({ "azure-load-balancer-configurations": name });
const PIN = (address: string) => ({ "azure-load-balancer-ipv4": address });
const ALSO = (address: string) => ({ "azure-additional-public-ips": address });
const admin = (range = "203.0.113.0/24") => service("admin", { loadBalancerSourceRanges: [range] });
const sourcesOf = (world: TestWorld, address: string) =>
  (world.view().securityRules ?? [])
    .filter(({ destinations }: any) => destinations.includes(address))
    .flatMap(({ sources }: any) => sources);

describe("another Service's address in azure-additional-public-ips", () => {
  test.each(["default", "red"])("is refused in namespace %s", async (where) => {
    const world = new TestWorld();
    await world.apply(namespace("red"), admin());
    await world.apply(service("web", { namespace: where, annotations: ALSO(world.address("admin")) }));
    expect(world.says(`${where}/web`)).toMatch(/^AddressInUse: .*default\/admin.*azure-additional-public-ips/);
    expect(sourcesOf(world, world.address("admin"))).toEqual(["203.0.113.0/24"]);
  });

  test("is closed before a Service that is given it later gets its rules", async () => {
    const world = new TestWorld();
    await world.apply(service("web", { annotations: ALSO("198.18.0.2") }));
    let whenServed;
    world.arm.onWrite(({ type }) => {
      if (type === "loadBalancers") whenServed ??= sourcesOf(world, "198.18.0.2");
    });
    await world.apply(admin());
    expect([world.address("admin"), world.place("admin")]).toEqual(["198.18.0.2", "kubernetes"]);
    expect(whenServed).not.toContain("Internet");
    expect(world.says("web")).toMatch(/^AddressInUse: .* Still serving at 198.18.0.1\.$/);

    await world.delete("admin");
    expect(world.says("web")).toMatch(/^Ready: .*198.18.0.2/);
  });

  test.each([
    ["valid", {}],
    ["invalid", { "azure-load-balancer-tcp-idle-timeout": "never" }],
  ])("gives a %s Service no part in that Service's rules after a lost table", async (_, more) => {
    const world = new TestWorld();
    await world.apply(admin(), service("web"));
    await world.apply(service("web", { annotations: { ...ALSO(world.address("admin")), ...more } }));
    world.stop();
    world.loseTable();
    world.start();
    await world.runFor(100);
    await world.apply(admin("192.0.2.0/24"));
    expect(sourcesOf(world, world.address("admin"))).toEqual(["192.0.2.0/24"]);
    expect(sourcesOf(world, world.address("web"))).toEqual(["Internet"]);
    expect(world.says("web")).toMatch(/^(AddressInUse|InvalidSpec)/);
  });

  test("is allowed to a Service that shares the address", async () => {
    const world = new TestWorld();
    await world.apply(admin());
    const address = world.address("admin");
    await world.apply(service("web", { annotations: { ...PIN(address), ...ALSO(address) }, ports: [port(81)] }));
    expect(world.place("web")).toBe("kubernetes");
  });
});

describe("only an address's owner moves it", () => {
  test.each([
    ["public", {}],
    ["private", INTERNAL],
  ])("a %s address belongs to the Service that it was made for, and then to its oldest user", async (_, side) => {
    const world = new TestWorld({ configurations: TWO });
    const put = (name: string, number: number, annotations: object) =>
      world.apply(service(name, { annotations: { ...side, ...annotations }, ports: [port(number)] }));
    const places = (...names: string[]) => names.map((name) => world.place(name)?.slice(0, 3));
    await put("b", 81, ON("lb1"));
    await put("a", 80, ON("lb1"));
    await put("a", 80, {});
    const pin = PIN(world.address("a"));
    await put("b", 81, pin);
    await put("c", 82, pin);

    expect(await world.writesOf(() => put("b", 81, { ...pin, ...ON("lb2") }))).toEqual([]);
    expect(world.says("b")).toMatch(/^Unplaceable: .*only its owner, Service default\/a, may move the address/);
    await put("a", 80, ON("lb2"));
    expect(places("a", "b", "c")).toEqual(["lb2", "lb2", "lb2"]);

    await world.delete("a");
    await put("b", 81, pin);
    await put("c", 82, { ...pin, ...ON("lb1") });
    expect(world.says("c")).toMatch("only its owner, Service default/b,");
    await put("b", 81, { ...pin, ...ON("lb1") });
    expect(places("b", "c")).toEqual(["lb1", "lb1"]);
  });

  test("a user's own IP belongs to its oldest user", async () => {
    const world = new TestWorld({ configurations: TWO });
    const pin = PIN(world.ownIp("mine"));
    await world.apply(service("old", { annotations: pin }));
    await world.apply(service("new", { annotations: pin, ports: [port(81)] }));
    await world.apply(service("new", { annotations: { ...pin, ...ON("lb2") }, ports: [port(81)] }));
    expect([world.place("old"), world.says("new")]).toEqual(["lb1", expect.stringMatching("Service default/old")]);
  });
});
