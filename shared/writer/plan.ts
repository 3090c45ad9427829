// What every planner takes and gives. A plan patches the live resource, and is plain data.
import type { Failure } from "../azure/failure.ts";
import type { AppliedState, ServiceRecord } from "../state/records.ts";

export interface PlanItem<T> {
  record: ServiceRecord;
  entry: AppliedState<T> | undefined;
  /** Null removes what the Service has there; undefined leaves it exactly as it is. */
  want: T | null | undefined;
}

export interface Difference {
  action: "add" | "change" | "remove";
  /** Such as `rule a1…-TCP-80`. */
  what: string;
}

export interface PlanOutcome {
  differences: Difference[];
  /** What the entry should say once Azure matches. */
  facts: Pick<AppliedState<unknown>, "owned" | "addresses" | "abandoned" | "warning">;
  /** It cannot be done, so the plan's body is void. */
  refusal?: Failure | undefined;
  /** With a refusal: the addresses on record are no longer the Service's. */
  lost?: boolean | undefined;
  /** Azure matches, but the Service's pool has no member yet. */
  unfilled?: boolean | undefined;
}

export interface Plan<Body> {
  /** Null when the resource should not exist. */
  body: Body | null;
  /** By Service, for those whose `want` is not undefined. */
  outcomes: Map<string, PlanOutcome>;
  /** Differences that are no one Service's, such as tags. */
  common: Difference[];
}
