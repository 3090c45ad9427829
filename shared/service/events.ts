// The Events that a Service should have, and how those that were recorded are remembered.
import type { Failure } from "../azure/failure.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { KubernetesEvent } from "../kubernetes/objects.ts";
import { KINDS } from "../resources/index.ts";
import { describeSecurityRule, securityRulesFor } from "../rollout/security-rules.ts";
import { targetOf } from "../rollout/target.ts";
import { releasedIntent } from "../state/codec/specs.ts";
import type { AppliedState, Report, ServiceRecord } from "../state/records.ts";
import { fingerprint } from "../util/data.ts";
import { clip } from "../util/text.ts";
import { progressOf } from "./progress.ts";
import type { DesiredStatus } from "./status.ts";

/** An Event is recorded once for each `occasion`. The fields' names are part of the fingerprints in `Report.events`. */
type DesiredEvent = KubernetesEvent & { occasion: unknown };

export function failureEvent({ reason, message }: Failure, occasion: unknown): DesiredEvent {
  return warningEvent(reason === "NoBackends" ? reason : "SyncLoadBalancerFailed", message, occasion);
}

export function warningEvent(reason: string, message: string, occasion?: unknown): DesiredEvent {
  return { type: "Warning", reason, message, occasion };
}

/** The Event, if any, that goes with the Ready condition. */
export function outcomeEvents(record: ServiceRecord, config: ClusterConfig, status: DesiredStatus): DesiredEvent[] {
  const { uid, intent, refusedWrites } = record.claim;
  const unwritten = refusedWrites?.status;
  const failures = [
    ...(status.failure ? [failureEvent(status.failure, [uid, progressOf(record, config).blocker?.attempts])] : []),
    ...(unwritten ? [failureEvent(unwritten.failure, [uid, "status", unwritten.attempts])] : []),
  ];
  if (failures.length > 0) return failures;
  if (status.readiness?.reason !== "Ready") return [];
  const { message } = status.readiness;
  return [{ type: "Normal", reason: "EnsuredLoadBalancer", message, occasion: [uid, releasedIntent(intent)] }];
}

export function warningEvents(record: ServiceRecord, config: ClusterConfig): DesiredEvent[] {
  const { uid, warnings = [] } = record.claim;
  const warningsIn = (states: Record<string, AppliedState>): string[] =>
    Object.values(states).flatMap(({ warning }) => warning ?? []);
  const events = [...warnings, ...warningsIn(record.publicIps)].map((message) =>
    warningEvent("AnnotationIgnored", message, uid),
  );
  if (config.securityRules !== "unmanaged") return events;
  const needed = securityRulesFor(record, targetOf(record)).filter(({ ifDenied }) => !ifDenied);
  if (needed.length === 0) return events;
  const message = clip(`The security group must ${needed.map(describeSecurityRule).join("; ")}.`, 1000);
  return [...events, warningEvent("SecurityRulesRequired", message, uid)];
}

export function repairEvents(record: ServiceRecord): DesiredEvent[] {
  return KINDS.flatMap(({ writer, describe }) =>
    Object.entries<AppliedState>(writer ? record[writer.collection] : {}).flatMap(([key, applied]) => {
      if (!applied.repair || applied.writing) return [];
      const message = `Put back ${applied.repair.what} of ${describe.name?.(record, key)}, which had changed outside Berth.`;
      return [warningEvent("RepairedLoadBalancer", message, applied.repair.at)];
    }),
  );
}

/** The fingerprints to store once `events` are recorded. */
export function eventFingerprints(events: DesiredEvent[], { readiness }: DesiredStatus, report?: Report): string[] {
  // An outcome drops the earlier fingerprints, so that a success that follows a failure is recorded again.
  const inProgress = readiness === undefined || readiness.reason === "Provisioning";
  const earlier = inProgress ? (report?.events ?? []) : [];
  return [...new Set([...earlier, ...events.map(fingerprint)])].slice(-50);
}
