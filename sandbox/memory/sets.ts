// ServiceSets in memory, with as much of server-side apply as Berth uses. A contract test compares it with a real API
// server.
import { fenced } from "../../shared/kubernetes/apply.ts";
import { type Metadata, nameOf, type Service, splitName } from "../../shared/kubernetes/objects.ts";
import type {
  Manifest,
  ServiceSet,
  ServiceSpec,
  SetStatus,
  TemplatePort,
} from "../../shared/kubernetes/service-set.ts";
import { ClusterError, Conflict, type SetApi } from "../../shared/ports.ts";
import { ownerOf } from "../../shared/service-set/manifest.ts";
import { equal } from "../../shared/util/data.ts";
import { clone } from "../arm/json.ts";
import type { ChangeListener, Draft, ObjectKind } from "./objects.ts";

/** The part of the API server that ServiceSets are built on. */
export interface CoreApi {
  readonly services: ReadonlyMap<string, Service>;
  readonly listeners: ChangeListener[];
  applyService(draft: Draft<Service>): Service;
  deleteService(name: string): void;
  store(service: Service): Service;
  metadataFor(draft: Draft<Service>["metadata"], live: { metadata: Metadata } | undefined): Metadata;
  announce(kind: ObjectKind, name: string): void;
}

export class MemorySets implements SetApi {
  /** How many creates arrived while a Service of the same name was still terminating. */
  earlyCreates = 0;
  /** The admission chain: it may change the manifest, or throw a ClusterError. */
  admit: ((manifest: Manifest, verb: "create" | "update") => void) | undefined;
  readonly #cluster: CoreApi;
  readonly #sets = new Map<string, ServiceSet>();
  /** What Berth last applied, by the Service's UID. */
  readonly #applied = new Map<string, Manifest>();
  #addresses = 0;

  constructor(cluster: CoreApi) {
    this.#cluster = cluster;
    // Like the relay, report a change to a declared Service as a change to its ServiceSet too.
    cluster.listeners.push((kind, name, service) => {
      const owner = service?.metadata.ownerReferences?.find((one) => one.kind === "ServiceSet");
      if (kind === "Service" && owner) cluster.announce("ServiceSet", `${splitName(name).namespace}/${owner.name}`);
    });
  }

  applySet(draft: Draft<ServiceSet>): ServiceSet {
    const name = nameOf(draft);
    const live = this.#sets.get(name);
    const generation = (live?.metadata.generation ?? 0) + (equal(live?.spec, draft.spec) ? 0 : 1);
    const metadata = this.#cluster.metadataFor({ namespace: "default", ...draft.metadata, generation }, live);
    const set = clone({ metadata, spec: draft.spec, status: live?.status });
    this.#sets.set(name, set);
    this.#cluster.announce("ServiceSet", name);
    return clone(set);
  }

  deleteSet(name: string): void {
    this.#sets.delete(name);
    this.#cluster.announce("ServiceSet", name);
    this.#collectGarbage();
  }

