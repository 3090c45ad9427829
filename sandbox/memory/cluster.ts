// The parts of the Kubernetes API server that Berth uses, in memory. Contract tests compare it with a real one.
import {
  type EndpointSlice,
  type KubernetesEvent,
  type Metadata,
  nameOf,
  type Namespace,
  type Node,
  type Service,
  SERVICE_NAME_LABEL,
  type ServicePatch,
  splitName,
  timestampOf,
} from "../../shared/kubernetes/objects.ts";
import { type Clock, type Cluster, ClusterError, Conflict } from "../../shared/ports.ts";
import { equal } from "../../shared/util/data.ts";
import { clone } from "../arm/json.ts";
import type { SeededRandom } from "./random.ts";
import type { ChangeListener, Draft, ObjectKind } from "./objects.ts";
import { MemorySets } from "./sets.ts";

export interface RecordedEvent extends KubernetesEvent {
  object: string;
  uid: string;
  count: number;
}

export class MemoryCluster implements Cluster {
  readonly services = new Map<string, Service>();
  readonly nodes = new Map<string, Node>();
  readonly namespaces = new Map<string, Namespace>();
  readonly slices = new Map<string, EndpointSlice>();
  readonly events: RecordedEvent[] = [];
  readonly listeners: ChangeListener[] = [];
  readonly sets: MemorySets;
  readonly #clock: Pick<Clock, "now">;
  readonly #rng: SeededRandom;
  #version = 0;
  #nodePort = 31_000;

  constructor(clock: Pick<Clock, "now">, rng: SeededRandom) {
    this.#clock = clock;
    this.#rng = rng;
    for (const name of ["default", "kube-system"]) this.applyNamespace({ metadata: { name } });
    this.sets = new MemorySets(this);
  }

  async identity(): Promise<string> {
    return this.namespaces.get("kube-system")?.metadata.uid ?? "";
  }

  async getService(name: string): Promise<Service | undefined> {
    return clone(this.services.get(name));
  }

  async listServices(): Promise<Service[]> {
    return clone([...this.services.values()]);
  }

  async listNodes(): Promise<Node[]> {
    return clone([...this.nodes.values()]);
  }

  async listNamespaces(): Promise<Namespace[]> {
    return clone([...this.namespaces.values()]);
  }

  async listEndpointSlices(): Promise<EndpointSlice[]> {
    return clone([...this.slices.values()]);
  }

  async patchService(read: Service, { finalizers, status }: ServicePatch): Promise<Service> {
    const live = this.services.get(nameOf(read));
    if (live?.metadata.resourceVersion !== read.metadata.resourceVersion)
      throw new Conflict("the Service changed since it was read");
    if (live.metadata.deletionTimestamp && finalizers?.some((one) => !live.metadata.finalizers?.includes(one))) {
      throw new ClusterError(422, "no new finalizers can be added if the object is being deleted");
    }
    if (live.spec.type !== "LoadBalancer" && status?.loadBalancer?.ingress?.length) {
      throw new ClusterError(422, "status.loadBalancer.ingress may only be used when spec.type is LoadBalancer");
    }
    return this.store({
      ...live,
      metadata: { ...live.metadata, finalizers: finalizers ?? live.metadata.finalizers },
      status: status ?? live.status,
    });
  }

  async recordEvent(_kind: "Service" | "ServiceSet", metadata: Metadata, event: KubernetesEvent): Promise<void> {
    const known = this.events.find(
      ({ uid, type, reason, message }) => uid === metadata.uid && equal({ type, reason, message }, event),
    );
    if (known === undefined) this.events.push({ ...event, object: nameOf({ metadata }), uid: metadata.uid, count: 1 });
    else known.count++;
  }

