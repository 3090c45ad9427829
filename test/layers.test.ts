import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

test("only the adapters use the SDKs", () => {
  const files = readdirSync("shared", { recursive: true }).map((file) => join("shared", String(file)));
  const wrong = files
    .filter((file) => file.endsWith(".ts") && !/^shared\/(adapters\/|app\.ts)/.test(file))
    .filter((file) =>
      /from "(@azure|@kubernetes|pino|node:(fs|https?|child_process))/.test(readFileSync(file, "utf8")),
    );
  expect(wrong).toEqual([]);
});
