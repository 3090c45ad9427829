// Checks on a replacement, made before the Service that it replaces is deleted.
import type { ClusterConfig } from "../config/config.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Manifest, ServiceSpec } from "../kubernetes/service-set.ts";
import { type EligibilityFacts, objections } from "../placement/eligibility.ts";
import { clusterIpsOf, hasHealthCheck, isHeadless } from "./manifest.ts";

const FIRST_NODE_PORT = 30_000;
const LAST_NODE_PORT = 32_767;

function nodePortsOf({ ports = [], healthCheckNodePort }: ServiceSpec): number[] {
  return [healthCheckNodePort, ...ports.map(({ nodePort }) => nodePort)].filter((port) => port !== undefined);
}

/**
 * A dry run does not check a node port against the cluster's range, and no API tells the range. So a pinned port
 * must lie in the default range, or between ports that are in use.
 */
export function nodePortOutOfRange({ spec }: Manifest, services: readonly Service[]): number | undefined {
  const known = services.flatMap((service) => nodePortsOf(service.spec));
  const isBetween = (port: number): boolean => known.some((one) => one <= port) && known.some((one) => one >= port);
  return nodePortsOf(spec).find((port) => (port < FIRST_NODE_PORT || port > LAST_NODE_PORT) && !isBetween(port));
}

/** The Service as Berth would read it: with its finalizer, and stand-ins for the node ports that would be allocated. */
export function asCreated(live: Service, { metadata, spec }: Manifest, { finalizer }: ClusterConfig): Service {
  const allocates = spec.allocateLoadBalancerNodePorts !== false;
  const family = spec.clusterIP?.includes(":") ? "IPv6" : (live.spec.ipFamilies?.[0] ?? "IPv4");
  const first = spec.ipFamilies?.[0] ?? family;
  const second = first === "IPv4" ? "IPv6" : "IPv4";
  const dual = spec.ipFamilyPolicy === "RequireDualStack" || spec.ipFamilies?.length === 2;
  return {
    metadata: { ...metadata, uid: live.metadata.uid, resourceVersion: "", finalizers: [finalizer] },
    spec: {
      externalTrafficPolicy: "Cluster",
      sessionAffinity: "None",
      ...(hasHealthCheck(spec) && { healthCheckNodePort: FIRST_NODE_PORT - 1 }),
      ...spec,
      ipFamilies: dual ? [first, second] : [first],
      ports: spec.ports?.map((port, i) => ({ ...(allocates && { nodePort: FIRST_NODE_PORT + i }), ...port })),
    },
  };
}

/** Why Berth would not serve a Service with this claim as it asks. */
export function whyUnservable(config: ClusterConfig, facts: EligibilityFacts): string | undefined {
  const { claim } = facts;
  const failure = claim.problem ?? claim.unreadableSources ?? claim.lookupBackoff?.failure;
  if (failure) return failure.message;
  if (claim.paused) return "berth.dev/paused is set on it.";
  const reasons = [...objections(config, facts)];
  if (reasons.some(([, reason]) => reason === undefined)) return undefined;
  const listed = reasons.slice(0, 3).map((pair) => pair.join(": "));
  return `no load balancer configuration would take it (${listed.join("; ")}).`;
}

/** For a dry run: the replacement, without the node ports and cluster IPs that the live Service still has. */
export function withoutAllocated(live: Service, { metadata, spec }: Manifest): Manifest {
  const free = (port: number | undefined): number | undefined =>
    nodePortsOf(live.spec).some((allocated) => allocated === port) ? undefined : port;
  const keepsAddress = !isHeadless(spec) && clusterIpsOf(spec).some((one) => clusterIpsOf(live.spec).includes(one));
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
