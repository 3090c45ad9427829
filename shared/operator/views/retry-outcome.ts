// Whether a retry has been answered. The failure from before it is no answer.
import { AnnotationReader } from "../../annotations/reader.ts";
import { ANNOTATIONS } from "../../annotations/table.ts";
import { nameOf, readyConditionOf, type Service } from "../../kubernetes/objects.ts";
import { awaitsPlacement } from "../../placement/placement.ts";
import { progressOf } from "../../service/progress.ts";
import { fingerprint } from "../../util/json.ts";
import { backoffBehind, describeWait, type FailureView, serviceView, type ViewFacts } from "./service.ts";

export interface RetryOutcome {
  result: "ready" | "failed" | "waiting";
  message: string;
  failure?: FailureView | undefined;
}

const waiting = (message: string): RetryOutcome => ({ result: "waiting", message });

export function outcomeByRecord(scene: ViewFacts, live: Service, asked: string): RetryOutcome {
  const record = scene.state.services.get(nameOf(live));
  // Somebody else's later retry answers this one too.
  const latest = new AnnotationReader(live).get(ANNOTATIONS.retry) ?? asked;
  if (record?.claim.retry !== fingerprint(latest)) return waiting("Waiting for Berth to see the request.");

  const { state, failure, waitingFor, message = "" } = serviceView(record, live, scene);
  const condition = readyConditionOf(live);
  if (state === "paused") return { result: "failed", message };
  if (state === "ready" && condition?.status === "True") return { result: "ready", message: condition.message };
  if (failure !== undefined) {
    const { trouble } = progressOf(record, scene.config);
    const backoff = trouble && backoffBehind(trouble, record, scene.state);
    const answered = backoff
      ? backoff.retryRequestedAt >= record.claim.retryRequestedAt
      : !awaitsPlacement(record) && !trouble?.attempts;
    if (answered) return { result: "failed", message, failure };
    if (failure.kind === "throttled") return waiting(`Azure is throttling until ${failure.nextAttempt}.`);
  }
  return waiting(describeWait(waitingFor[0]));
}

/** No attempt on Azure, and so no new Event, follows from these. */
const FINAL = ["InvalidSpec", "InvalidSource", "PolicyViolation", "Unplaceable", "PortConflict", "Paused"];

export function outcomeByStatus(live: Service, failedAgain: boolean): RetryOutcome {
  const { status, reason = "", message = "" } = readyConditionOf(live) ?? {};
  if (status === "True") return { result: "ready", message };
  if ((failedAgain && reason !== "Provisioning") || FINAL.includes(reason)) return { result: "failed", message };
  return waiting("Waiting for an attempt. With --storage, this can tell whether the app runs.");
}
