import * as fc from "fast-check";
import { expect, test } from "vitest";
import { nodeManifest } from "../../sandbox/stack/nodes.ts";
import { parseConfig } from "../../shared/config/config.ts";
import { demandOf, shareNodes } from "../../shared/nodes/backends.ts";
import { place } from "../../shared/placement/placement.ts";
import { blankClaim, revise } from "../../shared/service/claim.ts";
import { blankRecord, byCollection } from "../../shared/state/records.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { AZURE, configWith } from "../support/world.ts";

const NAMES = ["lb0", "lb1", "lb2", "lb3"];
const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const colour = fc.constantFrom("red", "blue");

const configurations = fc.array(
  fc.record({
    maxRules: fc.integer({ min: 1, max: 8 }),
    open: fc.constantFrom(true, true, true, false),
    tier: maybe(colour),
    team: maybe(colour),
    zone: maybe(colour),
  }),
  { minLength: 1, maxLength: 4 },
);
const request = fc.record({
  ports: fc.integer({ min: 1, max: 3 }),
  internal: fc.boolean(),
  tier: maybe(colour),
  allowed: maybe(fc.subarray(NAMES, { minLength: 1 })),
});
const round = fc.record({
  services: fc.dictionary(fc.constantFrom("red/a", "red/b", "red/c", "blue/d", "blue/e", "blue/f", "blue/g"), request),
  teams: fc.record({ red: maybe(colour), blue: maybe(colour) }),
  nodes: fc.dictionary(
    fc.constantFrom("n1", "n2", "n3", "n4", "n5"),
    fc.record({ pool: fc.constantFrom("lb0", "lb1", "other"), zone: maybe(colour) }),
  ),
});

function parsed(blocks: any[]) {
  const selector = (key: string, value?: string) => value && { matchLabels: { [key]: value } };
  const listed = blocks.map(({ maxRules, open, tier, team, zone }, i) => ({
    name: NAMES[i],
    primaryVMSet: NAMES[i],
    maxRules,
    allowServicePlacement: open,
    serviceLabelSelector: selector("tier", tier),
    serviceNamespaceSelector: selector("team", team),
    nodeSelector: selector("zone", zone),
  }));
  return parseConfig(JSON.stringify(configWith({ configurations: listed })));
}

/** The rules of eligibility, said again without Berth's code. */
function eligible(blocks: any[], { tier, allowed }: any, team: string | undefined, current: string | undefined) {
  const passing = blocks
    .map((block, i) => ({ ...block, name: NAMES[i] }))
    .filter(
      (one) =>
        (allowed ?? NAMES).includes(one.name) &&
        (one.open || one.name === current) &&
        (!one.tier || one.tier === tier) &&
        (!one.team || one.team === team),
    );
  const selected = passing.filter((one) => one.tier ?? one.team);
  return (selected.length > 0 ? selected : passing).map(({ name }) => name);
}

test("no move unless the place is ineligible, no configuration over capacity, and a second run changes nothing", async () => {
  let moves = 0;
  let refusals = 0;
  await fc.assert(
    fc.property(configurations, fc.array(round, { minLength: 2, maxLength: 5 }), (blocks, rounds) => {
      const {
        clusters: [config],
        timing,
      }: any = parsed(blocks);
      const state = { services: new Map<string, any>(), writers: byCollection(() => new Map()), backends: undefined };
      const moment = { now: 1, timing, random: () => 0 };
      let backends: any;
      for (const { services, teams, nodes } of rounds) {
        for (const name of state.services.keys()) if (!(name in services)) state.services.delete(name);
        for (const [name, { ports, internal, tier, allowed }] of Object.entries(services)) {
          const [namespace, short] = name.split("/");
          const annotations = {
            ...(internal && INTERNAL),
            ...(allowed && { "azure-load-balancer-configurations": allowed.join() }),
          };
          const live = service(short!, {
            namespace,
            annotations,
            labels: tier ? { tier } : {},
            ports: Array.from({ length: ports }, (_, i) => port(80 + i, "UDP")),
          });
          live.metadata.uid = short!.charCodeAt(0).toString(16).repeat(16);
          const record = state.services.get(name) ?? blankRecord(name, blankClaim(live, 1));
          state.services.set(name, {
            ...record,
            claim: revise(record.claim, { service: live, config, record, find: () => "", now: 1 }),
          });
        }

        const namespaces = new Map(
          Object.entries(teams).map(([name, team]): [string, any] => [name, team ? { team } : {}]),
        );
        const before = new Map([...state.services].map(([name, { assignment }]) => [name, assignment?.configuration]));
        for (const [name, assignment] of place({ state, config, namespaces, moment }).assignments)
          state.services.set(name, { ...state.services.get(name), assignment });
        expect(place({ state, config, namespaces, moment }).assignments).toEqual(new Map());

        const used = new Map<string, number>();
        for (const [name, { assignment }] of state.services) {
          const allowed = eligible(blocks, services[name], namespaces.get(name.split("/")[0]!).team, before.get(name));
          const { configuration, intent, refusal } = assignment;
          if (allowed.includes(before.get(name))) expect(configuration).toBe(before.get(name));
          if (refusal === undefined) expect(allowed).toContain(configuration);
          used.set(
            configuration,
            (used.get(configuration) ?? 0) + (intent?.loadBalancer.frontends[0].rules.length ?? 0),
          );
          moves += Number(before.get(name) !== undefined && configuration !== before.get(name));
          refusals += Number(refusal !== undefined);
        }
        for (const [i, { maxRules }] of blocks.entries())
          expect(used.get(NAMES[i]!) ?? 0).toBeLessThanOrEqual(maxRules);

        const listed: any = Object.entries(nodes).map(([name, { pool, zone }]) =>
          nodeManifest({ name, pool, ips: [`10.0.0.${name[1]}`], labels: zone ? { zone } : {} }, AZURE),
        );
        const demand = demandOf(state, config);
        const shared = shareNodes(config, demand, backends, { nodes: listed, slices: [], at: 0 });
        expect(shareNodes(config, demand, shared, { nodes: listed, slices: [], at: 0 })).toEqual(shared);
        for (const [name, { pool, zone }] of Object.entries(nodes)) {
          const active = demand.active.map((one) => ({ name: one, zone: blocks[NAMES.indexOf(one)]!.zone }));
          const tiers = [
            active.filter((one) => one.name === pool),
            active.filter((one) => one.zone && one.zone === zone),
            active.filter((one) => !one.zone),
          ];
          const candidates = tiers.find((tier) => tier.length > 0)?.map((one) => one.name) ?? [undefined];
          const was = backends?.nodes[name]?.configuration;
          expect(candidates.includes(was) ? [was] : candidates).toContain(shared.nodes[name]!.configuration);
        }
        backends = shared;
      }
    }),
    { seed: 1, numRuns: 400 },
  );
  expect(Math.min(moves, refusals)).toBeGreaterThan(20);
});
