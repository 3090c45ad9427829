// The result of `berth verify`. It is meant for a public bug report, so all of Azure's text in it is redacted.
import { meaningOf } from "../../azure/error-table.ts";
import { type AzureFault, httpStatusOf } from "../../azure/failure.ts";
import { clip } from "../../util/text.ts";

/** `fails`: Azure behaves otherwise than Berth expects. `untried`: this run cannot tell. */
export type Verdict = "holds" | "fails" | "untried";

export interface AssumptionResult {
  id: string;
  statement: string;
  verdict: Verdict;
  /** What was seen, or why nothing was. */
  detail: string;
}

/** One write, from when it was sent until Azure refused it or was seen to have finished it. */
export interface TimedOperation {
  /** Absent for the resource group's own operations. */
  assumption: string | undefined;
  method: "PUT" | "DELETE";
  /** Such as `loadBalancers/pools`. */
  resource: string;
  /** `Succeeded`, Azure's error code, or `Unfinished` if the run stopped waiting. */
  outcome: string;
  /** Of a refusal. */
  status: number | undefined;
  seconds: number;
}

/** `deleting`: Azure has accepted the deletion, and nobody waited for its end. `left`: the group may still exist. */
export type GroupState = "notMade" | "removed" | "deleting" | "left";

export interface VerifyReport {
  version: string;
  at: string;
  /** The name of one of Azure's clouds, or `other`. */
  cloud: string;
  location: string;
  seconds: number;
  interrupted: boolean;
  group: { name: string; state: GroupState };
  assumptions: AssumptionResult[];
  operations: TimedOperation[];
}

/** The same meaning as for `plan`: 2 is neither success nor failure. */
export function exitCodeOf({ assumptions, group, interrupted }: VerifyReport): 0 | 1 | 2 {
  const has = (verdict: Verdict): boolean => assumptions.some((one) => one.verdict === verdict);
  if (has("fails") || interrupted || group.state !== "removed") return 1;
  return has("untried") ? 2 : 0;
}

export function secondsOf(ms: number): number {
  return Math.round(ms / 100) / 10;
}

/** What a subscription that Berth has never been deployed to may answer, beyond the codes in Berth's table. */
const ABOUT_THE_SUBSCRIPTION = /Disallowed|Regist(ered|ration)|Subscription|Location|Zonal|^ResourceGroup/;

/** Whether the fault comes from the subscription's quotas, policies and roles, or from an outage, and not from the request. */
export function isObstacle(fault: AzureFault): boolean {
  const status = httpStatusOf(fault);
  if (status === 412) return false;
  const { cause } = meaningOf(fault);
  const isAboutRequest = cause === "serviceValue" || cause === "unknown";
  return !isAboutRequest || status === 403 || ABOUT_THE_SUBSCRIPTION.test(fault.code);
}

export function codeOf(fault: AzureFault): string {
  const status = httpStatusOf(fault);
  return status === undefined ? fault.code : `${status} ${fault.code}`;
}

/** An obstacle's text names people, roles and policies, and says nothing about Berth, so only its code is given. */
export function describeFault(fault: AzureFault): string {
  return isObstacle(fault) ? codeOf(fault) : `${codeOf(fault)}: ${fault.text}`;
}

const LINK = /https?:\/\/[^\s'"]+/gi;

const REDACTIONS: [RegExp, string][] = [
  [LINK, "<link>"],
  [/\bBearer \S+|\beyJ[\w-]+\.[\w.-]+/g, "<token>"],
  [/\/subscriptions\/[^/\s]+\/resourceGroups\/[^/\s]+\/providers\/Microsoft\.Network\//gi, "…/"],
  [/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/gi, "<id>"],
  [/[^\s'"@]+@[^\s'"@]+/g, "<account>"],
];

export function redact(text: string): string {
  return clip(
    REDACTIONS.reduce((rest, [pattern, replacement]) => rest.replace(pattern, replacement), text),
    1000,
  );
}

/** For the operator's own terminal: an operation's link is signed, and the rest is theirs to see. */
export function withoutLinks(text: string): string {
  return text.replace(LINK, (link) => link.replace(/\?.*/, ""));
}
