import { createHash } from "node:crypto";
import type { EndpointSlice, NodeCondition } from "../../shared/kubernetes/objects.ts";

export type WatchedKind = "Service" | "ServiceSet" | "Node" | "Namespace" | "EndpointSlice";

/** The whole payload of a published event. For an EndpointSlice, `name` is that of its Service. */
export interface Key {
  kind: WatchedKind;
  namespace?: string;
  name: string;
}

export interface ManagedFields {
  manager?: string;
  subresource?: string;
  fieldsV1?: unknown;
}

/** The parts of the watched objects that the relay reads, as the API server sends them. */
export interface KubeObject {
  metadata: {
    name: string;
    namespace?: string;
    uid?: string;
    resourceVersion?: string;
    generation?: number;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    finalizers?: string[];
    ownerReferences?: { apiVersion: string; kind: string; name: string; controller?: boolean }[];
    managedFields?: ManagedFields[];
  };
  spec?: {
    type?: string;
    externalTrafficPolicy?: string;
    taints?: unknown;
    providerID?: string;
    unschedulable?: boolean;
  };
  status?: { addresses?: unknown; loadBalancer?: { ingress?: unknown[] }; conditions?: NodeCondition[] };
  endpoints?: EndpointSlice["endpoints"];
}

export function idOf({ namespace, name }: { namespace?: string; name: string }): string {
  return `${namespace ?? ""}/${name}`;
}

export function subjectOf(key: Key): string {
  return `${key.kind}/${idOf(key)}`;
}

/** The API server orders keys the same way each time; if it did not, the cost would be one needless event. */
export function hashOf(...values: unknown[]): string {
  return createHash("sha256").update(JSON.stringify(values)).digest().toString("base64", 0, 15);
}
