// What a release stored must open whole in every later one.
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { decodeFields } from "../../shared/adapters/entity.ts";
import { FORMAT_VERSION } from "../../shared/state/rows.ts";
import { parseMessage } from "../../shared/state/tasks.ts";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const FIXTURES = readdirSync("test/fixtures").filter((file) => /^format-\d+\.json$/.test(file));

test("the current format has a fixture", () => expect(FIXTURES).toContain(`format-${FORMAT_VERSION}.json`));

test.each(FIXTURES)(
  "%s is carried on from where it stopped: mid-move, mid-recreation, held and backing off",
  async (file) => {
    const fixture = JSON.parse(readFileSync(`test/fixtures/${file}`, "utf8"));
    const world = new TestWorld({ azure: fixture.config.clusters[0].azure }, { seed: 99 });
    world.stop();
    await world.runFor((fixture.now - world.clock.now()) / 1000);
    world.arm.restore(fixture.arm);
    for (const one of fixture.namespaces) world.cluster.namespaces.set(one.metadata.name, one);
    world.cluster.sets.applySet({ ...fixture.set, spec: {} });
    world.cluster.sets.applySet(fixture.set);
    for (const one of fixture.services) world.cluster.store(one);
    for (const { partition, key, properties } of fixture.rows) {
      world.store.partitions.set(
        partition,
        (world.store.partitions.get(partition) ?? new Map()).set(key, { etag: key, properties }),
      );
    }
    const attempts = () =>
      Object.values(world.state().services.get("default/rejected")!.balancers)[0]!.backoff!.attempts;
    const attemptsBefore = attempts();
    for (const message of fixture.messages) world.deliver("message", parseMessage(message));
    world.start();

    await world.runFor(5);
    const blocked = world.live("declared");
    world.cluster.store({ ...blocked, metadata: { ...blocked.metadata, finalizers: [] } });
    world.put(service("held"));
    await world.runFor(130);

    for (const name of ["ready", "large", "moving", "held", "declared"]) {
      expect([world.says(name), world.address(name)], name).toEqual([
        expect.stringMatching(/^Ready/),
        fixture.addresses[`default/${name}`],
      ]);
    }
    expect([world.place("moving"), world.says("new"), world.says("invalid")]).toEqual([
      "lb2-internal",
      expect.stringMatching(/^Ready/),
      expect.stringMatching(/^InvalidSpec/),
    ]);
    expect(attempts()).toBe(attemptsBefore + 1);
    expect(world.logs.filter(({ level }) => level === "error")).toEqual([]);
    expect(world.cluster.events.filter(({ reason }) => reason === "RepairedLoadBalancer")).toEqual([]);
  },
);

test("a row of a newer format is refused", () => {
  expect(() => decodeFields("service|a|b", { v: FORMAT_VERSION + 1 })).toThrow(
    `has format version ${FORMAT_VERSION + 1}`,
  );
});
