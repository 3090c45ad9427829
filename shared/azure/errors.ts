// From one of Azure's errors to the failure that Berth stores and shows.
import { clip } from "../util/text.ts";
import { type ErrorCause, meaningOf } from "./error-table.ts";
import type { AzureFault, Failure, FailureKind, Reason } from "./failure.ts";

export type AzureFailureKind = Exclude<FailureKind, "invalid">;

const KINDS: Record<ErrorCause, AzureFailureKind> = {
  throttle: "throttled",
  collision: "contended",
  referenceNotReady: "contended",
  readLag: "contended",
  outage: "unavailable",
  permissions: "unavailable",
  denyAssignment: "unavailable",
  lock: "unavailable",
  subscription: "unavailable",
  linkedPermissions: "rejected",
  policy: "rejected",
  limit: "rejected",
  serviceValue: "rejected",
  foreignChange: "rejected",
  unknown: "rejected",
};

export function failureKindOf(fault: AzureFault): AzureFailureKind {
  return KINDS[meaningOf(fault).cause];
}

export function isAddressTaken(failure: Failure | undefined): boolean {
  return /^PrivateIPAddress(Is)?(InUse|Allocated)/i.test(failure?.azure?.code ?? "");
}

/** Azure's text has ids and times, so only its code enters the message, which must be stable for status. */
export function failureOf(fault: AzureFault, resource: string, kind = failureKindOf(fault)): Failure {
  const azure = { ...fault, code: clip(fault.code, 200), text: clip(fault.text, 2000) };
  const code = /^[a-z][a-z46]{0,99}$/i.test(fault.code) ? fault.code : "an error";
  const { cause, fix } = meaningOf(fault);
  const because = (reason: Reason, what: string): Failure => ({ kind, azure, reason, message: `${what} ${fix}` });
  switch (kind) {
    case "throttled":
      return because("AzureThrottled", "Azure is throttling this subscription.");
    case "contended":
      return because("AzureBusy", whyBusy(cause, resource));
    case "unavailable":
      return because("AzureUnavailable", `Azure did not serve a request for ${resource}.`);
    case "rejected":
      return because("AzureRejected", `Azure rejected the change to ${resource} with ${code}.`);
  }
}

function whyBusy(cause: ErrorCause, resource: string): string {
  if (cause === "readLag") return `Azure does not show ${resource}, as can happen soon after a creation.`;
  if (cause === "referenceNotReady") return `Something that ${resource} refers to is being changed, or is Failed.`;
  return `Something else keeps changing ${resource}.`;
}

/** For a resource that Services share: its missing resource group is the configuration's fault, and no Service's. */
export function missingGroupIsOutage({ code }: AzureFault): AzureFailureKind | undefined {
  return /^(ResourceGroup|Subscription)NotFound$/i.test(code) ? "unavailable" : undefined;
}

/** The resource refers to another that is missing or Failed. */
export function isBrokenReference({ azure }: Failure): boolean {
  return /Reference/i.test(azure?.code ?? "");
}
