// What a Service's status should say. The same record always gives the same text, so status is not rewritten.
import { type Failure, type Reason, REASONS } from "../azure/failure.ts";
import type { ClusterConfig } from "../config/config.ts";
import {
  type Condition,
  ingressOf,
  nameOf,
  READY_CONDITION,
  readyConditionOf,
  type Service,
  type ServiceStatus,
  transitionTime,
} from "../kubernetes/objects.ts";
import { trafficNote } from "../rollout/exposure.ts";
import { heldAddressesOf, isServing, targetOf } from "../rollout/target.ts";
import { appliedStatesOf, type ServiceRecord } from "../state/records.ts";
import { equal, fingerprint } from "../util/data.ts";
import { completeCommands } from "../util/suggestions.ts";
import { printable } from "../util/text.ts";
import type { RecordedFacts } from "./claim.ts";
import { mayFailOnOlderSpec, progressOf } from "./progress.ts";
import { specDigest } from "./spec-digest.ts";

/** How long a creation or deletion goes unreported. Most finish sooner, which saves a status write. */
export const QUIET_MS = 15_000;
export const PAUSED = "The spec, with any change of sources, waits until the berth.dev/paused annotation is removed.";

interface Readiness {
  reason: Reason;
  message: string;
}

const DELETING: Readiness = { reason: "Deleting", message: "Removing the Service's Azure resources." };
const PROVISIONING: Readiness = {
  reason: "Provisioning",
  message: "Azure is being brought in line with the spec. `berth explain` shows what it waits for.",
};

export interface DesiredStatus {
  ingress: string[];
  /** Unset if the Ready condition is to stay as it is. */
  readiness?: Readiness | undefined;
  /** The failure that `readiness` reports, if any. */
  failure?: Failure;
}

export function desiredStatusOf({ record, config, now }: RecordedFacts, service: Service): DesiredStatus {
  const { claim } = record;
  const { blocker, outage, waitingFor, balancer, addresses } = progressOf(record, config);
  const isOwner = claim.uid === service.metadata.uid;
  if (!isOwner || claim.state !== "active") {
    const ingress = isOwner ? stillHeld(record, service) : ingressOf(service);
    if (blocker) return failedStatus(ingress, blocker.failure);
    return { ingress, readiness: isOwner ? DELETING : undefined };
  }

  const ingress = addresses ?? stillHeld(record, service);
  if (outage && ingress.length > 0)
    return failedStatus(ingress, outage, blocker ? ` Besides: ${blocker.failure.message}` : "");
  const settled = waitingFor.length === 0;
  // A paused Service never moves, so an adopted one whose spec calls for a move has no admitted spec yet.
  const pausesMove = claim.paused !== undefined && balancer === undefined && settled && blocker === undefined;
  if (claim.paused === "editWaiting" || pausesMove) {
    const closed =
      claim.unreadableSources && ` ${claim.unreadableSources.message}${trafficNote(record, config, ingress)}`;
    return { ingress, readiness: { reason: "Paused", message: PAUSED + (closed ?? "") } };
  }
  const failure = blocker?.failure ?? (settled ? claim.unreadableSources : undefined);
  if (failure) return failedStatus(ingress, failure, trafficNote(record, config, ingress));
  if (!settled || addresses === undefined)
    return { ingress, readiness: reportsProvisioning(record, service, now) ? PROVISIONING : undefined };
  const notes = appliedStatesOf(record).flatMap(({ note }) => note ?? []);
  const message = [`Serving on load balancer ${balancer} at ${addresses.join(", ")}.`, ...notes].join(" ");
  return { ingress, readiness: { reason: "Ready", message } };
}

/** The load balancer that a Ready condition names, whichever deployment or release of Berth wrote it. */
export function balancerInStatus(service: Service): string | undefined {
  return /^Serving on load balancer (\S+) at /.exec(readyConditionOf(service)?.message ?? "")?.[1];
}

function failedStatus(ingress: string[], failure: Failure, note = ""): DesiredStatus {
  return { ingress, failure, readiness: { reason: failure.reason, message: failure.message + note } };
}

