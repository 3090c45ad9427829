// What the `service` step has to do once the claim is up to date.
import type { ClusterConfig } from "../config/config.ts";
import { ingressOf, type KubernetesEvent, type Service, type ServicePatch } from "../kubernetes/objects.ts";
import { appliedStatesOf, type Report, type ServiceRecord } from "../state/records.ts";
import { equal } from "../util/json.ts";
import { hasFinalizer, inputsOf, isWanted, lifeOf } from "./claim.ts";
import { desiredStatusOf, isReleasable, QUIET_MS, reportOf, statusWith } from "./status.ts";

export interface ServicePlan {
  /** Nothing is left in Azure, so the record goes. */
  forget: boolean;
  patch: ServicePatch | undefined;
  news: KubernetesEvent[];
  report: Report | undefined;
}

export function planService(
  record: ServiceRecord,
  service: Service | undefined,
  config: ClusterConfig,
  now: number,
): ServicePlan {
  const forget = record.claim.state === "gone" && appliedStatesOf(record).length === 0;
  const idle = { forget, patch: undefined, news: [], report: record.report };
  if (service === undefined) return idle;
  const wanted = isWanted(service, config);
  const mine = service.metadata.uid === record.claim.uid;

  if (!wanted && (!mine || isReleasable(record, config, now))) {
    if (!hasFinalizer(service, config)) return idle;
    const finalizers = service.metadata.finalizers?.filter((one) => one !== config.finalizer);
    const serving = record.claim.state === "active";
    // By now another controller may have put an address of its own there.
    const ingress = ingressOf(service).filter((address) => !record.report?.ingress.includes(address));
    const status = serving ? undefined : statusWith(service, ingress, null, now);
    const deleted: KubernetesEvent = {
      type: "Normal",
      reason: "DeletedLoadBalancer",
      message: "The Service's load balancer rules are removed.",
    };
    return { ...idle, patch: { finalizers, status }, news: mine && !serving ? [deleted] : [] };
  }

  const standing = desiredStatusOf(record, service, config, now);
  const leaving = !mine || record.claim.state !== "active";
  // A deletion that is going well needs no commentary, unless the condition would go on saying Ready for long.
  const silent =
    leaving &&
    standing.verdict?.reason === "Deleting" &&
    now - record.claim.changedAt < QUIET_MS &&
    record.report?.served !== undefined;
  const status = silent
    ? undefined
    : statusWith(service, leaving ? ingressOf(service) : standing.ingress, standing.verdict, now);
  const { report, news } = reportOf(
    leaving ? { ...standing, ingress: record.report?.ingress ?? standing.ingress } : standing,
    record.report,
  );
  return { forget: false, patch: status && { status }, news, report: silent ? record.report : report };
}

/** Whether running the `service` step on this Service, as listed, would do anything. */
export function needsServiceStep(
  record: ServiceRecord,
  service: Service | undefined,
  config: ClusterConfig,
  now: number,
): boolean {
  const { claim } = record;
  if (lifeOf(record, service, config, now) !== claim) return true;
  if (claim.state === "active" && isWanted(service, config)) {
    const stale = claim.inputs !== inputsOf(service, config) || (claim.lookupBackoff?.notBefore ?? Infinity) <= now;
    if (stale || !hasFinalizer(service, config)) return true;
  }
  const { forget, patch, news, report } = planService(record, service, config, now);
  return forget || patch !== undefined || news.length > 0 || !equal(report, record.report);
}
