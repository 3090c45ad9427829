import { expect, test } from "vitest";
import { armCloud } from "../../shared/adapters/cloud.ts";
import { meaningOf } from "../../shared/azure/error-table.ts";
import { failureKindOf } from "../../shared/azure/errors.ts";
import { parseConfig } from "../../shared/config/config.ts";
import { configWith, idOf } from "../support/world.ts";

const { azure } = parseConfig(JSON.stringify(configWith())).clusters[0]!;

/** `codes` go from the outermost to the innermost. */
async function faultFor(status: number, codes: string[]) {
  const error = codes.reduceRight<object | undefined>(
    (inner, code) => ({ code, details: inner && [inner] }),
    undefined,
  );
  const cloud = armCloud(async () => ({ status, headers: {}, body: { error } }), azure, { now: () => 0 });
  return cloud.write(idOf("loadBalancers/lb"), {}, "1").catch(({ fault }) => fault);
}

test.each([
  [429, "RetryableError RetryableErrorDueToTooManyCalls", "throttle", "throttled"],
  [429, "TooManyRequests RetryableErrorDueToTooManyCalls", "throttle", "throttled"],
  [429, "RetryableError RetryableErrorDueTooHighReadDataSize", "throttle", "throttled"],
  [429, "SubscriptionRequestsThrottled", "throttle", "throttled"],
  [429, "SomethingNew", "throttle", "throttled"],
  [429, "RetryableError RetryableErrorDueToAnotherOperation", "collision", "contended"],
  [429, "RetryableError SomethingNew", "throttle", "throttled"],
  [429, "RetryableError", "collision", "contended"],
  [404, "SubscriptionNotFound", "subscription", "unavailable"],
  [429, "RetryableError ReferencedResourceNotProvisioned", "referenceNotReady", "contended"],
  [412, "PreconditionFailed PreconditionFailedEtagMismatch", "collision", "contended"],
  [403, "AuthorizationFailed", "permissions", "unavailable"],
  [403, "SomethingNew", "permissions", "unavailable"],
  [403, "DenyAssignmentAuthorizationFailed", "denyAssignment", "unavailable"],
  [403, "LinkedAuthorizationFailed", "linkedPermissions", "rejected"],
  [403, "RequestDisallowedByPolicy", "policy", "rejected"],
  [409, "ScopeLocked", "lock", "unavailable"],
  [400, "BadRequest InvalidRequestFormat DnsRecordInUse", "serviceValue", "rejected"],
  [400, "PrivateIPAddressIsAllocated", "serviceValue", "rejected"],
  [400, "MultipleIpConfigsRequestSamePrivateIpAddress", "serviceValue", "rejected"],
  [400, "PublicIPReferencedByMultipleIPConfigs", "serviceValue", "rejected"],
  [400, "SecurityRuleParameterContainsUnsupportedValue", "serviceValue", "rejected"],
  [400, "StaticPublicIPCountLimitReached", "limit", "rejected"],
  [400, "SecurityRuleAddressesOrPortsPerSecurityGroupLimitReached", "limit", "rejected"],
  [400, "LoadBalancerRuleIdleTimeoutIsOutOfRange", "unknown", "rejected"],
  [500, "ResourceNotFound", "outage", "unavailable"],
  [504, "GatewayTimeout", "outage", "unavailable"],
])("%i %s is a matter of %s", async (status, codes, cause, kind) => {
  const fault = await faultFor(status, codes.split(" "));
  expect([meaningOf(fault).cause, failureKindOf(fault)]).toEqual([cause, kind]);
});

test("the innermost code is the one that is shown, unless only its wrapper is known", async () => {
  expect((await faultFor(400, ["BadRequest", "SomethingNew"])).code).toBe("SomethingNew");
  expect((await faultFor(400, ["InvalidResourceReference", "NotFound"])).code).toBe("InvalidResourceReference");
});
