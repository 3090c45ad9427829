// What is remembered and said when the API server refuses a write, and when it may be tried again.
import { type Failure, refusal } from "../azure/failure.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { Service } from "../kubernetes/objects.ts";
import { mayAttempt } from "../runner/backoff.ts";
import type { Attempt, Backoff } from "../state/backoff.ts";
import { type Claim, SERVICE_WRITES, type ServiceWrite } from "../state/records.ts";
import { fingerprint, withKey } from "../util/data.ts";
import { clip, printable } from "../util/text.ts";
import { inputsOf, type ServiceFacts } from "./claim.ts";

const MAX_ANSWER = 500;

export function refusalsOf({ refusedWrites }: Claim): Backoff[] {
  return SERVICE_WRITES.flatMap((write) => refusedWrites?.[write] ?? []);
}

export function withRefusal(claim: Claim, write: ServiceWrite, backoff: Backoff | undefined): Claim {
  if (claim.refusedWrites?.[write] === backoff) return claim;
  const refusedWrites = withKey<Backoff | undefined>(claim.refusedWrites ?? {}, write, backoff);
  return { ...claim, refusedWrites: Object.keys(refusedWrites).length > 0 ? refusedWrites : undefined };
}

/** Any label counts as an edit here, since admission policies select by labels. */
export function writeAttemptOf({ retryRequestedAt }: Claim, service: Service, config: ClusterConfig): Attempt {
  const { labels, deletionTimestamp } = service.metadata;
  const inputs = fingerprint([inputsOf(service, config), labels, deletionTimestamp, service.spec.type]);
  return { inputs, retryRequestedAt };
}

export function mayWrite(write: ServiceWrite, claim: Claim, { service, config, now }: ServiceFacts): boolean {
  const backoff = claim.refusedWrites?.[write];
  return !backoff || !service || mayAttempt(backoff, writeAttemptOf(claim, service, config), now);
}

export function kubernetesRefusal(write: ServiceWrite, hasIt: boolean, status: number, answer: string): Failure {
  const what = {
    finalizer: hasIt ? "remove Berth's finalizer" : "add Berth's finalizer",
    status: "write the Service's status",
    event: "record an Event",
  }[write];
  const words = printable(clip(answer, MAX_ANSWER)).replace(/\.$/, "");
  return refusal("KubernetesRefused", `Kubernetes refused to ${what} (${status}): ${words}. ${fixFor(status)}`);
}

function fixFor(status: number): string {
  const isOutage = status === 429 || status >= 500;
  return isOutage
    ? "Check the API server and its admission webhooks."
    : "Allow it in the admission policy, or in Berth's role.";
}
