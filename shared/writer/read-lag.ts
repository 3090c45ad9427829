// ARM can answer 404, or leave a resource out of a list, for a while after its creation, even after one read has shown
// it. Taking that for a deletion would leak the resource, or take a working address away. So each Service's applied
// state says since when the resource is known to exist, and its absence counts only once that is long enough ago.
import { NOT_YET_VISIBLE } from "../azure/error-table.ts";
import type { AzureFault } from "../azure/failure.ts";
import type { Moment } from "../runner/backoff.ts";
import { amendItems, backOffReads, withState, type Writer } from "./writer.ts";

export const UNSEEN: AzureFault = {
  type: "response",
  status: 404,
  code: NOT_YET_VISIBLE,
  text: "Azure says that the resource does not exist, but it was created or first seen a short while ago.",
};

function knownSince({ kind, config, items }: Writer): number | undefined {
  const times = items.flatMap(({ applied }) =>
    applied?.existsSince === undefined || kind.isAboutFormer?.(applied, config) ? [] : applied.existsSince,
  );
  return times.length === 0 ? undefined : times.reduce((latest, time) => Math.max(latest, time));
}

function lagEndsAt(writer: Writer, { timing }: Moment): number {
  return (knownSince(writer) ?? -Infinity) + timing.readLagSeconds * 1000;
}

export function readsMayLag(writer: Writer, moment: Moment): boolean {
  return moment.now < lagEndsAt(writer, moment);
}

export function withExistsSince(writer: Writer, existsSince: number | undefined): Writer {
  return amendItems(writer, ({ applied }) => (applied?.existsSince === existsSince ? undefined : { existsSince }));
}

/** A Service that joins a new resource gets the same time, since the others may leave it. */
export function noteSeen(writer: Writer, moment: Moment): Writer {
  const since = knownSince(writer);
  const isLongKnown = since !== undefined && !readsMayLag(writer, moment);
  return isLongKnown ? writer : withExistsSince(writer, since ?? moment.now);
}

/** The last of these reads comes when the lag is over, so that a real deletion is repaired no later than it must be. */
export function readAgainLater(writer: Writer, moment: Moment): Writer {
  const later = backOffReads(writer, UNSEEN, moment);
  const backoff = later.state.readBackoff!;
  const notBefore = Math.min(backoff.notBefore, lagEndsAt(writer, moment));
  return withState(later, { readBackoff: { ...backoff, notBefore } });
}
