// The writer's state machine: what each answer from Azure means for the pending write, and who is blamed if it failed.
import { failureKindOf } from "../azure/errors.ts";
import type { AzureFault, Failure } from "../azure/failure.ts";
import { type Operation, type Resource, stateOf } from "../azure/resources.ts";
import { backOff, type Moment } from "../runner/backoff.ts";
import { STALE_WORKER_MS } from "../state/tasks.ts";
import {
  ITSELF,
  type PendingWrite,
  pendingWriteOf,
  type SentItem,
  targetStateOf,
  withTarget,
} from "../state/writer-state.ts";
import { sortedSet } from "../util/data.ts";
import { listSome, mentions } from "../util/text.ts";
import { desiredItem } from "./items.ts";
import type { BatchItem, Observation } from "./kind.ts";
import { noteSeen, readAgainLater, readsMayLag, withExistsSince } from "./read-lag.ts";
import {
  amendItems,
  backOffReads,
  backOffWrites,
  failureFrom,
  itemOf,
  withFailure,
  withState,
  type Writer,
} from "./writer.ts";

/** After this many failed operations in a row, the cause is looked for among the Services. */
const FAILED_OPERATIONS_BEFORE_BLAME = 2;

/** A look this close to a poll would tell no more than the poll does. */
const MIN_LOOK_GAP_MS = 500;

const LEFT_FAILED: AzureFault = {
  type: "operationFailed",
  code: "InternalOperationError",
  text: "The resource was left in the Failed state.",
};
const BUSY: AzureFault = {
  type: "response",
  status: 409,
  code: "AnotherOperationInProgress",
  text: "Another operation is running.",
};

/** Azure accepted the write or answered a poll. Without an operation to poll, the write is complete. */
export function afterAccepted(writer: Writer, operation: Operation | undefined, { now }: Moment): Writer {
  const write = pendingWriteOf(writer.state);
  if (write === undefined) return writer;
  if (operation === undefined)
    return afterSuccess(extendBackoffs(noteExistence(writer, write, now), write, now), write);
  const everyMs = write.target === ITSELF ? writer.kind.lookEveryMs : undefined;
  return withState(writer, { status: { type: "polling", write, operation: withEarlyLook(operation, everyMs, now) } });
}

function withEarlyLook(operation: Operation, everyMs: number | undefined, now: number): Operation {
  if (everyMs === undefined) return operation;
  const { startedAt, pollAt } = operation;
  const lookAt = startedAt + everyMs * (1 + Math.floor(Math.max(0, now - startedAt) / everyMs));
  const isApart = lookAt >= now + MIN_LOOK_GAP_MS && lookAt + MIN_LOOK_GAP_MS <= pollAt;
  return isApart ? { ...operation, pollAt: lookAt, notBefore: pollAt } : operation;
}

function creates({ target, etag }: PendingWrite): boolean {
  return target === ITSELF && etag === undefined;
}

function noteExistence(writer: Writer, write: PendingWrite, now: number): Writer {
  if (write.target === ITSELF && write.deletes) return withExistsSince(writer, undefined);
  return creates(write) ? withExistsSince(writer, now) : writer;
}

/**
 * The time that a Service's fallback took to write does not count toward its backoff. Slow operations would otherwise
 * keep the resource busy or Failed without a break, and nothing that refers to it could be written.
 */
function extendBackoffs(writer: Writer, write: PendingWrite, now: number): Writer {
  const { status } = writer.state;
  if (status.type !== "polling") return writer;
  const fellBack = new Set(write.items.filter(({ fallbackLevel }) => fallbackLevel > 0).map(({ service }) => service));
  return amendItems(writer, ({ record, applied }) => {
    const backoff = fellBack.has(record.name) ? applied?.backoff : undefined;
    return backoff && { backoff: { ...backoff, notBefore: backoff.notBefore + now - status.operation.startedAt } };
  });
}

