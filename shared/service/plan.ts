// What the `service` step has to do once the claim is up to date.
import { ingressOf, type KubernetesEvent, type Service, type ServicePatch } from "../kubernetes/objects.ts";
import { appliedStatesOf, type Report } from "../state/records.ts";
import { equal, fingerprint } from "../util/data.ts";
import {
  advanceClaim,
  hasFinalizer,
  inputsOf,
  isBeingRecreated,
  isVacated,
  needsLoadBalancer,
  type RecordedFacts,
} from "./claim.ts";
import { eventFingerprints, outcomeEvents, repairEvents, warningEvents } from "./events.ts";
import { progressOf } from "./progress.ts";
import { desiredStatusOf, QUIET_MS, statusWith } from "./status.ts";

interface ServicePlan {
  /** Nothing is left in Azure, so the record is to be deleted. */
  forget: boolean;
  patch: ServicePatch | undefined;
  events: KubernetesEvent[];
  report: Report | undefined;
}

const DELETED: KubernetesEvent = {
  type: "Normal",
  reason: "DeletedLoadBalancer",
  message: "The Service's load balancer rules are removed.",
};

export function planService(facts: RecordedFacts): ServicePlan {
  const { record, service, config, now } = facts;
  const forget = record.claim.state === "gone" && appliedStatesOf(record).length === 0;
  const idle = { forget, patch: undefined, events: [], report: record.report };
  if (service === undefined) return idle;
  const isOwner = service.metadata.uid === record.claim.uid;
  const releasing = !needsLoadBalancer(service, config) && (!isOwner || isReleasable(facts));
  if (!releasing) return planStatus(facts, service);
  if (!hasFinalizer(service, config)) return idle;

  const finalizers = service.metadata.finalizers?.filter((one) => one !== config.finalizer);
  const serving = record.claim.state === "active";
  // Remove only the addresses that Berth published: another controller may have added its own by now.
  const ingress = ingressOf(service).filter((address) => !record.report?.ingress.includes(address));
  const status = serving ? undefined : statusWith(service, ingress, "remove", now);
  return { ...idle, patch: { finalizers, status }, events: isOwner && !serving ? [DELETED] : [] };
}

/** Whether the finalizer may be removed from the Service that the claim was made for. */
function isReleasable({ record, config, now }: RecordedFacts): boolean {
  if (record.claim.state === "gone") return isVacated(record);
  if (isBeingRecreated(record, now)) return true;
  return record.claim.state === "held" && progressOf(record, config).waitingFor.length === 0;
}

function planStatus(facts: RecordedFacts, service: Service): ServicePlan {
  const { record, config, now } = facts;
  const { claim, report: before } = record;
  const active = service.metadata.uid === claim.uid && claim.state === "active";
  const desired = desiredStatusOf(facts, service);
  const { readiness } = desired;
  const desiredEvents = [
    ...(active ? [...warningEvents(record, config), ...repairEvents(record)] : []),
    ...outcomeEvents(record, config, desired),
  ];
  const events = desiredEvents.filter((event) => !before?.events.includes(fingerprint(event)));
  // Most deletions end within QUIET_MS, so the condition of a Service that was Ready is left alone until then.
  const quiet = readiness?.reason === "Deleting" && before?.served !== undefined && now - claim.changedAt < QUIET_MS;
  if (quiet && !active) return { forget: false, patch: undefined, events, report: before };

  const status = statusWith(service, active ? desired.ingress : ingressOf(service), readiness ?? "keep", now);
  const report = {
    ingress: active ? desired.ingress : (before?.ingress ?? desired.ingress),
    events: eventFingerprints(desiredEvents, desired, before),
    served: readiness?.reason === "Ready" ? claim.inputs : before?.served,
  };
  const empty = before === undefined && readiness === undefined && report.events.length + report.ingress.length === 0;
  return { forget: false, patch: status && { status }, events, report: empty ? undefined : report };
}

/** Whether running the `service` step on this Service, as listed, would do anything. */
export function needsServiceStep(facts: RecordedFacts): boolean {
  const { record, service, config, now } = facts;
  const { claim } = record;
  if (advanceClaim(facts) !== claim) return true;
  if (claim.state === "active" && needsLoadBalancer(service, config)) {
    const stale = claim.inputs !== inputsOf(service, config) || (claim.lookupBackoff?.notBefore ?? Infinity) <= now;
    if (stale || !hasFinalizer(service, config)) return true;
  }
  const { forget, patch, events, report } = planService(facts);
  return forget || patch !== undefined || events.length > 0 || !equal(report, record.report);
}
