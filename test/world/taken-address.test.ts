// Azure gives a moving Service's private address to another Service, while the move is failing.
import { expect, test } from "vitest";
import { routeOf } from "../../sandbox/simulation/traffic.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { TestWorld, TWO } from "../support/world.ts";

const on = (configuration: string) => ({ ...INTERNAL, "azure-load-balancer-configurations": configuration });

/** `web` has left lb1 and cannot get onto lb2, and `new` has its address on lb1. */
async function takenDuringMove(options = {}) {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { ...options, annotations: on("lb1") }));
  const address = world.address("web");
  const outage = world.arm.inject({ when: ({ name }) => name === "lb2-internal", refuse: { status: 500 } });
  await world.apply(service("web", { ...options, annotations: on("lb2") }));
  world.put(service("new", { annotations: on("lb1") }));
  await world.until(() => world.place("new"));
  expect(world.address("new")).toBe(address);
  return { world, address, outage };
}

test("a move ends with a new private address when another Service was given the old one", async () => {
  const { world, address, outage } = await takenDuringMove();
  outage.remove();
  await world.until(() => world.place("web") === "lb2-internal");
  expect([world.address("new"), world.address("web")]).toEqual([address, "10.224.0.5"]);
});

test("that new address is published although the security group has no room for its rules", async () => {
  const { world, outage } = await takenDuringMove({ loadBalancerSourceRanges: ["203.0.113.0/24"] });
  world.arm.limits.securityRules = 0;
  outage.remove();
  await world.runFor(900);
  expect([world.says("web"), world.address("web")]).toEqual([expect.stringMatching(/^AzureRejected/), "10.224.0.5"]);
});

test("a Service that was given a moving Service's private address can be edited, with no port conflict", async () => {
  const { world, address } = await takenDuringMove();
  await world.apply(service("new", { annotations: on("lb1"), ports: [port(81)] }));
  await world.apply(service("new", { annotations: on("lb1") }));
  expect([world.place("new"), world.address("new")]).toEqual(["lb1-internal", address]);
});

test("a move that waits for a private address which another Service now pins holds up no new Service", async () => {
  const { world, address, outage } = await takenDuringMove();
  await world.apply(service("new", { annotations: { ...on("lb1"), "azure-load-balancer-ipv4": address } }));
  outage.remove();
  await world.runFor(400);
  expect(world.says("web")).toMatch("lb1: the pinned address is there");
  await world.apply(service("third", { annotations: on("lb1") }));
  expect(world.place("third")).toBe("lb1-internal");
});

test("a move does not detach its address while another Service is due to be given one", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: on("lb1") }));
  const address = world.address("web");
  const throttle = world.arm.inject({ when: ({ name }) => name === "lb2-internal", refuse: { status: 429 } });
  await world.apply(service("new", { annotations: on("lb2") }));
  await world.apply(service("web", { annotations: on("lb2") }));
  expect(routeOf(world.arm, { address, protocol: "Tcp", port: 80 })?.balancer.name).toBe("lb1-internal");
  throttle.remove();
  await world.until(() => world.place("web") === "lb2-internal" && world.place("new"));
  expect(world.address("web")).toBe(address);
});

/** Holds the first transaction that records a write to this load balancer, as slow storage would. */
function delayRecording(world: TestWorld, balancer: string, ms: number) {
  const delay = { began: false };
  world.intercept = ({ port: target, isWrite, args }, phase) => {
    const keys = target === "store" && isWrite && Array.isArray(args[1]) ? args[1].map(({ key }) => key) : [];
    const records = keys.includes(`balancer|${balancer}`) && keys.some((key) => key.startsWith("service|"));
    if (delay.began || phase !== "before" || !records) return undefined;
    delay.began = true;
    return { stall: ms };
  };
  return delay;
}

