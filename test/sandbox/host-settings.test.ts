import { expect, test } from "vitest";
import { parseHostSettings, readHostSettings } from "../../sandbox/host/host-json.ts";
import { matchRoute } from "../../sandbox/host/http-trigger.ts";
import { isLogged, levelOfStderr } from "../../sandbox/host/log.ts";
import { decodeMessage, pollDelay } from "../../sandbox/host/queue-trigger.ts";

test("an empty host.json gets Azure's defaults", () => {
  expect(parseHostSettings({ version: "2.0" }, 2)).toEqual({
    functionTimeoutMs: 1_800_000,
    routePrefix: "api",
    queues: {
      messageEncoding: "base64",
      batchSize: 16,
      newBatchThreshold: 16,
      maxPollingIntervalMs: 60_000,
      retryDelayMs: 0,
      maxDequeueCount: 5,
      invisibilityMs: 600_000,
    },
    logLevels: {},
  });
});

test("the shipped host.json is valid", () => {
  expect(readHostSettings(".").queues.messageEncoding).toBe("base64");
});

test.each([
  ["00:00:00.500", 500],
  ["1.02:03:04", 93_784_000],
  ["-1", undefined],
])("a functionTimeout of %s is %s ms", (functionTimeout, ms) => {
  expect(parseHostSettings({ version: "2.0", functionTimeout }, 1).functionTimeoutMs).toBe(ms);
});

test.each([
  ["Function.reconcile.User", "information", true],
  ["Function.reconcile.User", "debug", false],
  ["Host.Function.Console", "information", true],
  ["Host.Results", "information", true],
  ["Host.Triggers", "information", false],
  ["Host.Triggers", "warning", true],
] as const)("with the shipped host.json, whether %s logs at %s is %s", (category, level, logged) => {
  expect(isLogged({ category, level }, readHostSettings(".").logLevels)).toBe(logged);
});

test("an app setting overrides a log level, and the longest prefix of a category decides", () => {
  const document = { version: "2.0", logging: { logLevel: { Function: "Error", "Function.quiet": "None" } } };
  const levelsWith = (level: string) =>
    parseHostSettings(document, 1, { AzureFunctionsJobHost__logging__logLevel__Function: level }).logLevels;
  expect(isLogged({ category: "Function.work.User", level: "debug" }, levelsWith("Debug"))).toBe(true);
  expect(isLogged({ category: "Function.quiet.User", level: "critical" }, levelsWith("Debug"))).toBe(false);
  expect(() => levelsWith("loud")).toThrow("A log level in the app settings is not valid");
});

test("a line of stderr gets its level from its words", () => {
  const lines = ["a Warning about an error", "it FAILED", "TypeError: x", "  name: is required"];
  expect(lines.map(levelOfStderr)).toEqual(["warning", "error", "error", "information"]);
});

test("empty polls back off from 100 ms up to the maximum", () => {
  expect([1, 2, 3, 4, 5000].map((polls) => Math.round(pollDelay(polls, 500, 0.5)))).toEqual([100, 200, 400, 500, 500]);
});

test("only base64 is decoded, unless encoding is off", () => {
  expect(["aGk=", "aGk", "{}"].map((text) => decodeMessage(text, "base64"))).toEqual(["hi", undefined, undefined]);
  expect(decodeMessage("{}", "none")).toBe("{}");
});

test.each([
  ["api/status", "/API/status/", {}],
  ["api/status", "/api", undefined],
  ["api/status/{cluster}", "/api/status", undefined],
  ["api/status/{cluster?}", "/api/status", {}],
  ["api/status/{*rest}", "/api/status/a/b", { rest: "a/b" }],
])("route %s against %s", (template, path, params) => {
  expect(matchRoute(template, path)).toEqual(params);
});
