// From a rendered Service to what is applied, and how that compares with the live one.
import type { Service } from "../kubernetes/objects.ts";
import {
  type Manifest,
  type ServiceSet,
  type ServiceSpec,
  SET_API_VERSION,
  type Template,
  type TemplatePort,
} from "../kubernetes/service-set.ts";
import { equal, fingerprint, isRecord, own } from "../util/json.ts";

/**
 * A fingerprint of what was last applied, which shows that the set has dropped a field. It is followed by the
 * immutable fields that the set stated, which tells dropping one from leaving alone one that a webhook put there.
 */
export const APPLIED = "serviceset.berth.dev/applied";

type Stated = "loadBalancerClass" | "headless";

export function ownerOf({ metadata }: Service): string | undefined {
  return metadata.ownerReferences?.find(({ controller, kind }) => controller && kind === "ServiceSet")?.uid;
}

function stated(live: Service, what: Stated): boolean {
  return live.metadata.annotations?.[APPLIED]?.split(",").includes(what) === true;
}

/** An annotation that differs from the live one, and that the next apply puts right. */
export function fenced(live: Service): Record<string, string> {
  return { [APPLIED]: `${live.metadata.annotations?.[APPLIED] ?? ""},fenced` };
}

function clusterIpsOf({ clusterIP, clusterIPs }: ServiceSpec): string[] {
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
  // A type that is stated nowhere stays, and its class with it.
  const kept: ServiceSpec = { type: live?.spec.type ?? lastType ?? "ClusterIP" };
  if (live && stated(live, "loadBalancerClass")) kept.loadBalancerClass = live.spec.loadBalancerClass;
  const spec = fitToType({ ...(rendered.spec?.type === undefined && kept), ...rendered.spec });
  const marks: Stated[] = [];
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

function samePort(a: TemplatePort, b: TemplatePort): boolean {
  return a.port === b.port && (a.protocol ?? "TCP") === (b.protocol ?? "TCP");
}

function contains(live: unknown, wanted: unknown): boolean {
  // The API server leaves out a flag that is false.
  if (!isRecord(wanted)) return wanted === undefined || equal(live ?? false, wanted);
  return Object.entries(wanted).every(([key, value]) => contains(isRecord(live) ? own(live, key) : undefined, value));
}

/** The stated fields that the live Service does not have as stated. Whatever else it has is no difference. */
export function differences(live: Service, { metadata, spec }: Manifest): string[] {
  const has: ServiceSpec = live.spec;
  const matches = ([field, value]: [string, unknown]): boolean => {
    if (field === "selector") return equal(has.selector, value);
    if (field !== "ports") return contains(has[field as keyof ServiceSpec], value);
    return (value as TemplatePort[]).every((port) =>
      has.ports?.some((one) => samePort(one, port) && contains(one, port)),
    );
  };
  return [
    ...(["labels", "annotations"] as const)
      .filter((field) => !contains(live.metadata[field], metadata[field]))
      .map((field) => `metadata.${field}`),
    ...Object.entries(spec)
      .filter((field) => !matches(field) && !isCompletedByServer(field, has))
      .map(([field]) => `spec.${field}`),
  ];
}

/** A dual-stack Service that states only its first family or address gets the second from the API server. */
function isCompletedByServer([field, value]: [string, unknown], has: ServiceSpec): boolean {
  return (field === "ipFamilies" || field === "clusterIPs") && equal(has[field]?.slice(0, 1), value);
}

/** Whether the set has changed since it was applied, as opposed to the Service. */
export function isOutdated(live: Service, { metadata }: Manifest): boolean {
  return live.metadata.annotations?.[APPLIED] !== metadata.annotations?.[APPLIED];
}

/** The changes that Kubernetes is known to refuse in place. Nothing else ever leads to a recreation. */
export function immutableChanges(live: Service, { spec }: Manifest): string[] {
  const has: ServiceSpec = live.spec;
  if (has.type === "ExternalName" || spec.type === "ExternalName") return [];
  const differs = <T>(wanted: T | undefined, held: T | undefined): boolean =>
    wanted !== undefined && held !== undefined && wanted !== held;
  const statesClass = spec.loadBalancerClass !== undefined || stated(live, "loadBalancerClass");
  const bothBalanced = has.type === "LoadBalancer" && spec.type === "LoadBalancer";
  const getsAddress = isHeadless(has) && !isHeadless(spec) && (hasNodePorts(spec) || stated(live, "headless"));
  const changes = {
    loadBalancerClass: bothBalanced && statesClass && spec.loadBalancerClass !== has.loadBalancerClass,
    clusterIP: getsAddress || clusterIpsOf(spec).some((address, i) => differs(address, clusterIpsOf(has)[i])),
    // With neither an address nor a selector, a Service may change its families freely.
    ipFamilies: !(isHeadless(spec) && !spec.selector) && differs(spec.ipFamilies?.[0], has.ipFamilies?.[0]),
    healthCheckNodePort:
      hasHealthCheck({ ...has, ...spec }) && differs(spec.healthCheckNodePort, has.healthCheckNodePort),
  };
  return Object.entries(changes).flatMap(([field, changed]) => (changed ? [`spec.${field}`] : []));
}

/**
 * Ports merge by number, so an apply would add a declared port beside one that was renumbered by hand, and be
 * refused for the repeated name. If that is so, this is the list to set first.
 */
export function portsPutBack(
  live: Service,
  manifest: Manifest,
  isForeign: (port: TemplatePort) => boolean,
): TemplatePort[] | undefined {
  const wanted = manifest.spec.ports ?? [];
  const extra = (live.spec.ports ?? []).filter((port) => !wanted.some((one) => samePort(one, port)));
  const clashes = (port: TemplatePort): boolean => wanted.some(({ name }) => !name || !port.name || name === port.name);
  const foreign = extra.filter(isForeign);
  if (!foreign.some(clashes)) return undefined;
  const declared = wanted.map((port) => ({ ...live.spec.ports?.find((one) => samePort(one, port)), ...port }));
  return [...declared, ...foreign.filter((port) => !clashes(port))];
}

/** The replacement without the ports and addresses that only the live Service's deletion will free. */
export function withoutHeld(live: Service, { metadata, spec }: Manifest): Manifest {
  const has: ServiceSpec = live.spec;
  const held = [has.healthCheckNodePort, ...(has.ports ?? []).map(({ nodePort }) => nodePort)];
  const free = (port: number | undefined): number | undefined => (held.includes(port) ? undefined : port);
  const keepsAddress = !isHeadless(spec) && clusterIpsOf(spec).some((one) => clusterIpsOf(has).includes(one));
  return {
    metadata,
    spec: {
      ...spec,
      ...(keepsAddress && { clusterIP: undefined, clusterIPs: undefined }),
      healthCheckNodePort: free(spec.healthCheckNodePort),
      ports: spec.ports?.map((port) => ({ ...port, nodePort: free(port.nodePort) })),
    },
  };
}
