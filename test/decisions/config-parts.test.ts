import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { loadConfig } from "../../shared/app.ts";
import { parseConfig } from "../../shared/config/config.ts";

const TEXT = readFileSync("examples/berth.yaml", "utf8");
const base64 = (text: string) => Buffer.from(text).toString("base64");
const ENCODED = base64(TEXT);
const PARTS = { BERTH_CONFIG_PARTS: "2", BERTH_CONFIG_1: ENCODED.slice(0, 101), BERTH_CONFIG_2: ENCODED.slice(101) };

test("the parts may be cut anywhere and hold line breaks, and one beyond the count is ignored", () => {
  const wrapped = PARTS.BERTH_CONFIG_2.replace(/.{76}/g, "$&\n");
  expect(loadConfig({ ...PARTS, BERTH_CONFIG_2: wrapped, BERTH_CONFIG_3: "left over" })).toEqual(parseConfig(TEXT));
});

test("BERTH_CONFIG and BERTH_CONFIG_FILE come before the parts", () => {
  const nameWith = (settings) => loadConfig({ ...PARTS, ...settings }).clusters[0]!.name;
  expect(nameWith({ BERTH_CONFIG: TEXT.replace("name: local", "name: whole") })).toBe("whole");
  expect(nameWith({ BERTH_CONFIG_FILE: "infra/berth.yaml" })).toBe("prod");
});

test.each([
  [{ BERTH_CONFIG_PARTS: "two" }, 'BERTH_CONFIG_PARTS: must be a whole number from 1 to 999, not "two"'],
  [{ BERTH_CONFIG_PARTS: "0" }, "BERTH_CONFIG_PARTS: must be a whole number"],
  [{ BERTH_CONFIG_PARTS: "3" }, "BERTH_CONFIG_3: is not set, although BERTH_CONFIG_PARTS is 3"],
  [{ BERTH_CONFIG_PARTS: "1" }, "are not the parts of one base64 text"],
  [{ BERTH_CONFIG_2: "clusters: []" }, "BERTH_CONFIG_2: is not base64"],
  [{ BERTH_CONFIG_1: base64("a"), BERTH_CONFIG_2: base64("b") }, "are not the parts of one base64 text"],
])("%j is refused", (settings, problem) => {
  expect(() => loadConfig({ ...PARTS, ...settings })).toThrow(problem);
});
