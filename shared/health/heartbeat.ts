// What each sweep records about a cluster's Services, for the log and the alerts.
import type { ClusterConfig } from "../config/config.ts";
import { progressOf } from "../service/progress.ts";
import type { Heartbeat } from "../state/documents.ts";
import type { ServiceRecord } from "../state/records.ts";
import { currentOutage, isPending, serviceProblems, stuckServices } from "./failures.ts";
import { silenceMs } from "./platform.ts";
import type { HealthFacts, Problem } from "./problem.ts";
import { firstSeenAt, isCriticalForPlatform } from "./problems.ts";

export type ServiceCounts = Pick<Heartbeat, "services" | "pending" | "failing" | "oldestPendingSeconds">;

export function countServices(facts: HealthFacts): ServiceCounts {
  const { state, config } = facts;
  const all = [...state.services.values()];
  const failing = all.filter((record) => isFailing(record, config));
  const pending = all.filter((record) => isPending(record, config) && !isFailing(record, config));
  return {
    services: all.filter(({ claim }) => claim.state === "active").length,
    pending: pending.length,
    failing: failing.length,
    oldestPendingSeconds: longestWaitSeconds(facts, [...failing, ...pending]),
  };
}

/** A move or a fault can make a Service wait long after its last edit. Such a wait counts from when a sweep first saw it. */
export function longestWaitSeconds(facts: HealthFacts, waiting: readonly ServiceRecord[]): number {
  const { state, timing, now } = facts;
  const seenAt = new Map<string, number>();
  for (const draft of [...serviceProblems(facts), ...stuckServices(facts)]) {
    for (const name of draft.services ?? [])
      seenAt.set(name, Math.min(seenAt.get(name) ?? now, firstSeenAt(draft, facts)));
  }
  const starts = waiting.map(({ name, claim: { changedAt } }) => {
    const seen = seenAt.get(name) ?? now;
    // A wait that an edit began is seen within a few resyncs of it, unless the sweeps have stopped.
    const followsEdit = Math.min(seen, state.heartbeat?.at ?? 0) - changedAt <= silenceMs(timing);
    return followsEdit ? changedAt : seen;
  });
  return Math.round((now - starts.reduce((first, start) => Math.min(first, start), now)) / 1000);
}

function isFailing(record: ServiceRecord, config: ClusterConfig): boolean {
  const { state, unreadableSources } = record.claim;
  const failure = progressOf(record, config).trouble ?? currentOutage(record, config);
  return failure !== undefined || (state === "active" && unreadableSources !== undefined);
}

/** A tenant's mistakes are left out, so that an alert on these counts never pages the platform team for one. */
export function countProblems(problems: readonly Problem[]): { problems: number; critical: number } {
  const platforms = problems.filter(({ owner }) => owner === "platform");
  return { problems: platforms.length, critical: platforms.filter(isCriticalForPlatform).length };
}
