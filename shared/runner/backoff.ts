// The one home of retry policy.
import type { Failure } from "../azure/failure.ts";
import type { Timing } from "../config/schema.ts";
import type { Attempt, Backoff, Drift, Repair } from "../state/backoff.ts";

export interface Moment {
  now: number;
  timing: Timing;
  random: () => number;
}

/** More setbacks in a row than this are no longer bad luck. */
export const MAX_BRIEF_FAILURES = 5;

export function mayAttempt(backoff: Backoff | undefined, attempt: Attempt, now: number): boolean {
  if (backoff === undefined || now >= backoff.notBefore) return true;
  if (backoff.failure.kind === "throttled") return false;
  return (
    attempt.retryRequestedAt > backoff.retryRequestedAt ||
    (backoff.failure.kind === "rejected" && attempt.inputs !== backoff.inputs)
  );
}

/** Jitter lengthens a gap, except at the ceiling, which is never passed. */
export function delayAfter(attempts: number, { timing, random }: Omit<Moment, "now">): number {
  const doubled = timing.backoffBaseSeconds * 2 ** Math.min(attempts - 1, 30);
  const jitter = random() / 10;
  const ceiling = timing.backoffMaxSeconds;
  return Math.round(1000 * (doubled < ceiling ? Math.min(ceiling, doubled * (1 + jitter)) : ceiling * (1 - jitter)));
}

export function backOff(previous: Backoff | undefined, failure: Failure, attempt: Attempt, moment: Moment): Backoff {
  const { inputs, retryRequestedAt } = attempt;
  // A collision or a throttle says nothing about the request: it neither shortens nor lengthens a real failure's count.
  const passing = failure.kind === "contended" || failure.kind === "throttled";
  const counted = previous?.failure.kind === "rejected" || previous?.failure.kind === "unavailable";
  const keeps = previous !== undefined && passing && counted && inputs === previous.inputs;
  const attempts = keeps
    ? previous.attempts
    : previous === undefined || passing === counted
      ? 1
      : previous.attempts + 1;
  const retryAt = failure.kind === "throttled" ? failure.azure?.retryAt : undefined;
  const delay =
    failure.kind !== "contended" || keeps
      ? delayAfter(attempts, moment)
      : attempts <= MAX_BRIEF_FAILURES
        ? Math.round(attempts * 200 * (1 + moment.random()))
        : delayAfter(attempts - MAX_BRIEF_FAILURES, moment);
  return {
    failure: keeps ? previous.failure : failure,
    attempts,
    notBefore: retryAt ?? moment.now + delay,
    inputs,
    retryRequestedAt,
  };
}

/** Brief collisions are routine, and not worth a status write on every waiting Service. */
export function isWorthReporting({ failure, attempts }: Pick<Backoff, "failure" | "attempts">): boolean {
  return failure.kind !== "contended" || attempts > MAX_BRIEF_FAILURES;
}

function isSame(last: Repair | undefined, damage: Drift): last is Repair {
  return last?.what === damage.what && last.inputs === damage.inputs;
}

export function mayRepair(last: Repair | undefined, damage: Drift, now: number): boolean {
  return !isSame(last, damage) || now >= last.notBefore;
}

export function repairAgain(last: Repair | undefined, damage: Drift, moment: Moment): Repair {
  const { now, timing } = moment;
  const truce = 1000 * (timing.backoffMaxSeconds + 2 * timing.driftSeconds);
  const count = isSame(last, damage) && now < last.notBefore + truce ? last.count + 1 : 1;
  return { ...damage, at: now, count, notBefore: now + delayAfter(count, moment) };
}
