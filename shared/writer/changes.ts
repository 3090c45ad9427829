// What has to be stored, given the cluster's state as it is in the table and the writers as they are now.
import { mergeApplied } from "../state/codec/service-row.ts";
import { putWriterRow } from "../state/codec/writer-rows.ts";
import type { State } from "../state/documents.ts";
import type { AppliedState } from "../state/records.ts";
import type { Change } from "../state/rows.ts";
import { IDLE, type WaveState } from "../state/writer-state.ts";
import { equal, own, withKey } from "../util/data.ts";
import { isInvolved } from "./items.ts";
import type { KindWriter } from "./kind.ts";
import type { Writer } from "./writer.ts";

export interface WriterChanges {
  /** Services' rows come first: a write counts as recorded only once each of its Services is marked. */
  changes: Change[];
  /** The Services whose rows change. */
  services: string[];
  /** The cluster's state once the changes are stored. */
  stored: State;
}

/** `name` is the task's. */
export function writerChanges(
  stored: State,
  { collection }: KindWriter,
  name: string,
  writers: readonly Writer[],
  wave: WaveState,
): WriterChanges {
  const services = new Map(stored.services);
  const changedKeys = new Map<string, string[]>();
  const states = new Map(stored.writers[collection]);
  for (const writer of writers) {
    const { key, items, departed } = writer;
    const updates = [
      ...items.map(({ record, applied }) => [record.name, applied] as const),
      ...departed.map((service) => [service, undefined] as const),
    ];
    for (const [service, applied] of updates) {
      const record = services.get(service)!;
      if (equal(own<AppliedState>(record[collection], key), applied)) continue;
      services.set(service, { ...record, [collection]: withKey<AppliedState>(record[collection], key, applied) });
      changedKeys.set(service, [...(changedKeys.get(service) ?? []), key]);
    }
    if (isWorthKeeping(writer)) states.set(key, writer.state);
    else states.delete(key);
  }

  const changes = [...changedKeys].map(([service, keys]) =>
    mergeApplied(service, collection, services.get(service)![collection], keys),
  );
  const compactWave = { ...wave, recheck: wave.recheck?.length ? wave.recheck : undefined };
  const rowDiffers =
    !equal(compactWave, stored.waves[collection]) ||
    writers.some(({ key }) => !equal(states.get(key), stored.writers[collection].get(key)));
  if (rowDiffers) changes.push(putWriterRow(collection, name, { states, wave: compactWave }));
  return {
    changes,
    services: [...changedKeys.keys()],
    stored: {
      ...stored,
      services,
      writers: { ...stored.writers, [collection]: states },
      waves: { ...stored.waves, [collection]: compactWave },
    },
  };
}

/** In a wave, a resource that no Service uses is never read again, so its state would stay for ever. */
function isWorthKeeping({ kind, state, items }: Writer): boolean {
  const isAbandoned = kind.schedule.type === "waves" && state.status.type !== "polling" && !items.some(isInvolved);
  return !isAbandoned && !equal(state, IDLE);
}
