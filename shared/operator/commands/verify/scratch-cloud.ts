// Azure inside the scratch group, through Berth's own adapter. A write returns when it is complete, and a read waits
// for what was just created to show.
import { type AzureFault, CloudError, httpStatusOf } from "../../../azure/failure.ts";
import { lastName } from "../../../azure/ids.ts";
import { named, type Operation, type Resource, stateOf } from "../../../azure/resources.ts";
import type { ClusterConfig } from "../../../config/config.ts";
import type { Cloud, Receipt } from "../../../ports.ts";
import { startsWithName } from "../../../util/text.ts";
import type { ArmSession } from "./session.ts";

/** How many pieces the id of a top-level resource splits into. */
const PARENT_SEGMENTS = 9;
const LAG_MS = 5 * 60_000;
const LOOK_GAP_MS = 2000;
/** An Azure policy may change a new resource between a read and the write that is based on it. */
const TRIES_WITH_FRESH_ETAG = 3;

export interface ScratchParts {
  config: ClusterConfig;
  cloud: Cloud;
  session: ArmSession;
  /** The lower-case ids of the resources that were written and not deleted, without child resources. */
  existing: Set<string>;
}

export class ScratchCloud implements Cloud {
  readonly config: ClusterConfig;
  readonly #parts: ScratchParts;
  readonly #assumption: string;

  /** Its operations are reported under `assumption`. */
  constructor(parts: ScratchParts, assumption: string) {
    this.config = parts.config;
    this.#parts = parts;
    this.#assumption = assumption;
  }

  /** Waits for any operation on the resource to end. A child is read from its parent, as Berth does. */
  async get<T extends Resource>(id: string): Promise<T | undefined> {
    const segments = id.split("/");
    const [list = "", child] = segments.slice(PARENT_SEGMENTS);
    if (child === undefined) return this.#read<T>(id, (live) => stateOf(live) !== "busy");
    const parent = await this.get<Resource<Record<string, T[] | undefined>>>(
      segments.slice(0, PARENT_SEGMENTS).join("/"),
    );
    return named(parent?.properties[list], child);
  }

  list<T extends Resource>(collection: string): Promise<T[]> {
    const { cloud, existing } = this.#parts;
    // What is created while the list is read need not be in it, nor what is deleted meanwhile.
    const expected = [...existing].filter((id) => startsWithName(id, `${collection}/`));
    const isCurrent = (listed: T[]): boolean =>
      expected.every((id) => !existing.has(id) || named(listed, lastName(id)) !== undefined);
    return this.#readUntil(collection, () => cloud.list<T>(collection), isCurrent);
  }

  /** As it is now, even in the middle of an operation. */
  peek<T extends Resource>(id: string): Promise<T | undefined> {
    return this.#read<T>(id, () => true);
  }

  zones(): Promise<string[]> {
    return this.#parts.session.request(() => this.#parts.cloud.zones());
  }

  async write(id: string, body: object | undefined, etag: string | undefined): Promise<Receipt> {
    const finish = await this.start(id, body, etag);
    return finish();
  }

  /** `write` leaves no operation to poll. */
  async poll(): Promise<undefined> {
    return undefined;
  }

  /** Resolves once Azure has accepted the write, to a function that waits for its end. */
  async start(
    id: string,
    body: object | undefined,
    etag: string | undefined,
    mayRepeat?: (fault: AzureFault) => boolean,
  ): Promise<() => Promise<Receipt>> {
    const { cloud, session, existing } = this.#parts;
    const resource = this.#pathInGroup(id);
    const label = { assumption: this.#assumption, method: body === undefined ? "DELETE" : "PUT", resource } as const;
    let wasAbsent = false;
    const send = async (): Promise<Operation | undefined> => {
      const receipt = await cloud.write(id, body, etag);
      wasAbsent = receipt.wasAbsent === true;
      return receipt.operation;
    };
    const finish = await session.start(label, send, mayRepeat);
    if (body === undefined) existing.delete(id.toLowerCase());
    return async () => {
      await finish();
      if (body !== undefined && id.split("/").length === PARENT_SEGMENTS) existing.add(id.toLowerCase());
      return { operation: undefined, remaining: undefined, wasAbsent };
    };
  }

  /** Writes what `bodyFor` makes of the live resource, on condition of its ETag, and reads it back. */
  async put<T extends Resource>(id: string, bodyFor: (live: T | undefined) => object): Promise<T> {
    await this.#change<T>(id, bodyFor);
    const live = await this.get<T>(id);
    if (live === undefined) throw new Error(`${lastName(id)} is missing after a PUT that succeeded.`);
    return live;
  }

  async delete(id: string): Promise<void> {
    await this.#change(id, () => undefined);
  }

  async #change<T extends Resource>(id: string, bodyFor: (live: T | undefined) => object | undefined): Promise<void> {
    for (let tries = 1; ; tries++) {
      const live = await this.get<T>(id);
      const body = bodyFor(live);
      try {
        if (live !== undefined || body !== undefined) await this.write(id, body, live?.etag);
        return;
      } catch (error) {
        const isStale = error instanceof CloudError && httpStatusOf(error.fault) === 412;
        if (!isStale || tries === TRIES_WITH_FRESH_ETAG) throw error;
      }
    }
  }

  #read<T extends Resource>(id: string, isWanted: (live: T) => boolean): Promise<T | undefined> {
    const { cloud, existing } = this.#parts;
    const isCurrent = (live: T | undefined): boolean =>
      live === undefined ? !existing.has(id.toLowerCase()) : isWanted(live);
    return this.#readUntil(id, () => cloud.get<T>(id), isCurrent);
  }

  async #readUntil<T>(id: string, read: () => Promise<T>, isCurrent: (answer: T) => boolean): Promise<T> {
    const { session } = this.#parts;
    const deadline = session.clock.now() + LAG_MS;
    for (;;) {
      const answer = await session.request(read);
      if (isCurrent(answer)) return answer;
      if (session.clock.now() > deadline) {
        const text = `Reads of ${lastName(id)} do not show its last write complete after ${LAG_MS / 60_000} minutes.`;
        throw new CloudError({ type: "noAnswer", code: "ReadTimedOut", text });
      }
      await session.sleep(LOOK_GAP_MS);
    }
  }

  /** Every write passes here, so none can leave the scratch group, whatever a planner makes of Azure's answers. */
  #pathInGroup(id: string): string {
    const { subscriptionId, resourceGroup } = this.config.azure;
    const prefix = `/subscriptions/${subscriptionId}/resourceGroups/${resourceGroup}/providers/Microsoft.Network/`;
    if (!startsWithName(id, prefix)) throw new Error(`${id} is outside the scratch group, and is not written.`);
    return id.slice(prefix.length);
  }
}
