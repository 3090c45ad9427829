// The parts of Kubernetes objects that Berth reads.
import type { Family } from "../util/values.ts";
import type { Labels } from "./selector.ts";

export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Labels;
  annotations?: Readonly<Record<string, string>>;
  finalizers?: string[];
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[];
}

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

/** Kubernetes keeps whole seconds. */
export function timestampOf(at: number): string {
  return new Date(at).toISOString().replace(/\.\d+Z$/, "Z");
}

/** A condition's lastTransitionTime changes only when its status does. */
export function transitionTime(last: Condition | undefined, status: Condition["status"], now: number): string {
  return last?.status === status ? last.lastTransitionTime : timestampOf(now);
}

export interface ServicePort {
  name?: string;
  port: number;
  protocol?: "TCP" | "UDP" | "SCTP";
  nodePort?: number;
  appProtocol?: string;
}

export interface ServiceStatus {
  loadBalancer?: { ingress?: { ip?: string; hostname?: string }[] };
  conditions?: Condition[];
}

export interface Service {
  metadata: Metadata;
  spec: {
    type?: string;
    loadBalancerClass?: string;
    ports?: ServicePort[];
    ipFamilies?: Family[];
    loadBalancerIP?: string;
    loadBalancerSourceRanges?: string[];
    externalTrafficPolicy?: string;
    healthCheckNodePort?: number;
    sessionAffinity?: string;
  };
  status?: ServiceStatus;
}

export interface Node {
  metadata: Metadata;
  spec?: { providerID?: string; unschedulable?: boolean; taints?: { key: string }[] };
  status?: { addresses?: { type: string; address: string }[]; conditions?: NodeCondition[] };
}

export interface NodeCondition {
  type: string;
  status?: string;
  message?: string;
}

export interface Namespace {
  metadata: Metadata;
}

export interface EndpointSlice {
  metadata: Metadata;
  endpoints?: { nodeName?: string; conditions?: { ready?: boolean } }[] | null;
}

export interface KubernetesEvent {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

export const LOAD_BALANCER_CLASS = "berth.dev/azure";
export const BERTH_FINALIZER = "berth.dev/cleanup";
export const STANDARD_FINALIZER = "service.kubernetes.io/load-balancer-cleanup";
/** The relay knows Berth's own writes by this name. */
export const FIELD_MANAGER = "berth";
/** The type of the events that the relay publishes to Event Grid. */
export const CLUSTER_EVENT_TYPE = "dev.berth.cluster.changed";
export const READY_CONDITION = "LoadBalancerReady";
export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";

/** `namespace/name` */
export function nameOf({ metadata }: { metadata: Pick<Metadata, "name" | "namespace"> }): string {
  return `${metadata.namespace ?? "default"}/${metadata.name}`;
}

export function splitName(qualified: string): { namespace: string; name: string } {
  const [namespace = "", name = ""] = qualified.split("/");
  return { namespace, name };
}

export function ingressOf(service: Service): string[] {
  return (service.status?.loadBalancer?.ingress ?? []).flatMap(({ ip }) => ip ?? []);
}

export function readyConditionOf(service: Service): Condition | undefined {
  return service.status?.conditions?.find(({ type }) => type === READY_CONDITION);
}

export interface ServicePatch {
  finalizers?: string[] | undefined;
  status?: ServiceStatus | undefined;
}

export interface Right {
  verb: string;
  resource: string;
  group?: string | undefined;
  name?: string | undefined;
}

export interface Rival {
  lease: { holder: string; renewedAt: number } | undefined;
  events: { object: string; reason: string; at: number }[];
}
