// What a Service's status and Events should say. The same state always gives the same text.
import { type Failure, type Reason, REASONS } from "../azure/failure.ts";
import type { ClusterConfig } from "../config/config.ts";
import {
  type Condition,
  ingressOf,
  type KubernetesEvent,
  READY_CONDITION,
  readyConditionOf,
  type Service,
  type ServiceStatus,
  transitionTime,
} from "../kubernetes/objects.ts";
import { describeSecurityRule } from "../resources/security-group/rules.ts";
import { admitsNobody, securityRulesFor } from "../rollout/security-rules.ts";
import { isServing, targetOf } from "../rollout/target.ts";
import { releasedIntent } from "../state/codec/specs.ts";
import { appliedSecurityRules, appliedStatesOf, type Report, type ServiceRecord } from "../state/records.ts";
import { equal, fingerprint } from "../util/json.ts";
import { clip } from "../util/text.ts";
import { isBeingRecreated, isVacated } from "./claim.ts";
import { type Progress, progressOf } from "./progress.ts";

/** A new Service says nothing for this long, since most are ready sooner and one status write is cheaper than two. */
export const QUIET_MS = 15_000;
export const PAUSED = "The spec waits until the berth.dev/paused annotation is removed.";

export interface Readiness {
  reason: Reason;
  message: string;
}

/** `occasion` tells a new occurrence, which is counted, from the same one seen again. */
export type Announcement = KubernetesEvent & { occasion: unknown };

export interface DesiredStatus {
  ingress: string[];
  /** Undefined leaves the condition as it is. */
  verdict: Readiness | undefined;
  announcements: Announcement[];
  served: string | undefined;
}

export function failureEvent({ message }: Failure, occasion: unknown): Announcement {
  return { type: "Warning", reason: "SyncLoadBalancerFailed", message, occasion };
}

export function desiredStatusOf(
  record: ServiceRecord,
  service: Service,
  config: ClusterConfig,
  now: number,
): DesiredStatus {
  const { claim, report } = record;
  const progress = progressOf(record, config);
  const { trouble, waitingFor } = progress;
  const mine = claim.uid === service.metadata.uid;
  const active = mine && claim.state === "active";
  const ingress = (active ? progress.addresses : undefined) ?? (mine ? stillHeld(record, service) : ingressOf(service));
  const announcements = active ? [...warningsOf(record, config), ...repairsOf(record)] : [];
  const standing = { ingress, announcements, served: report?.served };

  const failure = trouble?.failure ?? (active && waitingFor.length === 0 ? claim.unreadableSources : undefined);
  if (failure !== undefined && !(active && claim.paused === "editWaiting")) {
    const serving = active && ingress.length > 0 && Object.values(record.balancers).some(isServing);
    const state = admitsNobody(appliedSecurityRules(record)?.spec ?? []) ? "Closed to all sources" : "Still serving";
    const verdict = {
      reason: failure.reason,
      message: failure.message + (serving ? ` ${state} at ${ingress.join(", ")}.` : ""),
    };
    return {
      ...standing,
      verdict,
      announcements: [...announcements, failureEvent(failure, [claim.uid, trouble?.attempts])],
    };
  }
  if (!active)
    return {
      ...standing,
      verdict: mine ? { reason: "Deleting", message: "Removing the Service's Azure resources." } : undefined,
    };
  if (claim.paused === "editWaiting") {
    return {
      ...standing,
      verdict: { reason: "Paused", message: PAUSED },
    };
  }
  if (waitingFor.length > 0 || progress.addresses === undefined)
    return { ...standing, verdict: pending(record, service, now) };

  const message = servingOn(progress);
  const ensured: Announcement = {
    type: "Normal",
    reason: "EnsuredLoadBalancer",
    message,
    occasion: [claim.uid, releasedIntent(claim.intent)],
  };
  return {
    ingress,
    verdict: { reason: "Ready", message },
    announcements: [...announcements, ensured],
    served: claim.inputs,
  };
}

function servingOn({ balancer, addresses = [] }: Progress): string {
  return `Serving on load balancer ${balancer} at ${addresses.join(", ")}.`;
}

function pending(record: ServiceRecord, service: Service, now: number): Readiness | undefined {
  const { claim, report } = record;
  const live = readyConditionOf(service);
  const target = targetOf(record);
  const mending =
    report?.served === claim.inputs && live?.status === "True" && isServing(record.balancers[target?.balancer ?? ""]);
  const young = report?.served === undefined && live?.status !== "False" && now - claim.changedAt < QUIET_MS;
  return mending || young
    ? undefined
    : {
        reason: "Provisioning",
        message: "Azure is being brought in line with the spec. `berth explain` shows what it waits for.",
      };
}

/** Status never shows an address that Azure no longer holds for the Service. */
function stillHeld(record: ServiceRecord, service: Service): string[] {
  const { claim, report, assignment } = record;
  const held = [
    ...appliedStatesOf(record)
      .flatMap(({ addresses }) => addresses ?? [])
      .map(({ address }) => address),
    ...(claim.reclaim ?? []),
  ];
  const shown = report?.ingress ?? ingressOf(service);
  const additional = assignment?.intent?.additional ?? shown;
  const kept = shown.filter((address) => held.includes(address) || additional.includes(address));
  return kept.some((address) => held.includes(address)) ? kept : [];
}

