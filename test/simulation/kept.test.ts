import { expect, test } from "vitest";
import { simulate } from "../../sandbox/simulation/simulate.ts";

// Seeds past the first 300 that once broke a promise. A change to Berth's requests shifts what a seed does,
// so the faults that can be staged directly also have tests under test/world.
const KEPT = [
  322, 336, 534, 570, 916, 973, 1099, 1231, 1276, 1281, 1581, 1682, 1815, 1844, 2142, 2925, 2969, 3090, 3800, 4090,
  4110, 5222, 5274, 6260, 6987, 7278, 7426, 7654, 9156, 9576, 9743, 10466, 14502, 16530, 17859, 17895, 18209, 18893,
];

test.each(KEPT)("seed %i keeps every promise", async (seed) => {
  expect((await simulate(seed)).failure).toBeUndefined();
});