test("a move that was decided just before a new Service came does not free its address under that one's write", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: on("lb1") }));
  const address = world.address("web");
  world.arm.latencyMs = 0;
  const delay = delayRecording(world, "lb1-internal", 600);
  const delaysMove = world.intercept!;
  // The new Service's write is on its way for long enough to arrive after the move's.
  world.intercept = (call, phase) => {
    const isAllocation = call.port === "arm" && call.isWrite && (call.args[0] as any).url.includes("/lb2-internal?");
    return isAllocation && phase === "before" ? { stall: 2000 } : delaysMove(call, phase);
  };
  world.put(service("web", { annotations: on("lb2") }));
  while (!delay.began) await world.runFor(0.01);
  await world.apply(service("new", { annotations: on("lb2") }));
  expect([world.place("new"), world.place("web"), world.address("web")]).toEqual([
    "lb2-internal",
    "lb2-internal",
    address,
  ]);
});

test("a new frontend that was decided just before a move began is not given the address that the move frees", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: on("lb1") }));
  const address = world.address("web");
  world.arm.latencyMs = 0;
  // A Service that has failed does not hold a move back.
  world.arm.inject({ when: ({ kind }) => kind === "write", refuse: { status: 400, code: "Nope" }, times: 1 });
  world.put(service("new", { annotations: on("lb2") }));
  await world.until(() => world.says("new").startsWith("AzureRejected"));
  await world.runFor(1);
  const delay = delayRecording(world, "lb2-internal", 600);
  while (!delay.began) await world.runFor(0.01);
  await world.apply(service("web", { annotations: on("lb2") }));
  await world.runFor(60);
  expect([world.place("new"), world.place("web"), world.address("web")]).toEqual([
    "lb2-internal",
    "lb2-internal",
    address,
  ]);
});

test("a move is not withdrawn for a new Service that the same decision has only just released", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(
    ...["a", "stays-1"].map((name) => service(name, { annotations: on("lb1") })),
    ...["b", "stays-2"].map((name) => service(name, { annotations: on("lb2") })),
  );
  const addresses = ["a", "b"].map((name) => world.address(name));
  world.arm.latencyMs = 10_000;
  const [writes, requests] = [world.writes().length, world.arm.requests.length];
  world.put(service("a", { annotations: on("lb2") }));
  await world.until(() => world.writes().some(({ name }, i) => i >= writes && name === "lb2-internal"));
  world.put(service("b", { annotations: on("lb1") }));
  world.put(service("c", { annotations: on("lb2") }));
  await world.runFor(120);
  expect(["a", "b", "c"].map((name) => world.place(name))).toEqual(["lb2-internal", "lb1-internal", "lb2-internal"]);
  expect(["a", "b"].map((name) => world.address(name))).toEqual(addresses);
  expect(world.arm.requests.length - requests).toBeLessThan(100);
});

test("a move to a pinned address is undone when Azure gives that address to a Service elsewhere", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: on("lb1") }));
  const address = world.address("web");
  world.arm.latencyMs = 5000;
  world.put(service("new", { annotations: on("lb1") }));
  await world.runFor(1);
  world.put(service("web", { annotations: { ...on("lb2"), "azure-load-balancer-ipv4": "10.224.0.5" } }));
  await world.runFor(120);
  expect(world.address("new")).toBe("10.224.0.5");
  expect(world.says("web")).toMatch(`Still serving at ${address}.`);
  await world.apply(service("web", { annotations: on("lb2") }));
  await world.runFor(60);
  expect([world.place("web"), world.address("web")]).toEqual(["lb2-internal", address]);
});

test("a Service whose newly pinned address Azure gives to another says so without waiting for a resync", async () => {
  const world = new TestWorld({ configurations: TWO });
  await world.apply(service("web", { annotations: on("lb2") }));
  world.arm.latencyMs = 3000;
  world.put(service("new", { annotations: on("lb1") }));
  await world.runFor(1);
  world.put(service("web", { annotations: { ...on("lb2"), "azure-load-balancer-ipv4": "10.224.0.5" } }));
  await world.runFor(30);
  expect(world.address("new")).toBe("10.224.0.5");
  expect(world.says("web")).toMatch(/^PortConflict: .*Service default\/new/);
});
