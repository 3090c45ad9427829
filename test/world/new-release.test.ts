// A release may read an unchanged Service differently from the one before it.
import { afterEach, expect, test, vi } from "vitest";
import { ANNOTATIONS } from "../../shared/annotations/table.ts";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const TIMEOUT = { "azure-load-balancer-tcp-idle-timeout": "10" };
const timeout = Object.values(ANNOTATIONS).find(({ key }) => key.endsWith("tcp-idle-timeout"))!;
const releaseRefusesTimeouts = () => vi.spyOn(timeout.syntax, "read").mockReturnValue(undefined);

afterEach(() => void vi.restoreAllMocks());

test.each([false, true])("a Service that the last release refused is served (pinned: %s)", async (pinned) => {
  const world = new TestWorld();
  releaseRefusesTimeouts();
  await world.apply(service("web", { annotations: TIMEOUT, loadBalancerIP: pinned ? world.ownIp("mine") : undefined }));
  expect(world.says("web")).toMatch(/^InvalidSpec/);
  vi.restoreAllMocks();
  world.start();
  await world.settle();
  expect(world.place("web")).toBe("kubernetes");
});

test("a Service that the new release refuses says so and keeps serving, and the others are not written", async () => {
  const world = new TestWorld();
  await world.apply(
    service("web", { annotations: TIMEOUT }),
    service("pinned", { loadBalancerIP: world.ownIp("mine") }),
    service("missing", { loadBalancerIP: "203.0.113.9" }),
    service("invalid", { annotations: { "azure-load-balancer-internal": "perhaps" } }),
  );
  const before = world.clusterWrites.length;
  releaseRefusesTimeouts();
  expect(await world.writesOf(() => (world.start(), world.runFor(200)))).toEqual([]);
  expect(world.says("web")).toMatch(/^InvalidSpec: .* Still serving at/);
  const patches = world.clusterWrites.slice(before).filter(({ method }) => method === "patchService");
  expect(patches.map(({ args }: any) => args[0].metadata.name)).toEqual(["web"]);
});
