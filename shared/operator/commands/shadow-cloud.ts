// Azure as it would become. Each resource is read once, and writes change only the copy.
import { lastName } from "../../azure/ids.ts";
import {
  type ArmPool,
  type LoadBalancer,
  named,
  type PublicIp,
  type Resource,
  stateOf,
} from "../../azure/resources.ts";
import type { Cloud, Receipt } from "../../ports.ts";
import { sameName, startsWithName } from "../../util/text.ts";
import { placeholder, type Revision } from "../views/changes.ts";

const POOLS = "/backendAddressPools/";

/** It is handed no way to write. */
type Source = Pick<Cloud, "get" | "list" | "zones">;

export class ShadowCloud implements Cloud {
  readonly #source: Source;
  readonly #resources = new Map<string, Revision>();
  readonly #reads = new Map<string, Promise<void>>();
  #serial = 0;

  constructor(source: Source) {
    this.#source = source;
  }

  get revisions(): Revision[] {
    return [...this.#resources.values()];
  }

  async get<T extends Resource>(id: string): Promise<T | undefined> {
    const listed = this.#reads.get(id.slice(0, id.lastIndexOf("/")).toLowerCase());
    const read = (): Promise<void> => this.#once(id, async () => this.#learn(id, await this.#source.get(id)));
    // Where the list is barred, the one resource may still be readable.
    await (listed?.catch(read) ?? read());
    return structuredClone(this.#resources.get(id.toLowerCase())?.after) as T | undefined;
  }

  async list<T extends Resource>(collection: string): Promise<T[]> {
    await this.#once(collection, async () => {
      for (const live of await this.#source.list(collection)) this.#learn(`${collection}/${live.name}`, live);
    });
    const within = this.revisions.filter(({ id }) => startsWithName(id, `${collection}/`));
    return structuredClone(within.flatMap(({ after }) => after ?? [])) as T[];
  }

  async write(target: string, body: object | null): Promise<Receipt> {
    const [id = "", pool] = target.split(POOLS);
    const live = await this.get<LoadBalancer>(id);
    const sent = structuredClone(body) as Resource | null;
    const whole = pool === undefined || live === undefined || sent === null ? sent : withPool(live, sent);
    const after = whole === null ? undefined : this.#complete(id, whole, live);
    this.#resources.set(id.toLowerCase(), { id, before: this.#resources.get(id.toLowerCase())?.before, after });
    if (/\/loadBalancers\//i.test(id)) this.#attach(id, after);
    return { operation: undefined, remaining: undefined };
  }

  /** An operation that is under way is taken to succeed. */
  async poll(): Promise<undefined> {
    return undefined;
  }

  zones(): Promise<string[]> {
    return this.#source.zones();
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
  #complete(id: string, resource: Resource, earlier?: LoadBalancer): Resource {
    const { properties } = resource as PublicIp & LoadBalancer;
    properties.provisioningState = "Succeeded";
    if (/\/publicIPAddresses\//i.test(id))
      properties.ipAddress ??= placeholder(properties.publicIPAddressVersion, ++this.#serial);
    for (const { name, properties: frontend } of properties.frontendIPConfigurations ?? []) {
      if (frontend.subnet === undefined) continue;
      const was = named(earlier?.properties.frontendIPConfigurations, name)?.properties;
      const stays =
        sameName(was?.subnet?.id, frontend.subnet.id) &&
        was?.privateIPAddressVersion === frontend.privateIPAddressVersion;
      frontend.privateIPAddress ??=
        (stays ? was?.privateIPAddress : undefined) ?? placeholder(frontend.privateIPAddressVersion, ++this.#serial);
    }
    return { ...resource, id: resource.id ?? id, name: lastName(id), etag: `shadow-${++this.#serial}` };
  }

  #attach(balancer: string, live: LoadBalancer | undefined): void {
    for (const { after } of this.revisions) {
      const ip = (after as PublicIp | undefined)?.properties;
      if (ip && startsWithName(ip.ipConfiguration?.id ?? "", `${balancer}/`)) delete ip.ipConfiguration;
    }
    for (const { name, properties } of live?.properties.frontendIPConfigurations ?? []) {
      const ip = this.#resources.get(properties.publicIPAddress?.id.toLowerCase() ?? "")?.after as PublicIp | undefined;
      if (ip) ip.properties.ipConfiguration = { id: `${balancer}/frontendIPConfigurations/${name}` };
    }
  }
}

function withPool(live: LoadBalancer, pool: Resource): LoadBalancer {
  const others = (live.properties.backendAddressPools ?? []).filter(({ name }) => !sameName(name, pool.name));
  return { ...live, properties: { ...live.properties, backendAddressPools: [...others, pool as ArmPool] } };
}
