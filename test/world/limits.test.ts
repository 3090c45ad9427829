import { expect, test } from "vitest";
import { parkedFrom } from "../../shared/runner/parked.ts";
import { parseMessage } from "../../shared/state/tasks.ts";
import { port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const DEEP = JSON.parse(`${"[".repeat(20_000)}${"]".repeat(20_000)}`);
const message = (tasks: unknown) => ({ v: 1, cluster: "test", tasks });

test.each([
  ["text", "hello", "message: "],
  ["deep nesting", DEEP, "message: "],
  ["a newer version", { ...message([{ step: "sweep", name: "" }]), v: 2 }, "v: must be 1"],
  ["an unknown step", message([{ step: "constructor", name: "" }]), "tasks.0.step"],
  ["a name that would alter a path", message([{ step: "balancer", name: "../x" }]), "tasks.0: has a name"],
  ["a name that would alter a filter", message([{ step: "service", name: "a/b' or 1 eq 1" }]), "tasks.0: has a name"],
  ["too many tasks", message(Array(10_000).fill({})), "more than 32"],
])("a message of %s is refused, and can be parked", (_, body, cause) => {
  expect(() => parseMessage(body)).toThrow(cause);
  const parked = parkedFrom(body, "id", 0);
  expect(parked.problem).toContain(cause);
  expect(parked.body.length).toBeLessThanOrEqual(300);
});

test.each<["clusterEvent" | "azureEvent", unknown, string]>([
  ["clusterEvent", null, "event: "],
  ["clusterEvent", { data: DEEP }, "data: "],
  [
    "clusterEvent",
    { data: { cluster: "test", kind: "Service", namespace: "a", name: "x".repeat(1e6) } },
    "data.name: ",
  ],
  [
    "clusterEvent",
    { data: { cluster: "test", kind: "Service", namespace: "..", name: "secrets" } },
    "not those of a Kubernetes object",
  ],
  ["clusterEvent", { data: { cluster: "nope", kind: "Node", name: "n" } }, "is not in the configuration"],
  ["azureEvent", { subject: "/".repeat(1e6) }, "subject: "],
  ["azureEvent", { subject: DEEP }, "subject: "],
])("an unreadable %s (%#) is dropped with its cause, and wakes nothing", async (channel, event, cause) => {
  const world = new TestWorld();
  await world.settle();
  world.logs.length = 0;
  world.deliver(channel, event);
  await world.runFor(1);
  expect(world.logs).toMatchObject([
    { level: "warn", message: "dropped an unreadable event", fields: { problem: expect.stringContaining(cause) } },
  ]);
});

test.each([
  [{ annotations: { "azure-pip-tags": "k=v,".repeat(60_000) } }, "azure-pip-tags is longer than 65536 characters"],
  [{ loadBalancerSourceRanges: Array(2001).fill("10.0.0.0/8") }, "has 2001 entries; the limit is 2000"],
  [{ annotations: { "azure-allowed-service-tags": "a,".repeat(50) } }, "has 51 entries; the limit is 50"],
  [{ ports: Array.from({ length: 301 }, (_, i) => port(i + 1)) }, "spec.ports has 301 entries"],
  [{ annotations: { "azure-load-balancer-internal": `\u001b[31m${"x".repeat(5000)}` } }, String.raw`is "\u001b[31mxxx`],
])("an oversized Service (%#) gets a short refusal", async (options, cause) => {
  const world = new TestWorld();
  await world.apply(service("web", options));
  expect(world.says("web")).toContain(cause);
  expect([world.says("web").length < 400, world.writes()]).toEqual([true, []]);
});

test("thousands of unknown annotations bring at most ten warnings", async () => {
  const world = new TestWorld();
  await world.apply(
    service("web", {
      annotations: Object.fromEntries(Array.from({ length: 3000 }, (_, i) => [`azure-unknown-${i}`, ""])),
    }),
  );
  expect([world.place("web"), world.events("web", "AnnotationIgnored").length]).toEqual(["kubernetes", 10]);
});
