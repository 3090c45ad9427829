import { defineConfig } from "vitest/config";

const SEEDS = "test/simulation/seeds.test.ts";

const onStack = {
  globalSetup: "test/stack/global-setup.ts",
  maxWorkers: 2,
  testTimeout: 240_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 45_000, interval: 100 } },
};

// The seeds run first and then the unit tests, each by themselves. Tests on a stack mostly wait, so two run at a time.
export default defineConfig({
  test: {
    teardownTimeout: 30_000,
    projects: [
      { test: { name: "seeds", include: [SEEDS], testTimeout: 300_000, sequence: { groupOrder: 1 } } },
      {
        test: {
          name: "unit",
          maxWorkers: "100%",
          include: ["test/**/*.test.ts"],
          exclude: [SEEDS, "test/e2e/**", "test/stack/**"],
          testTimeout: 180_000,
          hookTimeout: 120_000,
          expect: { poll: { timeout: 20_000, interval: 50 } },
          sequence: { groupOrder: 2 },
        },
      },
      {
        // Without isolation, all files on a worker get the same sharedStack().
        test: {
          ...onStack,
          name: "e2e",
          include: ["test/e2e/**/*.test.ts"],
          isolate: false,
          sequence: { groupOrder: 3 },
        },
      },
      { test: { ...onStack, name: "stack", include: ["test/stack/**/*.test.ts"], sequence: { groupOrder: 3 } } },
    ],
  },
});
