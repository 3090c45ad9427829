// From Services' records to each resource's batch items, and whether a writer has work to do for one.
import type { ClusterConfig } from "../config/config.ts";
import { type AddressLocks, addressLocksOf, NO_LOCKS } from "../rollout/address-locks.ts";
import { phaseOf } from "../rollout/phase.ts";
import { isSettled } from "../rollout/target.ts";
import { mayAttempt } from "../runner/backoff.ts";
import type { Attempt } from "../state/backoff.ts";
import type { AppliedState, ServiceRecord } from "../state/records.ts";
import { task, type Task } from "../state/tasks.ts";
import { fingerprint, memoize, own } from "../util/data.ts";
import type { BatchItem, KindWriter } from "./kind.ts";
import { goalFor, type PlanItem } from "./plan.ts";

/** By the key of the resource. A Service that neither desires nor has anything there is left out. */
export function batchItemsOf<Spec>(
  kind: KindWriter<Spec>,
  services: ReadonlyMap<string, ServiceRecord>,
  config: ClusterConfig,
  locks = addressLocksOf(services),
): Map<string, BatchItem<Spec>[]> {
  const byKey = new Map<string, BatchItem<Spec>[]>();
  const itemsOf = itemFinder(locks)(config)(kind);
  for (const record of services.values()) {
    for (const [key, item] of itemsOf(record)) {
      const items = byKey.get(key);
      if (items === undefined) byKey.set(key, [item as BatchItem<Spec>]);
      else items.push(item as BatchItem<Spec>);
    }
  }
  return byKey;
}

/** Most records are the same from one run to the next, so their items are worked out once. */
const itemFinder = memoize((locks: AddressLocks) =>
  memoize((config: ClusterConfig) =>
    memoize((kind: KindWriter) => memoize((record: ServiceRecord) => itemsByKey(kind, record, config, locks))),
  ),
);

function itemsByKey(
  kind: KindWriter,
  record: ServiceRecord,
  config: ClusterConfig,
  locks: AddressLocks,
): [string, BatchItem][] {
  const phase = phaseOf(record, config, locks);
  const desired = kind.desired(record, phase, config, locks);
  const applied: Record<string, AppliedState> = record[kind.collection];
  return [...new Set([...Object.keys(applied), ...Object.keys(desired)])].flatMap((key): [string, BatchItem][] => {
    const item = { record, applied: own(applied, key), desired: own(desired, key) };
    return isInvolved(item)
      ? [[key, { ...item, deferred: kind.isDeferred?.(item, key, { phase, locks, config }) }]]
      : [];
  });
}

/** One Service's items and the tasks that write them, as if no other Service were in its way. */
export function ownItemsOf(
  kinds: readonly KindWriter[],
  record: ServiceRecord,
  config: ClusterConfig,
): { task: Task; item: BatchItem }[] {
  const alone = new Map([[record.name, record]]);
  return kinds.flatMap((kind) =>
    [...batchItemsOf(kind, alone, config, NO_LOCKS)].map(([key, [item]]) => ({
      task: taskFor(kind, key),
      item: item!,
    })),
  );
}

export function taskFor({ step, schedule }: KindWriter, key: string): Task {
  return task(step, schedule.type === "each" ? key : "");
}

export function isInvolved({ desired, applied }: BatchItem): boolean {
  return desired !== undefined || applied !== undefined;
}

export function attemptOf({ desired, record }: BatchItem): Attempt {
  return { inputs: fingerprint(desired), retryRequestedAt: record.claim.retryRequestedAt };
}

export function isBackingOff(item: BatchItem, now: number): boolean {
  return item.applied?.backoff !== undefined && !mayAttempt(item.applied.backoff, attemptOf(item), now);
}

/** Whether a worker that lost its lease might still create something for this Service. */
export function mayBeCreatedLate({ applied }: BatchItem, now: number): boolean {
  return (applied?.watchUntil ?? 0) > now;
}

const isItemSettled = memoize(({ applied, desired }: BatchItem) => isSettled(applied, desired));

/** Whether the writer has something to do for this Service, and may try now. */
export function isBehind(item: BatchItem, now: number): boolean {
  const watchEnded = item.applied?.watchUntil !== undefined && !mayBeCreatedLate(item, now);
  return (watchEnded || !isItemSettled(item)) && !isBackingOff(item, now) && !item.deferred;
}

export function desiredItem<Spec>({ record, applied, desired }: BatchItem<Spec>): PlanItem<Spec> {
  return { record, applied, goal: goalFor(desired) };
}
