// The `problem` lines of the log, which the alerts read.
import type { Timing } from "../config/schema.ts";
import type { Log } from "../ports.ts";
import { messageOf } from "../util/text.ts";
import { silenceMs, storageProblem } from "./platform.ts";
import type { Problem } from "./problem.ts";
import { finishProblem } from "./problems.ts";

const MAX_LINES = 50;

/** `log` adds the cluster. `problems` are in the order of `problemsOf`, so the least urgent are left out. */
export function logProblems(log: Log, problems: readonly Problem[], now: number): void {
  for (const { kind, severity, owner, subject, since, message, fix } of problems.slice(0, MAX_LINES)) {
    const ageSeconds = Math.max(0, Math.round((now - Date.parse(since)) / 1000));
    log.warn({ kind, severity, owner, subject, since, ageSeconds, message, fix }, "problem");
  }
  if (problems.length > MAX_LINES) log.warn({ count: problems.length - MAX_LINES }, "more problems left out");
}

/** Logs for a sweep that storage kept from starting or ending. Nothing can be stored then, so a host keeps the time. */
export function storageOutageLogger(log: Log, timing: Timing): (error: unknown, now: number) => void {
  let outage = { since: 0, loggedAt: -Infinity };
  return (error, now) => {
    const gap = now - outage.loggedAt;
    // One sweep can fail several times over: in its step, and again as it gives up its lease.
    if (gap < timing.resyncSeconds * 500) return;
    outage = { since: gap > silenceMs(timing) ? now : outage.since, loggedAt: now };
    logProblems(log, [finishProblem(storageProblem(messageOf(error)), outage.since)], now);
  };
}
