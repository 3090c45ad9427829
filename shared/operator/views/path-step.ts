// One step on a packet's way to a Service.
import type { AppliedState } from "../../state/records.ts";

export interface PathStep {
  step: "frontend" | "rule" | "probe" | "pool" | "security";
  /**
   * `configured`: a probe is in place, and only Azure knows its results. `degraded`: some packets pass. `broken`: none
   * do. `unknown`: the records cannot tell.
   */
  state: "ok" | "configured" | "degraded" | "broken" | "unknown";
  /** Of the parts in Azure that `detail` describes. */
  names: string[];
  detail: string;
}

/** A failed write may have been the repair of something that is no longer as Berth recorded it. */
export function doubtedAfterFailure(step: PathStep, applied: AppliedState | undefined): PathStep {
  const hasFailed = (applied?.backoff ?? applied?.resourceError) !== undefined;
  if (!hasFailed || step.state !== "ok") return step;
  return { ...step, state: "unknown", detail: `${step.detail}; a later request failed, so Azure may differ` };
}
