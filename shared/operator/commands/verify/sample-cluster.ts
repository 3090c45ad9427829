// Berth's real steps, run against Azure for a cluster and a table that exist only in memory.
import { type AzureFault, CloudError } from "../../../azure/failure.ts";
import { lastName } from "../../../azure/ids.ts";
import type { ClusterConfig } from "../../../config/config.ts";
import type { Timing } from "../../../config/schema.ts";
import {
  type EndpointSlice,
  nameOf,
  type Node,
  type Service,
  SERVICE_NAME_LABEL,
} from "../../../kubernetes/objects.ts";
import type { Clock, Cloud, Store } from "../../../ports.ts";
import { STATE_ROWS } from "../../../state/rows.ts";
import { task } from "../../../state/tasks.ts";
import { equal } from "../../../util/data.ts";
import { messageOf } from "../../../util/text.ts";
import { describeWrite } from "../../verify/differences.ts";
import { Rehearsal } from "../plan.ts";
import { shadowCluster } from "../shadows.ts";
import { check, Disproved, Untried } from "./assumption.ts";
import type { ScratchCloud } from "./scratch-cloud.ts";

/** Each pass is this much later than the last for the steps, so that every backoff is over and a drift check is due. */
const PASS_GAP_MS = 2 * 3_600_000;
const MAX_PASSES = 3;
/** No change here takes more than a few writes to one resource. Beyond this, Berth would write for ever. */
const MAX_WRITES = 8;

export interface SampleClusterParts {
  timing: Timing;
  clock: Clock;
  scratch(): Store;
}

export class SampleCluster {
  readonly services = new Map<string, Service>();
  nodes: Node[] = [];
  readonly #config: ClusterConfig;
  readonly #parts: SampleClusterParts;
  readonly #store: Store;
  #passes = 0;

  constructor(config: ClusterConfig, parts: SampleClusterParts) {
    this.#config = config;
    this.#parts = parts;
    this.#store = parts.scratch();
  }

  /** Runs the steps until `pending` has nothing more to name. Returns how many writes that took. */
  async converge(azure: ScratchCloud, pending: () => string[]): Promise<number> {
    const written: string[] = [];
    let fault: AzureFault | undefined;
    const cloud = withWrite(azure, async (id, body, etag) => {
      if (written.filter((one) => one === id).length === MAX_WRITES)
        throw new Disproved(`Berth keeps writing ${await describeRequest(azure, id, body)}.`);
      written.push(id);
      return azure.write(id, body, etag).catch((error: unknown) => {
        if (error instanceof CloudError) fault = error.fault;
        throw error;
      });
    });
    for (let pass = 1; ; pass++) {
      fault = undefined;
      const rehearsal = await this.#pass(cloud, this.#store, this.services);
      // A pool that is a write behind leaves its Services Ready.
      if (fault === undefined && pending().length === 0) return written.length;
      if (pass < MAX_PASSES) continue;
      if (fault !== undefined) throw new CloudError(fault);
      await requireReads(rehearsal);
      throw new Disproved(pending().join(" "));
    }
  }

  /** Runs every step on copies of the Services and of the records, or with no records. Any write disproves. */
  async checkQuiet(azure: ScratchCloud, records: "kept" | "lost"): Promise<void> {
    const cloud = withWrite(azure, async (id, body) => {
      throw new Disproved(`Berth would write ${await describeRequest(azure, id, body)}.`);
    });
    const rows = records === "kept" ? await this.#store.list(this.#config.name, STATE_ROWS) : [];
    const store = this.#parts.scratch();
    for (const { key, fields } of rows) await store.write(this.#config.name, [{ op: "insert", key, fields }]);
    const services = new Map(this.services);
    await requireReads(await this.#pass(cloud, store, services));
    for (const [name, { status }] of this.services) {
      const isSame = equal(services.get(name)?.status?.loadBalancer, status?.loadBalancer);
      check(isSame, `Berth would change the addresses of Service ${name}.`);
    }
  }

  async #pass(cloud: Cloud, store: Store, services: Map<string, Service>): Promise<Rehearsal> {
    const { timing, clock } = this.#parts;
    const reads = {
      identity: async () => "verify",
      listNodes: async () => this.nodes,
      listNamespaces: async () => [],
      listEndpointSlices: async () => [...services.values()].map((service) => sliceOf(service, this.nodes)),
    };
    const now = clock.now() + ++this.#passes * PASS_GAP_MS;
    const clients = { config: this.#config, cloud, cluster: shadowCluster(reads, services) };
    const rehearsal = new Rehearsal(clients, { timing, clock: { ...clock, now: () => now }, scratch: () => store });
    await rehearsal.run(task("adopt"));
    await rehearsal.settle(task("sweep"));
    await rehearsal.settle(task("sweep"), task("drift"));
    return rehearsal;
  }
}

function withWrite(azure: ScratchCloud, write: Cloud["write"]): Cloud {
  return {
    get: (id) => azure.get(id),
    list: (collection) => azure.list(collection),
    poll: () => azure.poll(),
    zones: () => azure.zones(),
    write,
  };
}

/** A step that could not read Azure writes nothing, which shows nothing. */
async function requireReads(rehearsal: Rehearsal): Promise<void> {
  await rehearsal.facts().catch((error: unknown) => {
    throw new Untried("Berth's steps could not read Azure.", { cause: messageOf(error) });
  });
}

async function describeRequest(azure: ScratchCloud, id: string, body: object | undefined): Promise<string> {
  return `${id.split("/").at(-2)}/${lastName(id)}: ${describeWrite(await azure.get(id), body)}`;
}

/** Every Service has an endpoint on every node. */
function sliceOf(service: Service, nodes: readonly Node[]): EndpointSlice {
  const { metadata } = service;
  return {
    metadata: { ...metadata, uid: nameOf(service), labels: { [SERVICE_NAME_LABEL]: metadata.name } },
    endpoints: nodes.map((node) => ({ nodeName: node.metadata.name, conditions: { ready: true } })),
  };
}
