// Berth's planners over the bodies that Azure gives back, with their defaults, letter case and size.
import { expect, test } from "vitest";
import { INTERNAL, service } from "../support/services.ts";
import { idOf, TestWorld } from "../support/world.ts";

test("at the recorded pace, Services become ready and resyncs then write nothing", async () => {
  const world = new TestWorld({}, { pace: "recorded" });
  world.put(service("web", { loadBalancerSourceRanges: ["192.0.2.0/24", "198.51.100.0/24"] }));
  world.put(service("inside", { annotations: INTERNAL }));
  await world.until(() => world.place("web") && world.place("inside"));
  // Terraform writes an empty string in each unused singular field.
  world.tamper("networkSecurityGroups/nsg", ({ securityRules }) => {
    for (const { properties } of securityRules)
      for (const field of ["sourceAddressPrefix", "destinationAddressPrefix", "destinationPortRange"])
        properties[field] ??= "";
  });
  expect(await world.writesOf(() => world.runFor(3 * world.config.timing.resyncSeconds))).toEqual([]);
  expect([world.place("web"), world.place("inside")]).toEqual(["kubernetes", "kubernetes-internal"]);
});

test("a load balancer whose members make it larger than a request may be can still be written", async () => {
  const world = new TestWorld();
  await world.apply(service("first"));
  const balancer = idOf("loadBalancers/kubernetes");
  const loadBalancerBackendAddresses = Array.from({ length: 4500 }, (_, n) => ({
    name: `aks-userpool-12345678-vmss${String(n).padStart(6, "0")}`,
    properties: { ipAddress: `10.226.${n >> 8}.${n & 255}` },
  }));
  const properties = { virtualNetwork: { id: idOf("virtualNetworks/vnet") }, loadBalancerBackendAddresses };
  for (const name of ["one", "two"]) world.arm.put(`${balancer}/backendAddressPools/${name}`, { properties });
  expect(JSON.stringify(world.arm.get(balancer)).length).toBeGreaterThan(world.arm.limits.requestBytes);

  await world.apply(service("second"));

  expect(world.says("second")).toMatch(/^Ready/);
  const sent: any = world.writes("loadBalancers").at(-1)!.body;
  const pool = sent.properties.backendAddressPools.find(({ name }) => name === "two");
  expect(pool.properties.loadBalancerBackendAddresses).toEqual(loadBalancerBackendAddresses);
});
