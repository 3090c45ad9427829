import { expect, test } from "vitest";
import { failureOf } from "../../shared/azure/errors.ts";
import { invalid, refusal } from "../../shared/azure/failure.ts";
import { parseConfig } from "../../shared/config/config.ts";
import { firstSeenTimes, problemsOf } from "../../shared/health/problems.ts";
import { blankClaim } from "../../shared/service/claim.ts";
import { stateFrom } from "../../shared/state/codec/state.ts";
import { blankRecord } from "../../shared/state/records.ts";
import { configWith } from "../support/world.ts";

const { clusters, timing } = parseConfig(JSON.stringify(configWith()));
const NOW = 1_000_000_000;
const BEAT = { at: NOW, driftAt: NOW, services: 0, pending: 0, failing: 0, oldestPendingSeconds: 0 };

const factsWith = (state: object, now = NOW): any => ({
  config: clusters[0],
  timing,
  state: { ...stateFrom([]), heartbeat: BEAT, ...state },
  now,
});
const brief = ({ kind, severity, owner, subject }) => `${kind} ${severity} ${owner} ${subject}`;
const azure = (status: number, code: string) => failureOf({ type: "response", status, code, text: "Text." }, "it");
const beat = (fields: object) => ({ heartbeat: { ...BEAT, ...fields } });

function failingWith(...failures: any[]) {
  const records = failures.map((problem, i) => {
    const claim = blankClaim({ metadata: { uid: `uid-${i}` } } as any, NOW);
    return blankRecord(`shop/s${i}`, { ...claim, problem });
  });
  return { services: new Map(records.map((record) => [record.name, record])) };
}

function writerWith(collection: string, key: string, failure: any, attempts = 1) {
  const writer = { status: { type: "idle" }, targets: { pool: { backoff: { failure, attempts } } } };
  return { writers: { ...stateFrom([]).writers, [collection]: new Map([[key, writer]]) } };
}

const TENANTS = "ServiceFailing warning tenant Service shop/s0";

test.each([
  ["an invalid spec", invalid("InvalidSpec", "Bad."), TENANTS],
  ["a port conflict", refusal("PortConflict", "Taken."), TENANTS],
  ["a bad subnet", azure(400, "InvalidResourceReference"), TENANTS],
  ["a DNS label in use", azure(400, "DnsRecordInUse"), TENANTS],
  ["no eligible configuration", refusal("Unplaceable", "lb1: serviceLabelSelector does not match."), TENANTS],
  ["no room", refusal("Unplaceable", "lb1: no room within maxRules."), "RuleCapacity warning platform placement"],
  ["a quota", azure(400, "QuotaExceeded"), "ResourceFailing warning platform Azure limit QuotaExceeded"],
  ["an unknown code", azure(400, "Novel"), "ServiceFailing warning platform Service shop/s0"],
  [
    "a policy",
    azure(403, "RequestDisallowedByPolicy"),
    "AzureAccess warning platform Azure error RequestDisallowedByPolicy",
  ],
  ["a missing role", azure(403, "AuthorizationFailed"), "AzureAccess critical platform Azure permissions"],
  ["a lock", azure(409, "ScopeLocked"), "AzureAccess critical platform Azure locks"],
  ["a refused write", refusal("KubernetesRefused", "No."), "ClusterAccess warning platform writes to Services"],
])("a Service that fails for %s", (_, failure, expected) => {
  expect(problemsOf(factsWith(failingWith(failure))).map(brief)).toEqual([expected]);
});

test.each([
  ["nothing is amiss", {}, []],
  ["the app never ran", { heartbeat: undefined }, ["AppSilent warning platform function app"]],
  ["the app stopped", beat({ at: NOW - 186_000 }), ["AppSilent critical platform function app"]],
  ["an earlier release's sweep failed", beat({ trouble: "No." }), ["StepFailing critical platform step sweep"]],
  ["a pool write collides briefly", writerWith("balancers", "lb1", azure(412, "PreconditionFailed"), 5), []],
  [
    "a pool write keeps colliding",
    writerWith("balancers", "lb1", azure(412, "PreconditionFailed"), 6),
    ["ResourceFailing critical platform load balancer lb1"],
  ],
  [
    "a public IP that no Service waits for is rejected",
    writerWith("publicIps", "group/ip", azure(400, "Novel")),
    ["ResourceFailing warning platform public IP ip"],
  ],
  ["Azure fails once", writerWith("balancers", "lb1", azure(500, "InternalServerError")), []],
  [
    "Azure keeps failing",
    writerWith("balancers", "lb1", azure(500, "InternalServerError"), 3),
    ["AzureAccess critical platform Azure Resource Manager"],
  ],
  [
    "another deployment serves the cluster",
    { registration: { backoff: { failure: refusal("OtherDeployment", "Theirs."), attempts: 1 } } },
    ["OtherDeployment critical platform this deployment"],
  ],
  ["two resyncs found changes", beat({ missedClusterEvents: { count: 2, lastAt: NOW } }), []],
])("when %s", (_, state, expected) => {
  expect(problemsOf(factsWith(state)).map(brief)).toEqual(expected);
});

test("one cause is one problem that names its Services, and comes before a tenant's", () => {
  const failures = [invalid("InvalidSpec", "Bad."), ...Array(100).fill(azure(403, "AuthorizationFailed"))];
  const problems = problemsOf(factsWith(failingWith(...failures)));
  expect(problems.map(({ kind, services }) => [kind, services?.length])).toEqual([
    ["AzureAccess", 100],
    ["ServiceFailing", 1],
  ]);
  expect(problems[0]!.message).toMatch(/It affects shop\/s1, .* and 95 more\.$/);
});

test("a Service without a record is stuck only after ten minutes, and is put down to an outage if there is one", () => {
  const sightings = [{ type: "unrecorded", name: "shop/web" }];
  const firstSeen = firstSeenTimes(factsWith(beat({ sightings })));
  const after = (ms: number, more = {}) =>
    problemsOf(factsWith(beat({ sightings, firstSeen, at: NOW + ms, ...more }), NOW + ms));
  expect(after(599_000)).toEqual([]);
  expect(after(600_000)).toMatchObject([{ kind: "ServiceStuck", since: new Date(NOW).toISOString() }]);
  expect(after(600_000, { trouble: "No.", troubleSource: "cluster" })).toMatchObject([
    { kind: "ClusterAccess", services: ["shop/web"] },
  ]);
});
