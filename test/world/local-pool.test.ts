// The backend pool of a Service with externalTrafficPolicy: Local, as that policy comes and goes.
import { expect, test } from "vitest";
import { service } from "../support/services.ts";
import { TestWorld, TWO } from "../support/world.ts";

test("a pool that is needed again just as it is removed comes back, and is not reported as a repair", async () => {
  const world = new TestWorld({ configurations: [TWO[0]!] });
  const local = service("web", { externalTrafficPolicy: "Local" });
  const hasPool = () => world.balancer("lb1").pools.some(({ name }: any) => name === "default-web");
  await world.apply(local, service("other"));
  world.put(service("web", { externalTrafficPolicy: "Cluster" }));
  await world.until(() => !hasPool());
  await world.apply(local);
  expect([world.place("web"), hasPool(), world.events("web", "RepairedLoadBalancer")]).toEqual(["lb1", true, []]);
});
