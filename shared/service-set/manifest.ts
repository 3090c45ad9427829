// From a rendered Service to what is applied, and how that compares with the live one.
import { APPLIED, samePort } from "../kubernetes/apply.ts";
import type { Service } from "../kubernetes/objects.ts";
import {
  type Manifest,
  type ServiceSet,
  type ServiceSpec,
  SET_API_VERSION,
  type Template,
  type TemplatePort,
} from "../kubernetes/service-set.ts";
import { equal, fingerprint, isRecord, own } from "../util/data.ts";

type ImmutableMark = "loadBalancerClass" | "headless";

export function ownerOf({ metadata }: Service): string | undefined {
  return metadata.ownerReferences?.find(({ controller, kind }) => controller && kind === "ServiceSet")?.uid;
}

function wasStated(live: Service, what: ImmutableMark): boolean {
  return live.metadata.annotations?.[APPLIED]?.split(",").includes(what) === true;
}

export function clusterIpsOf({ clusterIP, clusterIPs }: ServiceSpec): string[] {
  return clusterIPs ?? (clusterIP === undefined ? [] : [clusterIP]);
}

export function isHeadless(spec: ServiceSpec): boolean {
  return clusterIpsOf(spec)[0] === "None";
}

export function hasNodePorts({ type }: ServiceSpec): boolean {
  return type === "LoadBalancer" || type === "NodePort";
}

export function hasHealthCheck({ type, externalTrafficPolicy }: ServiceSpec): boolean {
  return type === "LoadBalancer" && externalTrafficPolicy === "Local";
}

/** Leaves out what the type cannot have, as Kubernetes does when a type changes. */
function fitToType(spec: ServiceSpec): ServiceSpec {
  const unfit = [
    ...(spec.type === "LoadBalancer"
      ? []
      : ["loadBalancerClass", "loadBalancerSourceRanges", "allocateLoadBalancerNodePorts", "healthCheckNodePort"]),
    ...(hasNodePorts(spec) || spec.externalIPs ? [] : ["externalTrafficPolicy"]),
    ...(spec.type === "ExternalName"
      ? ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"]
      : ["externalName"]),
    ...(spec.sessionAffinity === "ClientIP" ? [] : ["sessionAffinityConfig"]),
  ];
  const fit: ServiceSpec = Object.fromEntries(Object.entries(spec).filter(([field]) => !unfit.includes(field)));
  if (fit.ports && !hasNodePorts(spec)) fit.ports = fit.ports.map(({ nodePort: _nodePort, ...port }) => port);
  return fit;
}

/** `lastType` is the type of a Service that no longer exists. */
export function manifestOf(
  set: ServiceSet,
  name: string,
  rendered: Template,
  live: Service | undefined,
  lastType?: string,
): Manifest {
  // If the set states no type, keep the current one, and the loadBalancerClass that the set gave it.
  const kept: ServiceSpec = { type: live?.spec.type ?? lastType ?? "ClusterIP" };
  if (live && wasStated(live, "loadBalancerClass")) kept.loadBalancerClass = live.spec.loadBalancerClass;
  const spec = fitToType({ ...(rendered.spec?.type === undefined && kept), ...rendered.spec });
  const marks: ImmutableMark[] = [];
  if (spec.loadBalancerClass !== undefined) marks.push("loadBalancerClass");
  if (isHeadless(spec)) marks.push("headless");

  const { labels, annotations } = rendered.metadata ?? {};
  const { namespace, name: owner, uid } = set.metadata;
  return {
    metadata: {
      name,
      namespace,
      labels,
      annotations: { ...annotations, [APPLIED]: [fingerprint([labels, annotations, spec]), ...marks].join(",") },
      ownerReferences: [{ apiVersion: SET_API_VERSION, kind: "ServiceSet", name: owner, uid, controller: true }],
    },
    spec,
  };
}

function contains(live: unknown, desired: unknown): boolean {
  // The API server leaves out a flag that is false.
  if (!isRecord(desired)) return desired === undefined || equal(live ?? false, desired);
  return Object.entries(desired).every(([key, value]) => contains(isRecord(live) ? own(live, key) : undefined, value));
}

/** The manifest's fields that differ on the live Service. Fields that the manifest leaves out are ignored. */
export function differences(live: Service, { metadata, spec }: Manifest): string[] {
  const actual: ServiceSpec = live.spec;
  const matches = ([field, value]: [string, unknown]): boolean => {
    if (field === "selector") return equal(actual.selector, value);
    if (field !== "ports") return contains(actual[field as keyof ServiceSpec], value);
    return (value as TemplatePort[]).every((port) =>
      actual.ports?.some((one) => samePort(one, port) && contains(one, port)),
    );
  };
  return [
    ...(["labels", "annotations"] as const)
      .filter((field) => !contains(live.metadata[field], metadata[field]))
      .map((field) => `metadata.${field}`),
    ...Object.entries(spec)
      .filter((field) => !matches(field) && !isCompletedByServer(field, actual))
      .map(([field]) => `spec.${field}`),
  ];
}

/** A dual-stack Service that states only its first family or address gets the second from the API server. */
function isCompletedByServer([field, value]: [string, unknown], actual: ServiceSpec): boolean {
  return (field === "ipFamilies" || field === "clusterIPs") && equal(actual[field]?.slice(0, 1), value);
}

/** Whether the set has changed since it was applied, as opposed to the Service. */
export function isOutdated(live: Service, { metadata }: Manifest): boolean {
  return live.metadata.annotations?.[APPLIED] !== metadata.annotations?.[APPLIED];
}

/** The changes that Kubernetes is known to refuse in place. Nothing else ever leads to a recreation. */
export function immutableChanges(live: Service, { spec }: Manifest): string[] {
  const actual: ServiceSpec = live.spec;
  if (actual.type === "ExternalName" || spec.type === "ExternalName") return [];
  const differs = <T>(desired: T | undefined, current: T | undefined): boolean =>
    desired !== undefined && current !== undefined && desired !== current;
  const statesClass = spec.loadBalancerClass !== undefined || wasStated(live, "loadBalancerClass");
  const bothBalanced = actual.type === "LoadBalancer" && spec.type === "LoadBalancer";
  const getsAddress = isHeadless(actual) && !isHeadless(spec) && (hasNodePorts(spec) || wasStated(live, "headless"));
  const changes = {
    loadBalancerClass: bothBalanced && statesClass && spec.loadBalancerClass !== actual.loadBalancerClass,
    clusterIP: getsAddress || clusterIpsOf(spec).some((address, i) => differs(address, clusterIpsOf(actual)[i])),
    // With neither an address nor a selector, a Service may change its families freely.
    ipFamilies: !(isHeadless(spec) && !spec.selector) && differs(spec.ipFamilies?.[0], actual.ipFamilies?.[0]),
    healthCheckNodePort:
      hasHealthCheck({ ...actual, ...spec }) && differs(spec.healthCheckNodePort, actual.healthCheckNodePort),
  };
  return Object.entries(changes).flatMap(([field, changed]) => (changed ? [`spec.${field}`] : []));
}
