import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

// The command runs on every core, and is faster without vitest's module wrappers.
test("300 seeds keep every promise, with every kind of fault among them", () => {
  const { status, stdout } = spawnSync(process.execPath, ["scripts/simulate.ts", "--seeds", "300"], {
    encoding: "utf8",
  });
  expect(stdout).toMatch(/^300 of 300 seeds passed/m);
  expect([status, stdout.match(/ {2}fault: /g)?.length]).toEqual([0, 22]);
});
