// The driver's reads from Azure: the pending write's operation, the resource, and what else its kind looks up.
import { failureKindOf } from "../azure/errors.ts";
import { faultOf, httpStatusOf } from "../azure/failure.ts";
import { lastName } from "../azure/ids.ts";
import { type Resource, stateOf } from "../azure/resources.ts";
import type { Cloud, Run } from "../ports.ts";
import { momentOf } from "../runner/records.ts";
import type { State } from "../state/documents.ts";
import type { PendingWrite } from "../state/writer-state.ts";
import { afterAccepted, afterPollFailure } from "./answers.ts";
import { desiredItem } from "./items.ts";
import type { Observation } from "./kind.ts";
import type { Schedule } from "./schedule.ts";
import type { Writer } from "./writer.ts";

export type ResourceReader = (writer: Writer) => Promise<Resource | undefined>;

/** Up to this many resources of one collection are read one by one. */
const FEW = 4;
/** ARM returns about this many resources in each page of a list. */
const PAGE_SIZE = 100;

/** Reads a few resources one by one, and many by listing their collection once. */
export function resourceReader({ cloud }: Run, { writers, due }: Schedule): ResourceReader {
  const collectionOf = (writer: Writer): string => writer.kind.idOf(writer).replace(/\/[^/]+$/, "");
  const byCollection = Map.groupBy(due, (writer) => collectionOf(writer).toLowerCase());
  const lists = new Map<string, Promise<Map<string, Resource>>>();
  const list = async (collection: string): Promise<Map<string, Resource>> =>
    new Map((await cloud.list(collection)).map((live) => [live.name.toLowerCase(), live]));

  return async (writer) => {
    const [id, key] = [writer.kind.idOf(writer), collectionOf(writer).toLowerCase()];
    if (byCollection.get(key)!.length <= Math.max(FEW, writers.length / PAGE_SIZE)) return cloud.get(id);
    if (!lists.has(key)) lists.set(key, list(collectionOf(writer)));
    return (await lists.get(key))?.get(lastName(id).toLowerCase());
  };
}

/** Finds out whether a running operation has ended. `readLive` then gives the resource as it is afterwards. */
export async function followWrite(
  run: Run,
  state: State,
  writer: Writer,
  read: ResourceReader,
): Promise<{ writer: Writer; readLive: () => Promise<Resource | undefined> }> {
  const { status } = writer.state;
  if (status.type !== "polling") return { writer, readLive: () => read(writer) };
  if (writer.kind.schedule.type === "waves") {
    // One list can show a whole wave complete, which saves polling each of its operations.
    const live = await read(writer);
    if (showsWriteDone(writer, status.write, await lookUp(run, state, writer, live)))
      return { writer: afterAccepted(writer, undefined), readLive: async () => live };
  }
  const readLive = (): Promise<Resource | undefined> => run.cloud.get(writer.kind.idOf(writer));
  try {
    return { writer: afterAccepted(writer, await run.cloud.poll(status.operation)), readLive };
  } catch (error) {
    return { writer: afterPollFailure(writer, faultOf(error), momentOf(run)), readLive };
  }
}

function showsWriteDone({ kind, items }: Writer, write: PendingWrite, observation: Observation): boolean {
  const { live } = observation;
  if (stateOf(live) !== "settled" || live?.etag === write.etag) return false;
  const { outcomes } = kind.plan(observation, items.map(desiredItem));
  return [...outcomes.values()].every(({ differences }) => differences.length === 0);
}

export async function lookUp(
  { cloud, config }: Run,
  state: State,
  writer: Writer,
  live: Resource | undefined,
): Promise<Observation> {
  const lookups = writer.kind.lookups?.(writer, live);
  const [zones, related] = await Promise.all([
    lookups?.zones ? cloud.zones() : [],
    listFirstReadable(cloud, lookups?.related ?? []),
  ]);
  return { config, state, key: writer.key, live, zones, related };
}

/** Empty if Berth may read none of the collections. */
export async function listFirstReadable(cloud: Cloud, collections: readonly string[]): Promise<Resource[]> {
  for (const collection of collections) {
    try {
      return await cloud.list(collection);
    } catch (error) {
      const fault = faultOf(error);
      const isBarred = failureKindOf(fault) === "rejected" || [403, 501].includes(httpStatusOf(fault) ?? 0);
      if (!isBarred) throw error;
    }
  }
  return [];
}
