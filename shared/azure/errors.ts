// What each of Azure's errors means, and what a user can do about it.
import { clip } from "../util/text.ts";
import { type AzureFault, type Failure, type FailureKind, httpStatusOf, type Reason } from "./failure.ts";

const BUSY =
  /^(AnotherOperationInProgress|RetryableError|Canceled|Conflict$|PreconditionFailed|ReferencedResourceNotProvisioned)/i;

const DOWN =
  /InternalServerError|InternalError|InternalOperationError|Unavailable|Timeout|TimedOut|ScopeLocked|ReadOnlyDisabledSubscription/i;

const ABOUT_THE_REQUEST = /^(LinkedAuthorizationFailed|RequestDisallowedByPolicy)/i;

export type AzureFailureKind = Exclude<FailureKind, "invalid">;

export function failureKindOf(fault: AzureFault): AzureFailureKind {
  const { code } = fault;
  const status = httpStatusOf(fault);
  if (status === 429) return /AnotherOperation|^RetryableError$/i.test(code) ? "contended" : "throttled";
  if (status === 412 || BUSY.test(code)) return "contended";
  if (status === 403) return ABOUT_THE_REQUEST.test(code) ? "rejected" : "unavailable";
  const isOutage = fault.type === "noAnswer" || status === 401 || status === 408 || (status ?? 0) >= 500;
  return isOutage || DOWN.test(code) ? "unavailable" : "rejected";
}

export function isAddressTaken(failure: Failure | undefined): boolean {
  return /^PrivateIPAddress(Is)?(InUse|Allocated)/i.test(failure?.azure?.code ?? "");
}

const PIN = "the azure-load-balancer-ipv4 or -ipv6 annotation, or spec.loadBalancerIP";

const FIXES: [RegExp, string][] = [
  [/PrivateIPAddressNotInSubnet|PrivateIPAddressInReservedRange/i, `Choose a usable address of the subnet in ${PIN}.`],
  [
    /PrivateIPAddress(Is)?(InUse|Allocated)|AllocationFailed/i,
    `The private address is taken. Free it, or choose another in ${PIN}.`,
  ],
  [/SubnetIsFull/i, "Free addresses in the subnet, or name another in azure-load-balancer-internal-subnet."],
  [/PublicIP.*(InUse|ReferencedByMultiple)/i, "The public IP is attached to something else. Detach it there."],
  [/PublicIPCountLimit|Quota/i, "Raise the subscription's quota, or release unused public IPs."],
  [/DnsRecord|DomainNameLabel/i, "Choose another azure-dns-label-name."],
  [/IpTag/i, "Correct azure-pip-ip-tags."],
  [/Tag(Name|Value|Count)|InvalidTag|TooManyTags/i, "Correct azure-pip-tags, or the tags in the configuration."],
  [/PublicIpPrefix/i, "Check that the prefix in azure-pip-prefix-id exists and has a free address."],
  [/ResourceGroupNotFound/i, "Create the resource group, or correct azure-load-balancer-resource-group."],
  [/SecurityRule.*(AddressPrefix|Tag)/i, "Correct azure-allowed-service-tags or the source ranges."],
  [
    /InvalidResourceReference|NotFound/i,
    "Check that what azure-load-balancer-internal-subnet, azure-pip-name or azure-pip-prefix-id names exists.",
  ],
  [
    /Limit(Reached|Exceeded)/i,
    "One of Azure's limits is reached. Remove ports or sources, or add a load balancer configuration.",
  ],
  [
    /Authorization|Authentication/i,
    "Give Berth's identity access to the resource; `berth doctor` shows what is missing.",
  ],
  [/Policy|ScopeLocked/i, "An Azure policy or lock forbids the change. Ask for an exemption."],
];

export function adviceForCode(code: string): string | undefined {
  return FIXES.find(([pattern]) => pattern.test(code))?.[1];
}

/** Azure's text has ids and times, so only its code enters the message, which must be stable for status. */
export function failureOf(fault: AzureFault, resource: string, kind = failureKindOf(fault)): Failure {
  const azure = { ...fault, code: clip(fault.code, 200), text: clip(fault.text, 2000) };
  const code = /^[a-z][a-z46]{0,99}$/i.test(fault.code) ? fault.code : "an error";
  const fix = adviceForCode(code);
  const because = (reason: Reason, message: string): Failure => ({ kind, azure, reason, message });
  switch (kind) {
    case "throttled":
      return because("AzureThrottled", "Azure is throttling this subscription. Berth waits as long as Azure asks.");
    case "contended":
      return because("AzureBusy", `Something else keeps changing ${resource}. Find and stop the other writer.`);
    case "unavailable": {
      const advice = fix ?? "Berth keeps trying; `berth explain` has Azure's answer.";
      return because("AzureUnavailable", `Azure did not serve a request for ${resource}. ${advice}`);
    }
    case "rejected": {
      const advice = fix ?? "`berth explain` has Azure's full answer.";
      return because("AzureRejected", `Azure rejected the change to ${resource} with ${code}. ${advice}`);
    }
  }
}

/** For a resource that Services share: its missing resource group is the configuration's fault, and no Service's. */
export function missingGroupIsOutage({ code }: AzureFault): AzureFailureKind | undefined {
  return /^(ResourceGroup|Subscription)NotFound$/i.test(code) ? "unavailable" : undefined;
}

/** The resource refers to another that is missing or Failed. */
export function isBrokenReference({ azure }: Failure): boolean {
  return /Reference/i.test(azure?.code ?? "");
}
