import { Cron } from "croner";
import { messageOf } from "../../shared/util/text.ts";
import { appSetting, expandSettings } from "./host-json.ts";
import { listen, pause } from "./listener.ts";
import type { Listener } from "./listener.ts";
import { TimerLock } from "./timer-lock.ts";
import type { AppFunction } from "./worker.ts";

interface Timer {
  fn: AppFunction;
  cron: Cron;
  lock: TimerLock;
}

const LOCK_POLL_MS = 1000;

export function listenToTimer(fn: AppFunction): Listener {
  const timer = { fn, cron: scheduleOf(fn), lock: new TimerLock(appSetting("AzureWebJobsStorage"), fn.name) };
  return listen(async (stopped) => {
    let lastProblem: string | undefined;
    while (!stopped.aborted) {
      try {
        if (await timer.lock.hold()) await lead(timer, stopped);
        lastProblem = undefined;
      } catch (error) {
        const problem = messageOf(error);
        if (problem !== lastProblem) fn.log("warning", `Cannot hold the timer's lock: ${problem}`);
        lastProblem = problem;
      }
      await pause(LOCK_POLL_MS, stopped);
    }
  });
}

function scheduleOf(fn: AppFunction): Cron {
  const schedule = expandSettings(fn.trigger.schedule ?? "");
  try {
    if (schedule.trim().split(/\s+/).length !== 6) throw new Error("it needs six fields");
    // Unlike croner, Azure takes "0/5" for "every fifth, from 0".
    const cron = new Cron(schedule, { utcOffset: 0, sloppyRanges: true });
    if (!cron.nextRun()) throw new Error("it never occurs");
    return cron;
  } catch (error) {
    throw new Error(`Function ${fn.name} has a bad schedule "${schedule}": ${messageOf(error)}`);
  }
}

/** Runs the schedule for as long as this host has the lock. Occurrences during a run are skipped. */
async function lead(timer: Timer, stopped: AbortSignal): Promise<void> {
  const { fn, cron, lock } = timer;
  const lost = new AbortController();
  const ended = AbortSignal.any([stopped, lost.signal]);
  const renewal = listen(async (done) => {
    for (await pause(LOCK_POLL_MS, done); !done.aborted; await pause(LOCK_POLL_MS, done)) {
      // A storage error does not mean that the lock is lost. It is checked again before each run.
      if (!(await lock.hold().catch(() => true))) return lost.abort();
    }
  });
  try {
    const pastDue = isMonitored(timer) && lock.due !== undefined && lock.due.getTime() < Date.now();
    if (!(await lock.hold(cron.nextRun()!))) return;
    if (pastDue || fn.trigger.runOnStartup) await run(fn, pastDue);
    while (!ended.aborted) {
      const due = cron.nextRun()!;
      while (!ended.aborted && Date.now() < due.getTime()) await pause(Math.min(60_000, +due - Date.now()), ended);
      if (ended.aborted || !(await lock.hold(cron.nextRun(due)!))) return;
      await run(fn, false);
    }
  } finally {
    await renewal.stop();
    await lock.release();
  }
}

/** Only schedules of a minute or longer make up for an occurrence missed while no host ran. */
function isMonitored({ fn, cron }: Timer): boolean {
  const runs = cron.nextRuns(5);
  return fn.trigger.useMonitor !== false && runs.slice(1).every((run, index) => +run - +runs[index]! >= 60_000);
}

async function run(fn: AppFunction, pastDue: boolean): Promise<void> {
  await fn.invoke({
    json: JSON.stringify({ Schedule: { AdjustForDST: true }, ScheduleStatus: null, IsPastDue: pastDue }),
  });
}