  /** Creates the Service, or replaces its spec, labels and annotations. What the server allocated stays. */
  applyService(draft: Draft<Service>): Service {
    const live = this.services.get(nameOf(draft));
    const { type = "ClusterIP", externalTrafficPolicy = "Cluster" } = draft.spec;
    const balanced = type === "LoadBalancer";
    const allocates =
      type === "NodePort" ||
      (balanced && (draft.spec as { allocateLoadBalancerNodePorts?: boolean }).allocateLoadBalancerNodePorts !== false);
    const ports = draft.spec.ports?.map(({ protocol = "TCP", ...port }) => {
      const kept = live?.spec.ports?.find(({ name }) => name === port.name)?.nodePort;
      return {
        ...port,
        protocol,
        nodePort:
          type === "ClusterIP" ? undefined : (port.nodePort ?? (allocates ? (kept ?? this.#nodePort++) : undefined)),
      };
    });
    const checked = balanced && externalTrafficPolicy === "Local";
    const spec = {
      sessionAffinity: "None",
      ipFamilies: live?.spec.ipFamilies ?? ["IPv4" as const],
      ...draft.spec,
      type,
      ports,
      loadBalancerClass: balanced ? draft.spec.loadBalancerClass : undefined,
      externalTrafficPolicy: type === "ClusterIP" ? undefined : externalTrafficPolicy,
      healthCheckNodePort: checked
        ? (draft.spec.healthCheckNodePort ?? live?.spec.healthCheckNodePort ?? this.#nodePort++)
        : undefined,
    };
    const status = balanced ? (live?.status ?? draft.status) : { ...live?.status, loadBalancer: {} };
    return this.store({
      ...draft,
      metadata: this.metadataFor({ namespace: "default", ...draft.metadata }, live),
      spec,
      status,
    });
  }

  /** Changes annotations and nothing else, as another controller would. Undefined removes one. */
  annotate(name: string, changes: Record<string, string | undefined>): void {
    const live = this.services.get(name);
    const annotations = { ...live?.metadata.annotations, ...changes } as Record<string, string>;
    if (live) this.store({ ...live, metadata: { ...live.metadata, annotations } });
  }

  deleteService(name: string): void {
    const live = this.services.get(name);
    if (live)
      this.store({
        ...live,
        metadata: { ...live.metadata, deletionTimestamp: live.metadata.deletionTimestamp ?? this.timestamp() },
      });
  }

  /** Stores the Service under a new resourceVersion, or removes it if it is terminating and has no finalizer left. */
  store(service: Service): Service {
    const name = nameOf(service);
    const finalizers = service.metadata.finalizers?.length ? service.metadata.finalizers : undefined;
    const next = clone({
      ...service,
      metadata: { ...service.metadata, finalizers, resourceVersion: String(++this.#version) },
    });
    if (next.metadata.deletionTimestamp && finalizers === undefined) this.services.delete(name);
    else this.services.set(name, next);
    this.announce("Service", name, next);
    return clone(next);
  }

  applyNode(draft: Draft<Node>): void {
    this.nodes.set(draft.metadata.name, {
      ...draft,
      metadata: this.metadataFor(draft.metadata, this.nodes.get(draft.metadata.name)),
    });
    this.announce("Node", `/${draft.metadata.name}`);
  }

  deleteNode(name: string): void {
    this.nodes.delete(name);
    this.announce("Node", `/${name}`);
  }

  applyNamespace({ metadata }: Draft<Namespace>): void {
    this.namespaces.set(metadata.name, { metadata: this.metadataFor(metadata, this.namespaces.get(metadata.name)) });
    this.announce("Namespace", `/${metadata.name}`);
  }

  applySlice(draft: Draft<EndpointSlice>): void {
    const name = nameOf(draft);
    this.slices.set(name, { ...draft, metadata: this.metadataFor(draft.metadata, this.slices.get(name)) });
    this.announce("EndpointSlice", `${splitName(name).namespace}/${draft.metadata.labels?.[SERVICE_NAME_LABEL]}`);
  }

  /** Adds the fields that the API server sets, keeping those of the live object if there is one. */
  metadataFor(draft: Draft<Namespace>["metadata"], live: { metadata: Metadata } | undefined): Metadata {
    const {
      uid = draft.uid ?? this.#rng.uuid(),
      creationTimestamp = this.timestamp(),
      deletionTimestamp,
      finalizers = [],
    } = live?.metadata ?? {};
    const all = [...new Set([...finalizers, ...(draft.finalizers ?? [])])];
    return {
      ...draft,
      deletionTimestamp: deletionTimestamp ?? draft.deletionTimestamp,
      uid,
      creationTimestamp,
      finalizers: all.length > 0 ? all : undefined,
      resourceVersion: String(++this.#version),
    };
  }

  timestamp(): string {
    return timestampOf(this.#clock.now());
  }

  announce(kind: ObjectKind, name: string, service?: Service): void {
    for (const listener of this.listeners) listener(kind, name, service);
  }
}
