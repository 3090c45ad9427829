// What a stored failure means as a problem: whose it is, what mends it, and whether it is one with other failures.
import { adviceForCode } from "../azure/errors.ts";
import { type Failure, httpStatusOf, type Reason } from "../azure/failure.ts";
import { NO_ROOM } from "../placement/capacity.ts";
import { clip } from "../util/text.ts";
import { platformProblem, type Problem, type ProblemDraft } from "./problem.ts";

/** A failure, and where Berth met it. */
export interface Occurrence {
  failure: Failure;
  attempts: number;
  /** Such as `Service shop/web` or `load balancer lb1`. */
  subject: string;
  /** `shared`: a resource that many Services use. `dedicated`: one that is there for one Service's address. */
  scope: "service" | "dedicated" | "shared";
}

/** One server error or 429 is routine. From this many in a row, Berth is taken to be unable to act. */
export const LASTING_ATTEMPTS = 3;
/** Longer than the first backoffs, so that a routine error which a sweep happens to see raises no alert. */
const ROUTINE_ERROR_MS = 20_000;

/** Azure's codes for a value that a Service gave. Any other rejection is not known to be its owner's to mend. */
const ABOUT_A_SERVICES_VALUE =
  /PrivateIPAddress|AllocationFailed|PublicIP.*(InUse|ReferencedByMultiple)|DnsRecord|DomainNameLabel|Tag|PublicIpPrefix|SecurityRule.*AddressPrefix|InvalidResourceReference|NotFound|^AuthorizationFailed/i;
const ABOUT_A_LIMIT = /Quota|CountLimit|Limit(Reached|Exceeded)|SubnetIsFull/i;

const TENANT_FIXES: Partial<Record<Reason, string>> = {
  InvalidSpec: "Correct the field of the Service that the message names.",
  InvalidSource: "Write each source as a CIDR without host bits, or as a service tag's name.",
  PolicyViolation: "Change the Service so that the cluster's policy allows it, or ask for the policy to be changed.",
  Unplaceable: "Change the Service's labels, annotations, ports or pinned address so that a configuration is eligible.",
  PortConflict: "Give the Service another port or address.",
  AddressNotFound: "Create the public IP, or correct the address, name or resource group that the Service gives.",
  AddressInUse: "Free the address where it is in use, or give the Service another.",
};

export const STOP_OTHER_WRITER = "Find the other writer in the resource's activity log, and stop it.";
const MEND_AZURES_ANSWER = "Mend what Azure's answer names. The problem's message quotes it.";
const RETRIES = "Berth keeps trying, and `berth retry` on a Service tries at once.";

export function causeOf(occurrence: Occurrence): ProblemDraft {
  return azureCause(occurrence) ?? clusterWideCause(occurrence) ?? ownCause(occurrence);
}

/** Whatever keeps Azure from serving Berth is one problem, however many resources meet it. */
function azureCause({ failure, attempts, subject }: Occurrence): ProblemDraft | undefined {
  const { kind, azure } = failure;
  if (azure === undefined || (kind !== "unavailable" && kind !== "throttled") || /NotFound$/i.test(azure.code))
    return undefined;
  const status = httpStatusOf(azure);
  const isLocked = /ScopeLocked|ReadOnlyDisabledSubscription/i.test(azure.code);
  const isDenied = status === 401 || status === 403;
  const severity = isLocked || isDenied || attempts >= LASTING_ATTEMPTS ? "critical" : "warning";
  const problem = (about: string, what: string, fix: string): ProblemDraft => ({
    ...platformProblem("AzureAccess", severity, about),
    message: `Azure ${what} (${azure.code}), as for ${subject}.`,
    fix,
    ...(severity === "warning" && { graceMs: ROUTINE_ERROR_MS }),
  });
  if (kind === "throttled") {
    const fix = "Find what else calls this subscription so often. Berth waits as long as Azure asks.";
    return problem("Azure request limits", "throttles Berth's requests", fix);
  }
  if (isLocked) {
    const fix = "Remove the lock from the resource, its group or the subscription, or enable the subscription again.";
    return problem("Azure locks", "forbids changes", `${fix} ${RETRIES}`);
  }
  if (isDenied) {
    const fix = "Give the app's identity the role in infra/ on that resource's group, and remove any deny assignment.";
    return problem("Azure permissions", "refuses the app's identity", `${fix} ${RETRIES}`);
  }
  const fix = "Check Azure's service health, and that the app can reach Azure and get a token. Berth keeps trying.";
  return problem("Azure Resource Manager", "fails or does not answer", fix);
}

