import { expect, test } from "vitest";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

test("a wave of public IPs is created and deleted with a few lists, not a read or a poll of each", async () => {
  const world = new TestWorld();
  const names = Array.from({ length: 50 }, (_, i) => `s${i}`);
  const readsDuring = async (act: () => Promise<void>) => {
    const before = world.arm.requests.length;
    await act();
    return world.arm.requests.slice(before).filter(({ kind }) => kind !== "write").length;
  };
  await world.settle();

  expect(await readsDuring(() => world.apply(...names.map((name) => service(name))))).toBeLessThan(40);
  expect(world.view().publicIPs).toHaveLength(50);
  await world.outlastReadLag();
  expect(await readsDuring(() => world.delete(...names))).toBeLessThan(40);
  expect(world.view()).toEqual({});
});
