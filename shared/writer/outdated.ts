// Other steps cannot see a write until it is stored, and may have decided otherwise meanwhile. Where that can do harm,
// the driver reads the records again between storing the write and sending it.
import type { State } from "../state/documents.ts";
import type { AppliedState, ServiceRecord } from "../state/records.ts";
import { pendingWriteOf } from "../state/writer-state.ts";
import { equal, own } from "../util/data.ts";
import { batchItemsOf } from "./items.ts";
import type { BatchItem, KindWriter } from "./kind.ts";
import { itemOf, type Writer } from "./writer.ts";

/** From reading the records to storing the decision. A longer time may have seen a change made and undone. */
const SLOW_DECISION_MS = 1000;

function writtenItemsOf(writer: Writer): BatchItem[] {
  return pendingWriteOf(writer.state)?.items.map(({ service }) => itemOf(writer, service)) ?? [];
}

export function mayBeOutdated(kind: KindWriter, writer: Writer, decisionMs: number): boolean {
  return (
    decisionMs > SLOW_DECISION_MS || writtenItemsOf(writer).some((item) => kind.racesWithOthers?.(item, writer.key))
  );
}

/** Whether the writer's stored write must not be sent, now that the records are `services`. */
export function isOutdated(kind: KindWriter, writer: Writer, services: State["services"]): boolean {
  const { key, config } = writer;
  const itemsGiven = (records: State["services"]): Map<string, BatchItem> =>
    new Map(
      batchItemsOf(kind, records, config)
        .get(key)
        ?.map((item) => [item.record.name, item]),
    );
  const written = writtenItemsOf(writer);
  const current = itemsGiven(services);
  if (written.some((item) => hasGoneBack(item, current.get(item.record.name)))) return true;

  const racing = written.filter((item) => kind.racesWithOthers?.(item, key));
  if (racing.length === 0) return false;
  const givenOthers = itemsGiven(withoutDecision(kind, writer, services));
  return racing.some((item) => mustNowWait(item, givenOthers.get(item.record.name)));
}

/** The records less all that this decision stored. Withdrawing it undoes that, so only what others did may count. */
function withoutDecision({ collection }: KindWriter, writer: Writer, services: State["services"]): State["services"] {
  const records = new Map(services);
  const appliedOf = (record: ServiceRecord | undefined): AppliedState | undefined =>
    own<AppliedState>(record?.[collection], writer.key);
  for (const { record } of writer.items)
    if (!equal(appliedOf(services.get(record.name)), appliedOf(record))) records.set(record.name, record);
  return records;
}

/** A Service that has been edited back to its applied spec may have been reported Ready, and the write would interrupt it. */
function hasGoneBack(before: BatchItem, now: BatchItem | undefined): boolean {
  const applied = before.applied?.spec;
  if (now === undefined || applied === undefined || equal(before.desired, applied)) return false;
  return now.record.claim.changedAt !== before.record.claim.changedAt && equal(now.desired, applied);
}

function mustNowWait(before: BatchItem, now: BatchItem | undefined): boolean {
  return !equal(now?.desired, before.desired) || (now?.deferred === true && !before.deferred);
}