  getSet(name: string): ServiceSet | undefined {
    return clone(this.#sets.get(name));
  }

  async get(name: string): Promise<ServiceSet | undefined> {
    return this.getSet(name);
  }

  async list(): Promise<ServiceSet[]> {
    return clone([...this.#sets.values()]);
  }

  async listServices(namespace: string): Promise<Service[]> {
    return clone([...this.#cluster.services.values()].filter(({ metadata }) => metadata.namespace === namespace));
  }

  async create(manifest: Manifest): Promise<Service> {
    const live = this.#cluster.services.get(nameOf(manifest));
    if (live?.metadata.deletionTimestamp) this.earlyCreates++;
    if (live !== undefined) throw new Conflict("the name is taken");
    const created = this.#store(this.#admitted(manifest, "create"), manifest, undefined);
    this.#collectGarbage();
    return created;
  }

  async dryRun(manifest: Manifest): Promise<void> {
    this.#validate(this.#admitted(manifest, "create"), undefined);
  }

  async update(read: Service, manifest: Manifest): Promise<Service> {
    const live = this.#current(read);
    const last = this.#applied.get(live.metadata.uid);
    const { metadata, spec } = manifest;
    const merged = {
      metadata: {
        ...metadata,
        labels: merge(live.metadata.labels, last?.metadata.labels, metadata.labels),
        annotations: merge(live.metadata.annotations, last?.metadata.annotations, metadata.annotations),
      },
      spec: { ...merge<ServiceSpec>(live.spec, last?.spec, spec), ports: mergePorts(live.spec, last?.spec, spec) },
    };
    return this.#store(this.#admitted(merged, "update"), manifest, live);
  }

  async delete(read: Service): Promise<void> {
    this.#cluster.deleteService(nameOf(this.#current(read)));
  }

  async fence(read: Service): Promise<Service> {
    const live = this.#current(read);
    const annotations = { ...live.metadata.annotations, ...fenced(live) };
    return this.#cluster.store({ ...live, metadata: { ...live.metadata, annotations } });
  }

  async writeStatus(read: ServiceSet, status: SetStatus): Promise<void> {
    const live = this.#sets.get(nameOf(read));
    if (live?.metadata.resourceVersion !== read.metadata.resourceVersion) throw new Conflict("the set changed");
    this.#sets.set(nameOf(read), clone({ ...live, metadata: this.#cluster.metadataFor(live.metadata, live), status }));
  }

  #current(read: Service): Service {
    const live = this.#cluster.services.get(nameOf(read));
    if (live?.metadata.resourceVersion !== read.metadata.resourceVersion) throw new Conflict("the Service changed");
    return live;
  }

  #admitted(manifest: Manifest, verb: "create" | "update"): Manifest {
    const copy = clone(manifest);
    this.admit?.(copy, verb);
    return copy;
  }

  #store(next: Manifest, applied: Manifest, live: Service | undefined): Service {
    const has: ServiceSpec | undefined = live?.spec;
    const clusterIP = next.spec.clusterIP ?? has?.clusterIP ?? this.#allocate();
    if (has?.clusterIP !== undefined && clusterIP !== has.clusterIP)
      throw invalid(next, "spec.clusterIP", "may not change once set");
    const spec: ServiceSpec = { ...next.spec, clusterIP };
    this.#validate({ ...next, spec }, live);
    const stored = this.#cluster.applyService({ metadata: next.metadata, spec });
    this.#applied.set(stored.metadata.uid, clone(applied));
    return stored;
  }

  #allocate(): string {
    const n = ++this.#addresses;
    return `10.96.${n >> 8}.${n & 255}`;
  }

  #validate(next: Manifest, live: Service | undefined): void {
    const { spec } = next;
    const others = [...this.#cluster.services.values()].filter((one) => one !== live);
    const taken = others.flatMap((one) => one.spec.ports ?? []).map(({ nodePort }) => nodePort);
    if (spec.ports?.some(({ nodePort }) => nodePort !== undefined && taken.includes(nodePort)))
      throw invalid(next, "spec.ports", "provided port is already allocated");
    if (spec.clusterIP === "None" && spec.type !== "ClusterIP")
      throw invalid(next, "spec.clusterIP", "may not be set to 'None'");
    if (!spec.ports?.length && spec.clusterIP !== "None") throw invalid(next, "spec.ports", "Required value");
    if (new Set(spec.ports?.map(({ name }) => name)).size < (spec.ports?.length ?? 0))
      throw invalid(next, "spec.ports", "Duplicate value");
    const bothBalanced = live?.spec.type === "LoadBalancer" && spec.type === "LoadBalancer";
    if (bothBalanced && spec.loadBalancerClass !== live.spec.loadBalancerClass)
      throw invalid(next, "spec.loadBalancerClass", "may not change once set");
    const [was, is] = [live?.spec.healthCheckNodePort, spec.healthCheckNodePort];
    if (bothBalanced && was && is && was !== is) throw invalid(next, "spec.healthCheckNodePort", "field is immutable");
  }

  #collectGarbage(): void {
    const uids = new Set([...this.#sets.values()].map(({ metadata }) => metadata.uid));
    for (const [name, service] of this.#cluster.services) {
      const owner = ownerOf(service);
      if (owner !== undefined && !uids.has(owner) && !service.metadata.deletionTimestamp)
        this.#cluster.deleteService(name);
    }
  }
}

function invalid({ metadata }: Manifest, field: string, problem: string): ClusterError {
  return new ClusterError(422, `Service "${metadata.name}" is invalid: ${field}: ${problem}`);
}

/** As in server-side apply, a field that Berth no longer applies is removed, and one that others set is kept. */
function merge<T extends object>(live: T | undefined, last: T | undefined, next: T | undefined): T {
  const foreign = Object.entries(live ?? {}).filter(([key]) => !Object.hasOwn(last ?? {}, key));
  return { ...Object.fromEntries(foreign), ...clone(next) } as T;
}

function mergePorts(live: ServiceSpec, last: ServiceSpec | undefined, next: ServiceSpec): TemplatePort[] {
  const find = (spec: ServiceSpec | undefined, { port, protocol }: TemplatePort): TemplatePort | undefined =>
    spec?.ports?.find((one) => one.port === port && one.protocol === protocol);
  const declared = (next.ports ?? []).map((port) => merge(find(live, port), find(last, port), port));
  const isForeign = (port: TemplatePort): boolean =>
    !find(last, port) && !find(next, port) && declared.every(({ name }) => name && port.name && name !== port.name);
  return [...declared, ...(live.ports ?? []).filter(isForeign)];
}
