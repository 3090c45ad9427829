// The one driver of every write to Azure. For each resource that is due it reads, decides, stores the decision, and
// only then sends it. A run makes at most one write to a resource; whatever arrives meanwhile goes into the next.
import pLimit from "p-limit";
import { isBrokenReference } from "../azure/errors.ts";
import { faultOf } from "../azure/failure.ts";
import type { Resource } from "../azure/resources.ts";
import type { Run, WaveRequest } from "../ports.ts";
import { momentOf, readState, type WakeDue } from "../runner/records.ts";
import { writerRowFrom, writerRowKey } from "../state/codec/writer-rows.ts";
import type { State } from "../state/documents.ts";
import { task } from "../state/tasks.ts";
import { IDLE, pollTimeOf, type WriterState } from "../state/writer-state.ts";
import { equal } from "../util/data.ts";
import { afterAccepted, awaitRead, isConclusive, observe, showsWriteDone } from "./answers.ts";
import { writerChanges } from "./changes.ts";
import { showOutages } from "./children.ts";
import { decide, type Decision } from "./decide.ts";
import { lookUp, poll, readAlone, resourceReader, type ResourceReader } from "./driver-reads.ts";
import { removeRequests } from "./driver-rechecks.ts";
import { CONNECTIONS, logFailures, send } from "./driver-writes.ts";
import type { KindWriter } from "./kind.ts";
import { isOutdated, mayBeOutdated } from "./outdated.ts";
import {
  countRunning,
  hasNewWork,
  isWaveFull,
  NEXT_WAVE_MS,
  nextRunOf,
  rechecksOf,
  roomInWave,
  scheduleRun,
} from "./schedule.ts";
import { backOffReads, mayRead, showResourceErrors, type Writer } from "./writer.ts";

/** A wake is left to the next poll only if that is this near, since a pool may lose its last node meanwhile. */
const NEAR_POLL_MS = 30_000;
/** About how long a task waits while other clusters fill the wave. Many may be waiting, so each asks seldom. */
const CROWDED_OUT_MS = 8000;

export async function drive(kind: KindWriter, run: Run, wakeDue: WakeDue): Promise<number | undefined> {
  const { config, clock, name } = run;
  const pollAt = await runningUntil(kind, run);
  if (pollAt > clock.now() && pollAt <= clock.now() + NEAR_POLL_MS) return pollAt;
  const state = await readState(run);
  if (state === undefined) return undefined;

  const startedAt = clock.now();
  const schedule = scheduleRun(kind, name, state, config, startedAt);
  const writers = new Map(schedule.writers.map((writer) => [writer.key, writer]));
  let { wave } = schedule;
  let stored = state;
  const changed = new Set<string>();
  async function store(): Promise<void> {
    const next = writerChanges(stored, kind, name, [...writers.values()], wave);
    await run.commit(next.changes);
    for (const service of next.services) changed.add(service);
    stored = next.stored;
  }

  const limit = pLimit(CONNECTIONS);
  const read = resourceReader(run, schedule);
  const decisions: ReadResult[] = [];
  const decideFor = async (due: readonly Writer[]): Promise<void> => {
    decisions.push(...(await limit.map(due, (writer) => readAndDecide(run, state, writer, read, startedAt))));
    for (const { writer } of decisions) writers.set(writer.key, writer);
  };
  await decideFor(schedule.first);
  // Only the polls show how many operations have ended, and so how many more may start.
  const decided = decisions.filter(({ type }) => type === "write").length;
  const ownRoom = Math.min(
    roomInWave(kind, [...writers.values()], decided, wave, clock.now()),
    schedule.waiting.length,
  );
  const running = countRunning([...writers.values()]) + decided;
  const counts = { wasRunning: countRunning(schedule.writers), running, wanted: running + ownRoom };
  const room = Math.min(ownRoom, (await shareOfWave(kind, run, counts)) - running);
  await decideFor(schedule.waiting.slice(0, room));
  const checked = new Set(decisions.filter(({ type }) => type !== "wait").map(({ writer }) => writer.key));
  wave = { ...wave, recheck: wave.recheck?.filter((key) => !checked.has(key)) };

  const writes = decisions.filter((decision) => decision.type === "write");
  await returnUnusedShare(kind, run, running + room, running + writes.length - decided);
  if (writes.length > 0) await store();
  const withdrawn = await keysOfOutdated(kind, run, writes, startedAt);
  for (const writer of schedule.writers) if (withdrawn.has(writer.key)) writers.set(writer.key, writer);
  const toSend = writes.filter(({ writer }) => !withdrawn.has(writer.key));
  await limit.map(toSend, async (decision) => {
    const { writer, receipt } = await send(run, decision);
    const remaining = receipt.remaining;
    writers.set(writer.key, writer);
    if (remaining !== undefined && kind.schedule.type === "waves")
      wave = { ...wave, budget: { remaining, at: clock.now() } };
  });
  for (const writer of writers.values()) {
    logFailures(run, writer);
    // The drift pass finds the missing or Failed resource that this one refers to, and wakes its writer.
    if (writer.failures.some(({ failure }) => isBrokenReference(failure))) run.wake(task("drift"));
    const isHeldUp = writer.failures.length > 0 || !mayRead(writer, clock.now());
    writers.set(
      writer.key,
      showOutages(isHeldUp ? showResourceErrors(writer, clock.now()) : writer, state, clock.now()),
    );
  }
  await store();
  await removeRowIfEmpty(kind, run, stored);
  await removeRequests(run, rechecksOf(kind, state));

  const stateIn = ({ writers: all }: State): WriterState | undefined => all[kind.collection].get(name);
  run.wake(...(kind.tasksAfterRun?.(stateIn(state), stateIn(stored)) ?? []));
  if (changed.size > 0 || !equal(stateIn(state)?.foreignUsage, stateIn(stored)?.foreignUsage)) {
    const after = await wakeDue(run, { ...stored, services: state.services }, [...changed]);
    if (hasNewWork(kind, name, [...writers.values()], after, config, clock.now())) return clock.now();
  }
  if (withdrawn.size > 0) return clock.now();
  // A full wave gets room only from a poll, which has its own time.
  const mayStartMore = schedule.waiting.length > room && !isWaveFull(kind, [...writers.values()]);
  const isCrowdedOut = room === 0 && ownRoom > 0;
  const gap = isCrowdedOut ? Math.round(CROWDED_OUT_MS * (0.5 + run.random())) : NEXT_WAVE_MS;
  return nextRunOf([...writers.values()], mayStartMore ? startedAt + gap : undefined, startedAt);
}