function afterSuccess(writer: Writer, write: PendingWrite): Writer {
  const state = withTarget({ ...writer.state, status: { type: "answered" } }, write.target, {
    backoff: undefined,
    matched: write.inputs,
  });
  const done = { ...writer, state, succeeded: write };
  if (write.target !== ITSELF) return done;

  const sent = new Map(write.items.map((item) => [item.service, item]));
  const wasRetried = ({ record, applied }: BatchItem): boolean =>
    sent.get(record.name)?.fallbackLevel === 0 && applied?.backoff !== undefined;
  const suspects = state.suspects?.filter((service) => !sent.has(service));
  const cleared = withState(done, { suspects: suspects?.length ? suspects : undefined, restoreRejected: undefined });
  // The write carried these Services' desired specs and succeeded, so they must not fall back to their older ones.
  if (write.purpose !== "change")
    return amendItems(cleared, (item) => (wasRetried(item) ? { backoff: undefined } : undefined));
  if (!writer.items.some(wasRetried)) return cleared;
  // One retry has worked, so the cause may be gone for the others too.
  return withState(cleared, { retryBatchSize: Math.min((state.retryBatchSize ?? 1) * 2, writer.items.length) });
}

export function afterPollFailure(writer: Writer, fault: AzureFault, moment: Moment): Writer {
  const write = pendingWriteOf(writer.state);
  if (write === undefined || fault.type === "operationFailed") return afterWriteFailure(writer, fault, moment);
  if (failureKindOf(fault) === "throttled") return backOffReads(writer, fault, moment);
  // The operation cannot be read, so the resource itself has to show what became of the write.
  return withState(writer, { status: { type: "recorded", write } });
}

/** The write was refused, got no answer, or its operation failed. */
export function afterWriteFailure(writer: Writer, fault: AzureFault, moment: Moment): Writer {
  const write = pendingWriteOf(writer.state);
  if (write === undefined) return writer;
  const failure = failureFrom(writer, fault);
  // With no answer it may yet arrive, so it stays recorded until the next read.
  if (fault.type === "noAnswer") return backOffWrites(writer, write, failure, moment);

  // A creation whose operation fails leaves a Failed resource behind.
  const leavesResource = fault.type === "operationFailed" && creates(write);
  const answered = withState(leavesResource ? withExistsSince(writer, moment.now) : writer, {
    status: { type: "answered" },
  });
  const suspects = narrowed(suspectsOf(writer, write, failure), writer.state.suspects);
  const [culprit] = suspects;
  if (culprit === undefined) {
    const wasRestoring = write.purpose !== "change" && failure.kind === "rejected";
    const restoreRejected = wasRestoring ? write.purpose === "restore" || undefined : writer.state.restoreRejected;
    return backOffWrites(withState(answered, { restoreRejected }), write, failure, moment);
  }
  const searching = withState(answered, {
    retryBatchSize: undefined,
    suspects: suspects.length > 1 ? suspects.map(({ service }) => service) : undefined,
  });
  return suspects.length > 1 ? withFailure(searching, { failure }) : blame(searching, culprit, failure, moment);
}

/**
 * Suspects whose changes depend on each other cannot be sent apart, and the search would repeat the same write without
 * a pause. So if all the earlier suspects were in this write again, the last item, which completed it, takes the blame.
 */
function narrowed(suspects: SentItem[], earlier: readonly string[] | undefined): SentItem[] {
  const madeNoProgress = earlier?.every((name) => suspects.some(({ service }) => service === name)) ?? false;
  return madeNoProgress ? suspects.slice(-1) : suspects;
}

/** The items that may have caused the failure: those that Azure's message names, or else all. None if it is no Service's fault. */
function suspectsOf(writer: Writer, write: PendingWrite, failure: Failure): SentItem[] {
  const items = new Map(writer.items.map((item) => [item.record.name, item]));
  const sent = write.items.filter(({ service }) => items.has(service));
  const { state, kind } = writer;
  // An operation that keeps ending in a server error may be failing on one Service's spec.
  const keepsFailing =
    failure.kind === "unavailable" &&
    failure.azure?.type === "operationFailed" &&
    ((targetStateOf(state, ITSELF).backoff?.attempts ?? 0) >= FAILED_OPERATIONS_BEFORE_BLAME ||
      state.suspects !== undefined ||
      sent.every(({ service }) => items.get(service)?.applied?.backoff !== undefined));
  const carriesSpecs = write.target === ITSELF && write.purpose === "change";
  if (!carriesSpecs || (failure.kind !== "rejected" && !keepsFailing)) return [];

  const isNamed = ({ service }: SentItem): boolean =>
    kind.clues?.(items.get(service)!, writer).some((clue) => mentions(failure.azure?.text ?? "", clue)) ?? false;
  const named = sent.filter(isNamed);
  return named.length > 0 ? named : sent;
}

