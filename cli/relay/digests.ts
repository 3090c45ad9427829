import { announcesEviction, nodesWithEndpoints } from "../../shared/kubernetes/nodes.ts";
import { SERVICE_NAME_LABEL } from "../../shared/kubernetes/objects.ts";
import { hashOf } from "./objects.ts";
import type { Key, KubeObject } from "./objects.ts";

/** For every kind but Service: the key to publish, and a hash of the fields that Berth reacts to. */
export interface Digest {
  key: Key;
  hash: string;
}

export function digestNode({ metadata, spec, status }: KubeObject): Digest {
  const { name, uid, labels, deletionTimestamp } = metadata;
  // Other conditions change with every kubelet heartbeat, and say nothing about pools.
  const signals = [spec?.unschedulable === true, status?.conditions?.some(announcesEviction) === true];
  const hash = hashOf(uid, labels, status?.addresses, spec?.taints, spec?.providerID, deletionTimestamp, ...signals);
  return { key: { kind: "Node", name }, hash };
}

export function digestNamespace({ metadata: { name, labels } }: KubeObject): Digest {
  return { key: { kind: "Namespace", name }, hash: hashOf(labels) };
}

export function digestServiceSet({ metadata }: KubeObject): Digest {
  const { namespace, name, uid, generation, annotations, deletionTimestamp } = metadata;
  return {
    key: { kind: "ServiceSet", namespace, name },
    hash: hashOf(uid, generation, annotations, deletionTimestamp),
  };
}

export function digestSlice({ metadata, endpoints }: KubeObject): Digest {
  const service = metadata.labels?.[SERVICE_NAME_LABEL] ?? "";
  return {
    key: { kind: "EndpointSlice", namespace: metadata.namespace, name: service },
    hash: hashOf(metadata.uid, service, nodesWithEndpoints(endpoints, "any"), nodesWithEndpoints(endpoints, "ready")),
  };
}

/** The keys to publish when an object goes from `before` to `after`; either is absent when it did not exist. */
export function changedKeys(before: Digest | undefined, after: Digest | undefined): Key[] {
  if (before?.hash === after?.hash) return [];
  // If an EndpointSlice's service-name label changed, its previous Service is affected too.
  const left = before && before.key.name !== after?.key.name ? [before.key] : [];
  return after ? [...left, after.key] : left;
}
