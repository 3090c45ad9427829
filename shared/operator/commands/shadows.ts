// Azure and the cluster as they would become. Each resource is read once, and writes change only the copy.
import { lastName } from "../../azure/ids.ts";
import { type Resource, stateOf } from "../../azure/resources.ts";
import { nameOf, type Service } from "../../kubernetes/objects.ts";
import type { Cloud, Cluster, Receipt } from "../../ports.ts";
import { kindOfId } from "../../resources/index.ts";
import type { Revision } from "../../resources/kind.ts";
import { sameName } from "../../util/text.ts";
import type { Family } from "../../util/values.ts";
import { placeholder } from "../views/changes.ts";

/** Only the reading half of the real cloud, so that a plan cannot write to Azure. */
type CloudReads = Pick<Cloud, "get" | "list" | "zones">;

const RESOURCE_GROUP = /\/resourceGroups\/[^/]+/i;

export class ShadowCloud implements Cloud {
  readonly #source: CloudReads;
  readonly #resources = new Map<string, Revision>();
  /** The deletions of resources that were then made again under the same id. */
  readonly #replaced: Revision[] = [];
  readonly #reads = new Map<string, Promise<void>>();
  #serial = 0;
  readonly #newAddress = (family: Family | undefined): string => placeholder(family, ++this.#serial);

  constructor(source: CloudReads) {
    this.#source = source;
  }

  get revisions(): Revision[] {
    return [...this.#replaced, ...this.#resources.values()];
  }

  async get<T extends Resource>(id: string): Promise<T | undefined> {
    const listed = this.#reads.get(id.slice(0, id.lastIndexOf("/")).toLowerCase());
    const read = (): Promise<void> => this.#once(id, async () => this.#learn(id, await this.#source.get(id)));
    // Where the list is barred, the one resource may still be readable.
    await (listed?.catch(read) ?? read());
    return structuredClone(this.#resources.get(id.toLowerCase())?.after) as T | undefined;
  }

  async list<T extends Resource>(collection: string): Promise<T[]> {
    // A list of the whole subscription has the same resources as the lists of its groups.
    const spansGroups = !RESOURCE_GROUP.test(collection);
    await this.#once(collection, async () => {
      for (const live of await this.#source.list(collection))
        this.#learn((spansGroups && live.id) || `${collection}/${lastName(live.id ?? live.name)}`, live);
    });
    const within = this.revisions.filter(({ id }) =>
      sameName(spansGroups ? id.replace(RESOURCE_GROUP, "") : id, `${collection}/${lastName(id)}`),
    );
    return structuredClone(within.flatMap(({ after }) => after ?? [])) as T[];
  }

  async write(target: string, body: object | undefined, _etag?: string, action?: string): Promise<Receipt> {
    const kind = kindOfId(target);
    // A child resource is kept inside its parent, as a read of the parent returns it.
    const id = kind?.parentType === undefined ? target : target.split("/").slice(0, -2).join("/");
    const live = await this.get(id);
    const whole = this.#afterWrite(target, live, body, action);
    const before = this.#resources.get(id.toLowerCase())?.before;
    const isReplaced = before !== undefined && live === undefined && whole !== undefined;
    if (isReplaced) this.#replaced.push({ id, before, after: undefined });
    const written = { id, before: isReplaced ? undefined : before, after: whole && this.#complete(id, whole, live) };
    const affected = kindOfId(id)?.shadow?.sideEffects?.(written, this.revisions) ?? [];
    for (const revision of [written, ...affected]) this.#resources.set(revision.id.toLowerCase(), revision);
    return { operation: undefined, remaining: undefined };
  }

  /** An operation that is under way is taken to succeed. */
  async poll(): Promise<undefined> {
    return undefined;
  }

  zones(): Promise<string[]> {
    return this.#source.zones();
  }

  /** What a write to `target` leaves of `live`, which is that resource or its parent. Undefined if nothing. */
  #afterWrite(target: string, live: Resource | undefined, body?: object, action?: string): Resource | undefined {
    const shadow = kindOfId(target)?.shadow;
    if (action !== undefined) return live && (shadow?.act?.(live, action, body ?? {}, this.#newAddress) ?? live);
    const sent = (structuredClone(body) ?? undefined) as Resource | undefined;
    const parent = live && shadow?.writeInParent?.(live, lastName(target), sent);
    return parent ?? sent;
  }

  #once(key: string, read: () => Promise<void>): Promise<void> {
    if (!this.#reads.has(key.toLowerCase())) this.#reads.set(key.toLowerCase(), read());
    return this.#reads.get(key.toLowerCase())!;
  }

  #learn(id: string, live: Resource | undefined): void {
    if (this.#resources.has(id.toLowerCase())) return;
    const before = live && stateOf(live) === "busy" ? this.#complete(id, live) : live;
    this.#resources.set(id.toLowerCase(), { id, before, after: structuredClone(before) });
  }

  /** Fills in what Azure would. */
  #complete(id: string, sent: Resource, earlier?: Resource): Resource {
    const filled = kindOfId(id)?.shadow?.fillIn?.(sent, earlier, this.#newAddress) ?? sent;
    const properties = { ...filled.properties, provisioningState: "Succeeded" };
    return { ...filled, id: filled.id ?? id, name: lastName(id), etag: `shadow-${++this.#serial}`, properties };
  }
}

type ClusterReads = Pick<Cluster, "identity" | "listNodes" | "listNamespaces" | "listEndpointSlices">;

function once<T>(read: () => Promise<T>): () => Promise<T> {
  let answer: Promise<T> | undefined;
  return () => (answer ??= read());
}

function refuse(): never {
  throw new Error("A plan does not run ServiceSets.");
}

export function shadowCluster(source: ClusterReads, services: Map<string, Service>): Cluster {
  return {
    identity: once(() => source.identity()),
    listNodes: once(() => source.listNodes()),
    listNamespaces: once(() => source.listNamespaces()),
    listEndpointSlices: (names) => source.listEndpointSlices(names),
    getService: async (name) => services.get(name),
    listServices: async () => [...services.values()],
    recordEvent: async () => {},

    async patchService(service, { finalizers = service.metadata.finalizers, status = service.status }) {
      const patched = { ...service, metadata: { ...service.metadata, finalizers }, status };
      if (service.metadata.deletionTimestamp !== undefined && !finalizers?.length) services.delete(nameOf(service));
      else services.set(nameOf(service), patched);
      return patched;
    },

    sets: {
      get: async () => undefined,
      list: async () => [],
      listServices: refuse,
      create: refuse,
      update: refuse,
      dryRun: refuse,
      fence: refuse,
      delete: refuse,
      writeStatus: refuse,
    },
  };
}
