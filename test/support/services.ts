// Service manifests, and ways to wait for what Berth makes of them.
import { readFileSync } from "node:fs";
import { expect, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import type { Kube } from "./kube.ts";

const ANNOTATION_PREFIX = "service.beta.kubernetes.io/";
export const INTERNAL = { "azure-load-balancer-internal": "true" };

export interface ServiceOptions {
  /** A key without a slash gets ANNOTATION_PREFIX. */
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
  namespace?: string;
  /** Any other field belongs to the spec. */
  [field: string]: unknown;
}

/** A LoadBalancer Service on TCP port 80, unless the options say otherwise. */
export function service(
  name: string,
  { annotations, labels, namespace = "default", ...spec }: ServiceOptions = {},
): any {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: {
      namespace,
      name,
      ...(annotations && { annotations: prefixed(annotations) }),
      ...(labels && { labels }),
    },
    spec: { type: "LoadBalancer", ports: [port(80)], ...spec },
  };
}

export function port(number: number, protocol = "TCP", more: object = {}) {
  return { name: `${protocol.toLowerCase()}-${number}`, port: number, protocol, ...more };
}

export function prefixed<T>(annotations: Record<string, T>): Record<string, T> {
  return Object.fromEntries(
    Object.entries(annotations).map(([key, value]) => [key.includes("/") ? key : ANNOTATION_PREFIX + key, value]),
  );
}

export function namespace(name: string, labels: Record<string, string> = {}): any {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } };
}

/** A slice of a Service in `default`, with an endpoint on each node, which is ready or not. */
export function endpointSlice(name: string, serviceName: string, nodes: Record<string, boolean>): any {
  return {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { namespace: "default", name, labels: { "kubernetes.io/service-name": serviceName } },
    addressType: "IPv4",
    endpoints: Object.entries(nodes).map(([nodeName, ready], i) => ({
      addresses: [`10.244.0.${i + 1}`],
      nodeName,
      conditions: { ready },
    })),
  };
}

/** The documents of a file under examples/. */
export function example(path: string): any[] {
  const text = readFileSync(new URL(`../../examples/${path}`, import.meta.url), "utf8");
  return parseAllDocuments(text).map((document) => document.toJS());
}

export function addressesOf(live: any): string[] {
  return (live?.status?.loadBalancer?.ingress ?? []).map(({ ip }: any) => ip);
}

export function readinessOf(live: any): { status: string; reason: string; message: string } | undefined {
  return live?.status?.conditions?.find(({ type }: any) => type === "LoadBalancerReady");
}

/** How the names of a Service's Azure resources begin. */
export function azureNameOf(live: any): string {
  return `a${live.metadata.uid.replaceAll("-", "")}`.slice(0, 32);
}

function waitFor<T>(check: () => Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 45_000, interval: 100 });
}

/** The live Service, once its condition has this reason, and a message that holds `text`. */
export function reasonIs(kube: Kube, target: any, reason: string, text = ""): Promise<any> {
  return waitFor(async () => {
    const live = await kube.get(target);
    const shown = `${readinessOf(live)?.reason}: ${readinessOf(live)?.message}`;
    expect(shown, target.metadata?.name).toMatch(new RegExp(`^${reason}: `));
    expect(shown, target.metadata?.name).toContain(text);
    return live;
  });
}

/** The live Service, once it is ready. Right after an edit the old verdict still stands, so name the new `balancer`. */
export function served(kube: Kube, target: any, balancer?: string): Promise<any> {
  return reasonIs(kube, target, "Ready", balancer && `load balancer ${balancer} at`);
}

/** Applies the manifest, and waits as `served` does. */
export async function serve(kube: Kube, manifest: any, balancer?: string): Promise<any> {
  await kube.apply(manifest);
  return served(kube, manifest, balancer);
}

export async function gone(kube: Kube, target: any): Promise<void> {
  await waitFor(async () => expect(await kube.get(target)).toBeUndefined());
}

/** Deletes the objects, and waits until their finalizers are off. */
export async function remove(kube: Kube, ...targets: any[]): Promise<void> {
  await Promise.all(targets.map((target) => kube.delete(target)));
  for (const target of targets) await gone(kube, target);
}

/** Null removes an annotation. */
export function annotate(kube: Kube, target: any, annotations: Record<string, string | null>): Promise<any> {
  return kube.patch(target, { metadata: { annotations: prefixed(annotations) } });
}

export async function eventsOf(kube: Kube, { metadata }: any, reason?: string): Promise<any[]> {
  const events = await kube.list(`/api/v1/namespaces/${metadata.namespace ?? "default"}/events`);
  return events.filter((event) => event.involvedObject.name === metadata.name && (!reason || event.reason === reason));
}