async function keysOfOutdated(
  kind: KindWriter,
  run: Run,
  writes: readonly Decision[],
  startedAt: number,
): Promise<Set<string>> {
  const decisionMs = run.clock.now() - startedAt;
  const inDoubt = writes.map(({ writer }) => writer).filter((writer) => mayBeOutdated(kind, writer, decisionMs));
  const state = inDoubt.length > 0 ? await readState(run) : undefined;
  const outdated = state ? inDoubt.filter((writer) => isOutdated(kind, writer, state.services)) : [];
  return new Set(outdated.map(({ key }) => key));
}

/** How many operations the task may have running, given those of the other clusters in its subscription. */
async function shareOfWave(
  { step, schedule }: KindWriter,
  { sharedWaves }: Run,
  counts: Omit<WaveRequest, "step" | "size">,
): Promise<number> {
  const isShared = schedule.type === "waves" && schedule.per === "subscription" && sharedWaves !== undefined;
  return isShared ? sharedWaves({ step, size: schedule.size, ...counts }) : counts.wanted;
}

async function returnUnusedShare(kind: KindWriter, run: Run, given: number, used: number): Promise<void> {
  if (used < given)
    await shareOfWave(kind, run, { wasRunning: given, running: used, wanted: used, unused: given - used });
}

/** When the task's one operation is next polled. Reading this row alone spares the many wakes before then a full list. */
async function runningUntil({ collection, schedule }: KindWriter, run: Run): Promise<number> {
  const row = schedule.type === "each" ? await run.get(writerRowKey(collection, run.name)) : undefined;
  return pollTimeOf(row && writerRowFrom(row, collection).states.get(run.name)) ?? 0;
}

/** `wait` means that there was no conclusive read. */
type ReadResult = Decision | { type: "wait"; writer: Writer };

async function readAndDecide(
  run: Run,
  state: State,
  before: Writer,
  read: ResourceReader,
  startedAt: number,
): Promise<ReadResult> {
  let writer = before;
  // A slow answer may tell of any moment since the run began.
  const asked = { ...momentOf(run), now: startedAt };
  try {
    const { status } = writer.state;
    const wasPolling = status.type === "polling";
    // One list can show a whole wave's writes complete, which saves polling each of their operations.
    const readsFirst =
      wasPolling && (writer.kind.schedule.type === "waves" || status.operation.notBefore !== undefined);
    const listed = readsFirst ? await read(writer) : undefined;
    const isDone =
      readsFirst &&
      isConclusive(writer, listed, asked) &&
      showsWriteDone(writer, await lookUp(run, state, writer, listed));
    writer = isDone ? afterAccepted(writer, undefined, momentOf(run)) : await poll(run, writer);
    if (writer.state.status.type === "polling") return { type: "wait", writer };
    const readAfresh = (): Promise<Resource | undefined> => (wasPolling ? readAlone(run, writer) : read(writer));
    const live = isDone ? listed : await readAfresh();
    if (!isConclusive(writer, live, asked)) return { type: "wait", writer: awaitRead(writer, live, momentOf(run)) };
    writer = observe(writer, live, momentOf(run));
    return decide(writer, await lookUp(run, state, writer, live), momentOf(run));
  } catch (error) {
    return { type: "wait", writer: backOffReads(writer, faultOf(error), momentOf(run)) };
  }
}

/** A named resource that is gone, with nothing pending, leaves no row. */
async function removeRowIfEmpty({ collection }: KindWriter, run: Run, stored: State): Promise<void> {
  if (run.name === "" || stored.writers[collection].has(run.name)) return;
  const row = await run.get(writerRowKey(collection, run.name));
  if (row !== undefined && equal(writerRowFrom(row, collection).states.get(run.name), IDLE))
    await run.remove(row.key, row.etag);
}