/** Gives one Service a backoff of its own, and moves it to its next fallback level. */
export function blame(writer: Writer, sent: SentItem, failure: Failure, moment: Moment): Writer {
  const item = itemOf(writer, sent.service);
  const before = item.applied?.backoff;
  // The server errors so far were counted against the resource. The count passes to the Service that causes them.
  const inherited =
    failure.kind === "unavailable" && before === undefined ? targetStateOf(writer.state, ITSELF).backoff : undefined;
  const state = inherited === undefined ? writer.state : withTarget(writer.state, ITSELF, { backoff: undefined });
  // A failed fallback is not another attempt at the desired spec, and does not lengthen its wait.
  const backoff =
    sent.fallbackLevel > 0 && before !== undefined ? before : backOff(before ?? inherited, failure, sent, moment);

  const known = item.applied?.abandoned ?? [];
  const faulted = writer.kind.valuesToAbandon?.(item, { ...backoff, failure }, writer.key) ?? [];
  const abandoned = sortedSet([...known, ...faulted]);
  // The fallbacks are made from the abandoned values, so with a new one they are tried again from the first.
  const fallbackLevel = abandoned.length > known.length ? 1 : sent.fallbackLevel + 1;
  const shown = backoff === before ? backoff.failure : naming(backoff.failure, faulted);
  const change = {
    backoff: { ...backoff, failure: shown, fallbackLevel },
    abandoned: abandoned.length > 0 ? abandoned : undefined,
  };
  const blamed = amendItems({ ...writer, state }, (one) => (one === item ? change : undefined));
  return withFailure(blamed, { failure, service: sent.service, ...(sent.fallbackLevel === 0 && { backoff }) });
}

/** Azure's own text is kept out of a Service's status, so this is how its owner learns which value is at fault. */
function naming(failure: Failure, values: readonly string[]): Failure {
  const named = values.filter((value) => mentions(failure.azure?.text ?? "", value));
  return named.length === 0 ? failure : { ...failure, message: `${failure.message} Azure names ${listSome(named)}.` };
}

/** A read says nothing yet if an operation is running, or if it misses a resource that may be too new to show. */
export function isConclusive(writer: Writer, live: Resource | undefined, moment: Moment): boolean {
  return live === undefined ? !readsMayLag(writer, moment) : stateOf(live) !== "busy";
}

/** After a read that is not conclusive. */
export function awaitRead(writer: Writer, live: Resource | undefined, moment: Moment): Writer {
  return live === undefined ? readAgainLater(writer, moment) : backOffReads(writer, BUSY, moment);
}

/** Takes in a conclusive read of the resource. The writer is idle afterwards. */
export function observe(writer: Writer, live: Resource | undefined, moment: Moment): Writer {
  const write = pendingWriteOf(writer.state);
  const seen = live === undefined ? withExistsSince(writer, undefined) : noteSeen(writer, moment);
  const resolved = write === undefined ? seen : resolveUnanswered(seen, write, live, moment);
  const { unconfirmedEtag } = resolved.state;
  return withState(resolved, {
    status: { type: "idle" },
    unconfirmedEtag: unconfirmedEtag === live?.etag ? unconfirmedEtag : undefined,
  });
}

/** Nobody saw how this write ended: the worker that recorded it may have died, or may be about to send it. */
function resolveUnanswered(writer: Writer, write: PendingWrite, live: Resource | undefined, moment: Moment): Writer {
  const hasArrived = write.etag !== live?.etag;
  // A creation carries no If-Match, so no later write can make it fail. All Berth can do is watch for its result.
  const mayCreateLate = write.target !== ITSELF || (!hasArrived && live === undefined);
  const watched = new Set(mayCreateLate ? write.items.map(({ service }) => service) : []);
  const watching = amendItems(writer, ({ record }) =>
    watched.has(record.name) ? { watchUntil: moment.now + STALE_WORKER_MS } : undefined,
  );
  if (!hasArrived) return withState(watching, { unconfirmedEtag: write.etag });
  return stateOf(live) === "failed" ? afterWriteFailure(watching, LEFT_FAILED, moment) : watching;
}

export function showsWriteDone({ kind, items, state }: Writer, observation: Observation): boolean {
  const { live } = observation;
  if (stateOf(live) !== "settled" || live?.etag === pendingWriteOf(state)?.etag) return false;
  const { outcomes } = kind.plan(observation, items.map(desiredItem));
  return [...outcomes.values()].every(({ differences }) => differences.length === 0);
}
