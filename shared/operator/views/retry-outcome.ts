// Whether the attempt that `berth retry` asked for has ended. A failure from before the request does not count.
import { AnnotationReader } from "../../annotations/reader.ts";
import { ANNOTATIONS } from "../../annotations/table.ts";
import { nameOf, readyConditionOf, type Service } from "../../kubernetes/objects.ts";
import { awaitsPlacement } from "../../placement/placement.ts";
import { progressOf } from "../../service/progress.ts";
import { fingerprint } from "../../util/data.ts";
import { backoffBehind, describeWait, type FailureView, lookupOf, serviceView, type ViewFacts } from "./service.ts";

export interface RetryOutcome {
  result: "ready" | "failed" | "waiting";
  message: string;
  failure?: FailureView | undefined;
}

const waiting = (message: string): RetryOutcome => ({ result: "waiting", message });

export function outcomeByRecord(facts: ViewFacts, live: Service, asked: string): RetryOutcome {
  const record = facts.state.services.get(nameOf(live));
  // If someone has asked for another retry since, the result of that one serves for both.
  const latest = new AnnotationReader(live).get(ANNOTATIONS.retry) ?? asked;
  if (record?.claim.retry !== fingerprint(latest)) return waiting("Waiting for Berth to see the request.");

  const { state, failure, waitingFor, message = "" } = serviceView(record, lookupOf(live), facts);
  const condition = readyConditionOf(live);
  if (state === "paused") return { result: "failed", message };
  if (state === "ready" && condition?.status === "True") return { result: "ready", message: condition.message };
  if (failure !== undefined) {
    const { trouble } = progressOf(record, facts.config);
    const backoff = trouble && backoffBehind(trouble, record, facts.state);
    const answered = backoff
      ? backoff.retryRequestedAt >= record.claim.retryRequestedAt
      : !awaitsPlacement(record) && !trouble?.attempts;
    if (answered) return { result: "failed", message, failure };
    if (failure.kind === "throttled") return waiting(`Azure is throttling until ${failure.nextAttempt}.`);
  }
  return waiting(describeWait(waitingFor[0]));
}

/** With these reasons Berth makes no request to Azure, so there is no new Event to wait for. */
const FINAL = ["InvalidSpec", "InvalidSource", "PolicyViolation", "Unplaceable", "PortConflict", "Paused"];

export function outcomeByStatus(live: Service, failedAgain: boolean): RetryOutcome {
  const { status, reason = "", message = "" } = readyConditionOf(live) ?? {};
  if (status === "True") return { result: "ready", message };
  if ((failedAgain && reason !== "Provisioning") || FINAL.includes(reason)) return { result: "failed", message };
  return waiting("Waiting for an attempt. With --storage, this can tell whether the app runs.");
}
