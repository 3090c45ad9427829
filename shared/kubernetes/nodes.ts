// What a Node and its endpoints say about taking traffic. The relay reads the same fields, to know what to pass on.
import { sortedSet } from "../util/data.ts";
import type { EndpointSlice, Node, NodeCondition } from "./objects.ts";

/** `stopped`: the machine is already down. `leaving`: it still runs, and is certainly going. */
export const DEPARTURES = ["stopped", "leaving"] as const;

export type Departure = (typeof DEPARTURES)[number];

const STOPPED_TAINTS = ["node.kubernetes.io/out-of-service", "node.cloudprovider.kubernetes.io/shutdown"];
const LEAVING_TAINTS = [
  "ToBeDeletedByClusterAutoscaler",
  "karpenter.sh/disrupted",
  "karpenter.sh/disruption",
  "cloudprovider.azure.microsoft.com/draining",
];
const EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

/** A cordon is often reversed, so it counts only where the configuration says so. */
export function departureOf({ metadata, spec, status }: Node, countsCordon: boolean): Departure | undefined {
  const hasTaint = (keys: string[]): boolean => spec?.taints?.some(({ key }) => keys.includes(key)) ?? false;
  if (hasTaint(STOPPED_TAINTS)) return "stopped";
  const isLeaving =
    hasTaint(LEAVING_TAINTS) ||
    metadata.deletionTimestamp !== undefined ||
    metadata.labels?.[EXCLUDE_LABEL] === "karpenter" ||
    status?.conditions?.some(announcesEviction) === true ||
    (countsCordon && spec?.unschedulable === true);
  return isLeaving ? "leaving" : undefined;
}

/** AKS sets these for a scheduled event of the machine. Only a spot eviction counts: a freeze or a reboot passes. */
export function announcesEviction({ type, status, message = "" }: NodeCondition): boolean {
  return (
    status === "True" && (type === "PreemptScheduled" || (type === "VMEventScheduled" && /preempt/i.test(message)))
  );
}

/** Ignores node health: probes decide that, and a control-plane fault must not empty a pool. */
export function isEligible({ metadata: { labels = {} } }: Node, admitsControlPlane: boolean): boolean {
  const excluded = labels[EXCLUDE_LABEL];
  const isControlPlane =
    labels["node-role.kubernetes.io/control-plane"] !== undefined ||
    labels["node-role.kubernetes.io/master"] !== undefined ||
    labels["kubernetes.io/role"] === "master";
  return (
    // Karpenter sets the label on a node that it is terminating. That node is drained, so it keeps its open connections.
    (excluded === undefined || /^\s*(false|0|f|karpenter)\s*$/i.test(excluded)) &&
    labels["kubernetes.azure.com/managed"] !== "false" &&
    (admitsControlPlane || !isControlPlane)
  );
}

export function nodesWithEndpoints(endpoints: EndpointSlice["endpoints"], which: "any" | "ready"): string[] {
  // Kubernetes says to take an endpoint whose readiness is unknown for ready.
  const counted = (endpoints ?? []).filter(({ conditions }) => which === "any" || conditions?.ready !== false);
  return sortedSet(counted.flatMap(({ nodeName }) => nodeName ?? []));
}