function warningsOf(record: ServiceRecord, config: ClusterConfig): Announcement[] {
  const { uid, warnings = [] } = record.claim;
  const warn = (reason: string, message: string): Announcement => ({ type: "Warning", reason, message, occasion: uid });
  const needed =
    config.securityRules === "unmanaged"
      ? securityRulesFor(record, targetOf(record)).filter(({ ifDenied }) => !ifDenied)
      : [];
  return [
    ...[...warnings, ...Object.values(record.publicIps).flatMap(({ warning }) => warning ?? [])].map((message) =>
      warn("AnnotationIgnored", message),
    ),
    ...Object.values(record.balancers).flatMap(({ warning }) =>
      warning === undefined ? [] : [warn("NoBackends", warning)],
    ),
    ...(needed.length > 0
      ? [
          warn(
            "SecurityRulesRequired",
            clip(`The security group must ${needed.map(describeSecurityRule).join("; ")}.`, 1000),
          ),
        ]
      : []),
  ];
}

function repairsOf(record: ServiceRecord): Announcement[] {
  const places = [
    ...Object.values(record.publicIps).map((entry) => [`public IP ${entry.spec?.ref}`, entry] as const),
    ...Object.entries(record.balancers).map(([name, entry]) => [`load balancer ${name}`, entry] as const),
    ["the security group", appliedSecurityRules(record)] as const,
  ];
  return places.flatMap(([where, entry]): Announcement[] =>
    entry?.repair && !entry.writing
      ? [
          {
            type: "Warning",
            reason: "RepairedLoadBalancer",
            message: `Put back ${entry.repair.what} of ${where}, which had changed outside Berth.`,
            occasion: entry.repair.at,
          },
        ]
      : [],
  );
}

/** The report to store once `standing` is in status, and those of its Events that are new. */
export function reportOf(
  standing: DesiredStatus,
  before: Report | undefined,
): { report: Report | undefined; news: KubernetesEvent[] } {
  const ids = standing.announcements.map(fingerprint);
  const news = standing.announcements.filter((_, i) => !before?.events.includes(ids[i]!));
  // While it is pending, what was said stays said. After a failure, success is news again.
  const pending = standing.verdict === undefined || standing.verdict.reason === "Provisioning";
  const notices = [...new Set([...(pending ? (before?.events ?? []) : []), ...ids])].slice(-50);
  const blank =
    before === undefined && standing.verdict === undefined && notices.length + standing.ingress.length === 0;
  return { report: blank ? undefined : { ingress: standing.ingress, events: notices, served: standing.served }, news };
}

/** The status to write, or undefined if the live one already says this. A null verdict removes the condition. */
export function statusWith(
  service: Service,
  ingress: readonly string[],
  verdict: Readiness | null | undefined,
  now: number,
): ServiceStatus | undefined {
  const live = readyConditionOf(service);
  const status = verdict?.reason === "Ready" ? "True" : "False";
  const lastTransitionTime = transitionTime(live, status, now);
  const condition: Condition | undefined =
    verdict === undefined
      ? live
      : verdict === null
        ? undefined
        : { type: READY_CONDITION, status, ...verdict, lastTransitionTime };
  const shown = service.status?.loadBalancer?.ingress ?? [];
  const sameIngress = equal(shown.map(({ ip }) => ip ?? "").sort(), ingress.toSorted());
  if (sameIngress && equal(condition, live)) return undefined;
  const others = service.status?.conditions?.filter((one) => one !== live) ?? [];
  return {
    loadBalancer: { ingress: sameIngress ? shown : ingress.map((ip) => ({ ip })) },
    conditions: condition ? [...others, condition] : others,
  };
}

/** A failure before the first record is reported with no finalizer, so a change of type can leave the condition behind. */
export function hasStrayCondition(service: Service): boolean {
  return service.spec.type !== "LoadBalancer" && REASONS.some((reason) => reason === readyConditionOf(service)?.reason);
}

/** Whether nothing in Azure depends any longer on the Service object that the claim was made for. */
export function isReleasable(record: ServiceRecord, config: ClusterConfig, now: number): boolean {
  if (record.claim.state === "gone") return isVacated(record);
  return (
    isBeingRecreated(record, now) ||
    (record.claim.state === "held" && progressOf(record, config).waitingFor.length === 0)
  );
}

/** Changes whenever a writer has given the `service` step something to do. */
export function newsOf(record: ServiceRecord, config: ClusterConfig): string {
  const { waitingFor, trouble, addresses } = progressOf(record, config);
  const entries = appliedStatesOf(record);
  const stale = record.report?.ingress.filter(
    (address) => !entries.some((entry) => entry.addresses?.some((held) => held.address === address)),
  );
  const done = waitingFor.length === 0 || trouble !== undefined;
  // An outcome is always news, since `service` may have reported something else in between.
  return done ? fingerprint(record.etag) : fingerprint([addresses, record.claim.state === "active" && stale]);
}