function reportsProvisioning(record: ServiceRecord, service: Service, now: number): boolean {
  const { claim, report } = record;
  const live = readyConditionOf(service);
  const serving = isServing(record.balancers[targetOf(record)?.balancer ?? ""]);
  // Work that no edit caused, such as a repair of drift, leaves a serving Service Ready.
  const staysReady = report?.served === claim.inputs && live?.status === "True" && serving;
  const justCreated = report?.served === undefined && live?.status !== "False" && now - claim.changedAt < QUIET_MS;
  return !staysReady && !justCreated;
}

/** The published addresses that Azure still holds for the Service. Status must show no others. */
export function stillHeld(record: ServiceRecord, service: Service): string[] {
  const { claim, report, assignment } = record;
  const held = [...heldAddressesOf(record), ...(claim.reclaim ?? [])];
  const shown = report?.ingress ?? ingressOf(service);
  const additional = assignment?.intent?.additional ?? shown;
  const kept = shown.filter((address) => held.includes(address) || additional.includes(address));
  return kept.some((address) => held.includes(address)) ? kept : [];
}

/** What to do with the Ready condition: set it to this, leave it, or take it off. */
type ConditionChange = StatedReadiness | "keep" | "remove";

type StatedReadiness = Readiness & Pick<Condition, "observedGeneration">;

/** The readiness as this Service's condition states it: about the present spec, and with commands that can be pasted. */
export function statedOn(service: Service, { reason, message }: Readiness, config: ClusterConfig): StatedReadiness {
  return {
    reason,
    message: completeCommands(message, { cluster: config.name, service: nameOf(service) }),
    observedGeneration: specDigest(service, config),
  };
}

/** A failure that the latest edit may have mended stays that of the earlier spec, so that no pipeline fails on it. */
export function statedByRecord(service: Service, readiness: Readiness, facts: RecordedFacts): StatedReadiness {
  const { record, config, now } = facts;
  const stated = statedOn(service, readiness, config);
  const earlier = readyConditionOf(service)?.observedGeneration;
  const staysEarlier =
    earlier !== undefined && readiness.reason !== "Paused" && mayFailOnOlderSpec(record, config, now);
  return staysEarlier ? { ...stated, observedGeneration: earlier } : stated;
}

function conditionAfter(live: Condition | undefined, change: ConditionChange, now: number): Condition | undefined {
  if (change === "keep") return live;
  if (change === "remove") return undefined;
  const status = change.reason === "Ready" ? "True" : "False";
  const { reason, message, observedGeneration } = change;
  return {
    type: READY_CONDITION,
    status,
    reason,
    message: printable(message),
    lastTransitionTime: transitionTime(live, status, now),
    observedGeneration,
  };
}

/** The status to write, or undefined if the live one already says this. */
export function statusWith(
  service: Service,
  ingress: readonly string[],
  change: ConditionChange,
  now: number,
): ServiceStatus | undefined {
  const live = readyConditionOf(service);
  const condition = conditionAfter(live, change, now);
  const shown = service.status?.loadBalancer?.ingress ?? [];
  const sameIngress = equal(shown.map(({ ip }) => ip ?? "").sort(), ingress.toSorted());
  if (sameIngress && equal(condition, live)) return undefined;
  const others = service.status?.conditions?.filter((one) => one !== live) ?? [];
  return {
    loadBalancer: { ingress: sameIngress ? shown : ingress.map((ip) => ({ ip })) },
    conditions: condition ? [...others, condition] : others,
  };
}

/** A Service can get a failure condition before it has a finalizer or record, and keep it after a change of type. */
export function hasStrayCondition(service: Service): boolean {
  return service.spec.type !== "LoadBalancer" && REASONS.some((reason) => reason === readyConditionOf(service)?.reason);
}

/** A fingerprint that changes whenever a writer's result gives the `service` step something to report. */
export function progressFingerprint(record: ServiceRecord, config: ClusterConfig): string {
  const { waitingFor, trouble, outage, addresses } = progressOf(record, config);
  const held = heldAddressesOf(record);
  const stale = record.report?.ingress.filter((address) => !held.includes(address));
  const done = waitingFor.length === 0 || trouble !== undefined;
  // After success or failure any change of the record counts, since `service` may have reported otherwise meanwhile.
  return done ? fingerprint(record.etag) : fingerprint([addresses, outage, record.claim.state === "active" && stale]);
}