/** Causes that show on each Service, but are mended once. */
function clusterWideCause({ failure, scope }: Occurrence): ProblemDraft | undefined {
  const { reason, message, azure } = failure;
  if (azure !== undefined && scope !== "shared" && /LinkedAuthorization|DisallowedByPolicy/i.test(azure.code))
    return {
      ...platformProblem("AzureAccess", "warning", `Azure error ${azure.code}`),
      message,
      fix: platformFixFor(failure),
    };
  if (azure !== undefined && ABOUT_A_LIMIT.test(azure.code)) {
    const fix = "Raise the quota, or free some of what the limit counts.";
    return { ...platformProblem("ResourceFailing", "warning", `Azure limit ${azure.code}`), message, fix };
  }
  if (reason === "Unplaceable" && message.includes(NO_ROOM))
    return { ...platformProblem("RuleCapacity", "warning", "placement"), message, fix: MORE_RULES };
  if (reason === "KubernetesRefused") {
    const fix = "Exempt Berth from the admission policy, mend the webhook, or grant the chart's ClusterRole.";
    return { ...platformProblem("ClusterAccess", "warning", "writes to Services"), message, fix };
  }
  if (reason === "OtherDeployment") {
    const fix = "Take the cluster out of the configuration of one of the two deployments.";
    return { ...platformProblem("OtherDeployment", "critical", "this deployment"), message, fix };
  }
  return undefined;
}

export const MORE_RULES =
  "Add a load balancer configuration with nodes of its own, remove unused ports, or raise maxRules if it is below Azure's limit.";

function ownCause({ failure, subject, scope }: Occurrence): ProblemDraft {
  const { message } = failure;
  const kind = scope === "service" ? "ServiceFailing" : "ResourceFailing";
  const tenantFix = scope === "shared" ? undefined : tenantFixFor(failure);
  if (tenantFix !== undefined) return { kind, severity: "warning", owner: "tenant", subject, message, fix: tenantFix };
  const severity = scope === "shared" ? "critical" : "warning";
  const fix = platformFixFor(failure);
  // `fix` is a dimension of the alerts, where each change of Azure's text would open a new one.
  const answer = failure.azure && fix === MEND_AZURES_ANSWER ? ` Azure said: ${clip(failure.azure.text, 300)}` : "";
  return { ...platformProblem(kind, severity, subject), message: message + answer, fix };
}

function tenantFixFor({ reason, azure }: Failure): string | undefined {
  if (reason === "ResourceConflict") return "Name a Standard public IP of the Service's address family.";
  if (reason !== "AzureRejected") return TENANT_FIXES[reason];
  if (azure === undefined || !ABOUT_A_SERVICES_VALUE.test(azure.code)) return undefined;
  return httpStatusOf(azure) === 403
    ? "Correct azure-pip-name or azure-load-balancer-resource-group, or ask for Berth to be given access there."
    : (adviceForCode(azure.code) ?? "Correct the Service's annotations.");
}

function platformFixFor({ kind, azure, message }: Failure): string {
  if (azure === undefined) return splitAdvice(message).fix;
  if (kind === "contended") return STOP_OTHER_WRITER;
  if (kind === "unavailable")
    return "Create the resource group, or correct it and the subscription in the configuration.";
  if (/Authorization/i.test(azure.code))
    return `Give the app's identity the role in infra/ on the subnet or address that the resource refers to. ${RETRIES}`;
  if (/Policy/i.test(azure.code)) return `Exempt the resource from the Azure policy, or meet it. ${RETRIES}`;
  return MEND_AZURES_ANSWER;
}

/** Berth's own refusals give the cause in their first sentence, and the fix in the rest. */
export function splitAdvice(text: string): Pick<Problem, "message" | "fix"> {
  const [message = text, ...advice] = text.split(/(?<=\.) /);
  return { message, fix: advice.join(" ") || text };
}
