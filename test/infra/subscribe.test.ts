// Runs subscribe.sh and azd's hooks with `az`, `azd` and `sleep` replaced by scripts that record how they were called.
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { findProgram, packageRoot } from "../../scripts/setup/index.mjs";

const azd = parse(readFileSync(join(packageRoot, "azure.yaml"), "utf8"));
const SOURCES = '{"appName":"berth-1","systemTopics":[{"group":"a (b) $c"}]}';
const ENVIRONMENT = { AZURE_RESOURCE_GROUP: "berth", AZURE_SUBSCRIPTION_ID: "id", eventSources: SOURCES };

const RECORDER = `#!/bin/sh
(IFS='|'; printf '%s\\n' "\${0##*/}|$*" >>"$CALLS")
[ "$1" != account ] || exit "$ACCOUNT_STATUS"
[ "$1" != deployment ] || [ "$(grep -c '^az|deployment' "$CALLS")" -gt "$REFUSALS" ]
`;

function shell(command: string, { refusals = 0, signedIn = true, env = ENVIRONMENT } = {}) {
  // PATH is this folder alone, so that a real az cannot be reached.
  const bin = mkdtempSync(join(tmpdir(), "berth-az-"));
  onTestFinished(() => rmSync(bin, { recursive: true }));
  for (const name of ["az", "azd", "sleep"]) writeFileSync(join(bin, name), RECORDER, { mode: 0o755 });
  for (const name of ["sh", "grep", "dirname"]) symlinkSync(findProgram(name)!, join(bin, name));
  const log = join(bin, "calls");
  const { status, stderr } = spawnSync("/bin/sh", ["-c", command], {
    cwd: packageRoot,
    encoding: "utf8",
    env: { ...env, PATH: bin, CALLS: log, REFUSALS: String(refusals), ACCOUNT_STATUS: signedIn ? "0" : "1" },
  });
  const calls = existsSync(log) ? readFileSync(log, "utf8").trimEnd().split("\n") : [];
  return { status, stderr, calls, deployments: calls.filter((call) => call.startsWith("az|deployment")) };
}

const afterPublishing = (options?) => shell(azd.services.berth.hooks.postdeploy.run, options);

test("after publishing, azd deploys the subscriptions alone, and does not provision again", () => {
  const { status, deployments } = afterPublishing();
  expect(status).toBe(0);
  expect(deployments).toHaveLength(1);
  expect(deployments[0]).toContain("|--resource-group|berth|");
  expect(deployments[0]).toContain(`|infra/subscriptions.bicep|--parameters|sources=${SOURCES}|--subscription|id`);
  expect(readFileSync(join(packageRoot, "infra/main.bicep"), "utf8")).toContain("output eventSources string");
  expect(azd.workflows.up.steps).toEqual([{ azd: "provision" }, { azd: "deploy --all" }]);
});

test("a refused deployment is repeated after a pause", () => {
  const { status, calls } = afterPublishing({ refusals: 2 });
  expect(status).toBe(0);
  expect(calls.slice(1).map((call) => call.split("|")[0])).toEqual(["az", "sleep", "az", "sleep", "az"]);
});

test("after six refusals it fails, and says where to look", () => {
  const { status, stderr, deployments } = afterPublishing({ refusals: 99 });
  expect([status, deployments.length]).toEqual([1, 6]);
  expect(stderr).toContain("Berth failed to start");
});

test.each([
  ["a sign-in", { signedIn: false }, 1, "az login"],
  ["the template's output", { env: { ...ENVIRONMENT, eventSources: "" } }, 2, "Usage:"],
])("without %s it stops at once", (_, options, status, advice) => {
  expect(afterPublishing(options)).toMatchObject({ status, stderr: expect.stringContaining(advice), deployments: [] });
});

test.each(["preup", "postdown"])("azd's %s hook keeps provisioning from asking for subscriptions", (hook) => {
  expect(shell(azd.hooks[hook].run).calls).toEqual(["azd|env|set|BERTH_SUBSCRIBE|false"]);
});
