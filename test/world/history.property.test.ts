import * as fc from "fast-check";
import { expect, test } from "vitest";
import { admits, routeOf, sampleSources } from "../../sandbox/simulation/traffic.ts";
import { manifestOf, packetsTo, shouldAdmit } from "../../sandbox/simulation/desired-service.ts";
import { comparable } from "../support/azure-view.ts";
import { addressesOf, prefixed } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const sometimes = fc.constantFrom(false, false, true);
const anySpec = fc
  .record({
    ports: fc.subarray([80, 443, 53, -53], { minLength: 1 }),
    ...Object.fromEntries(
      ["internal", "local", "dual", "nodePorts", "subnet", "ranges", "tag", "deny"].map((flag) => [flag, sometimes]),
    ),
    timeout: fc.constantFrom(undefined, 10),
    more: fc.subarray([
      ["azure-load-balancer-health-probe-protocol", "http"],
      ["azure-load-balancer-health-probe-interval", "10"],
      ["azure-load-balancer-disable-tcp-reset", "true"],
      ["port_443_no_probe_rule", "true"],
      ["port_80_health-probe_port", "10256"],
    ]),
  })
  .map((one: any) => ({ ...one, dual: one.dual && !(one.internal && one.subnet) }));
const NAMES = ["default/a", "default/b"];

/** The same UID and node ports in both worlds, so that only history differs. */
function manifest(name: string, one: any): any {
  const { metadata, spec } = manifestOf(name, one, false);
  const base = 30_000 + 1000 * NAMES.indexOf(name);
  const ports = spec.ports!.map((port) => ({ ...port, nodePort: base + port.port + Number(port.protocol === "UDP") }));
  const annotations = { ...metadata.annotations, ...prefixed(Object.fromEntries(one.more)) };
  return {
    kind: "Service",
    metadata: { ...metadata, annotations, uid: name.at(-1)!.repeat(32) },
    spec: { ...spec, ports, healthCheckNodePort: base },
  };
}

/** Azure, with each address replaced by whose it is. */
function shape(world: TestWorld) {
  let text = JSON.stringify(world.view());
  for (const name of NAMES) {
    for (const [i, address] of addressesOf(world.live(name)).entries())
      text = text.replaceAll(`"${address}"`, `"${name} ${i}"`);
  }
  return comparable(JSON.parse(text));
}

test("a spec reached through any edits equals one created fresh, and admits exactly whom it asks for", async () => {
  const edits = fc.array(fc.tuple(fc.constantFrom(...NAMES), anySpec, fc.constantFrom(0.5, 1.7, 12)), { maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(
      edits,
      fc.tuple(anySpec, anySpec),
      fc.constantFrom("servicenodeport", "shared"),
      async (history, final, mode) => {
        const [edited, fresh] = [1, 2].map(
          (seed) => new TestWorld({ azure: { clusterServiceLoadBalancerHealthProbeMode: mode } }, { seed }),
        ) as [TestWorld, TestWorld];
        for (const [name, one, seconds] of history) {
          edited.put(manifest(name, one));
          await edited.runFor(seconds);
        }
        for (const world of [edited, fresh]) await world.apply(...NAMES.map((name, i) => manifest(name, final[i])));
        expect(shape(edited)).toEqual(shape(fresh));

        for (const [i, name] of NAMES.entries()) {
          expect(edited.says(name)).toMatch(/^Ready/);
          for (const packet of packetsTo(addressesOf(edited.live(name)), final[i])) {
            for (const source of Object.values(sampleSources(packet.address))) {
              const admitted = admits(edited.arm, packet, routeOf(edited.arm, packet)!, source);
              expect(admitted, `${source.address} to ${packet.address}:${packet.port}`).toBe(
                shouldAdmit(final[i], source) ?? admitted,
              );
            }
          }
        }
      },
    ),
    { seed: 1, numRuns: 50 },
  );
});
