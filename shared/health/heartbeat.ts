// What each sweep records about a cluster's Services, for the log and the alerts.
import type { ClusterConfig } from "../config/config.ts";
import { progressOf } from "../service/progress.ts";
import type { Heartbeat, State } from "../state/documents.ts";
import type { ServiceRecord } from "../state/records.ts";
import { currentOutage, isPending } from "./failures.ts";
import type { Problem } from "./problem.ts";
import { isCriticalForPlatform } from "./problems.ts";

export type ServiceCounts = Pick<Heartbeat, "services" | "pending" | "failing" | "oldestPendingSeconds">;

export function countServices(state: State, config: ClusterConfig, now: number): ServiceCounts {
  const all = [...state.services.values()];
  const failing = all.filter((record) => isFailing(record, config));
  const pending = all.filter((record) => isPending(record, config) && !isFailing(record, config));
  const since = [...failing, ...pending].reduce((first, { claim }) => Math.min(first, claim.changedAt), now);
  return {
    services: all.filter(({ claim }) => claim.state === "active").length,
    pending: pending.length,
    failing: failing.length,
    oldestPendingSeconds: Math.round((now - since) / 1000),
  };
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
