import { expect, test } from "vitest";
import { parseConfig } from "../../shared/config/config.ts";
import { NO_LOCKS } from "../../shared/rollout/address-locks.ts";
import { phaseOf } from "../../shared/rollout/phase.ts";
import { desiredSecurityRules } from "../../shared/rollout/security-rules.ts";
import { blankClaim, revise } from "../../shared/service/claim.ts";
import { blankRecord, SECURITY_GROUP } from "../../shared/state/records.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { configWith, TWO } from "../support/world.ts";

const config = parseConfig(JSON.stringify(configWith({ configurations: TWO }))).clusters[0]!;
const DENY = {
  ...INTERNAL,
  "azure-allowed-ip-ranges": "10.1.0.0/16",
  "azure-deny-all-except-load-balancer-source-ranges": "true",
};

function claimOf(annotations: object) {
  const live = service("web", { annotations, ports: [port(80, "TCP", { nodePort: 30080 })] });
  live.metadata.uid = "1".repeat(32);
  return revise(blankClaim(live, 0), { service: live, config, record: undefined, find: () => "", now: 0 });
}

/** What a load balancer holds for the Service once it serves it at 10.224.0.4. */
function servedOn(annotations: object = INTERNAL) {
  const spec = claimOf(annotations).intent!.loadBalancer;
  const addresses = [{ family: "IPv4", address: "10.224.0.4", subnet: spec.frontends[0]!.subnet }];
  return { spec, owned: {}, addresses };
}

/** Assigned to lb1. Its security rules are applied unless `secured` is false. */
function recordOf(annotations: object, { assignment = {}, ingress = [], secured = true, ...fields }: any = {}) {
  const claim = claimOf(annotations);
  const record = {
    ...blankRecord("default/web", claim),
    assignment: { epoch: claim.epoch, seen: "", configuration: "lb1", intent: claim.intent, ...assignment },
    report: { ingress, events: [] },
    ...fields,
  };
  const spec = secured ? desiredSecurityRules(record, config) : undefined;
  return { ...record, securityGroups: spec ? { [SECURITY_GROUP]: { spec, owned: {} } } : {} };
}

const ingress = ["10.224.0.4"];
const detached = { ...servedOn(), spec: { frontends: [], probes: [] } };
const publicSide = { spec: claimOf({}).intent!.loadBalancer, owned: {} };
const inState = (state) => ({ claim: { ...claimOf(INTERNAL), state } });

test.each([
  ["unplaced", undefined, recordOf(INTERNAL, { assignment: { intent: undefined } })],
  ["held", undefined, recordOf(INTERNAL, inState("held"))],
  ["deleting", undefined, recordOf(INTERNAL, inState("gone"))],
  ["creating", "publicIp", recordOf({})],
  ["creating", "loadBalancer", recordOf(INTERNAL)],
  ["creating", "privateAddress", recordOf(DENY)],
  ["updating", "securityRules", recordOf(DENY, { ingress, secured: false, balancers: { "lb1-internal": servedOn() } })],
  ["serving", undefined, recordOf(INTERNAL, { ingress, balancers: { "lb1-internal": servedOn() } })],
  ["flipping", "loadBalancer", recordOf(INTERNAL, { balancers: { lb1: publicSide } })],
  ["flipping", "status", recordOf(INTERNAL, { balancers: { lb1: publicSide, "lb1-internal": servedOn() } })],
  ["flipping", "cleanup", recordOf(INTERNAL, { ingress, balancers: { lb1: publicSide, "lb1-internal": servedOn() } })],
  ["detaching", "detachment", recordOf(INTERNAL, { balancers: { "lb2-internal": servedOn() } })],
  ["attaching", "loadBalancer", recordOf(INTERNAL, { balancers: { "lb2-internal": detached } })],
  ["attaching", "cleanup", recordOf(INTERNAL, { balancers: { "lb2-internal": detached, "lb1-internal": servedOn() } })],
  [
    "returning",
    "loadBalancer",
    recordOf(INTERNAL, { assignment: { moveBackoff: {} }, balancers: { "lb1-internal": detached } }),
  ],
])("a Service is %s, waiting for %s", (name, waitsFor, record) => {
  const phase: any = phaseOf(record, config, NO_LOCKS);
  expect([phase.name, phase.waitsFor]).toEqual([name, waitsFor]);
});

test.each([
  ["otherAllocation", { allocating: true }, servedOn()],
  ["sharers", { attached: new Map([["10.224.0.4", new Set(["lb2-internal"])]]) }, detached],
])("a move waits for %s", (waitsFor, locks, origin) => {
  const record = recordOf(INTERNAL, { balancers: { "lb2-internal": origin } });
  expect(phaseOf(record, config, { ...NO_LOCKS, ...locks })).toMatchObject({ waitsFor });
});
