// What each sweep records about a cluster's Services, for the log and the alerts.
import type { ClusterConfig } from "../config/config.ts";
import { progressOf } from "../service/progress.ts";
import type { Heartbeat, State } from "../state/documents.ts";

export function countServices(state: State, config: ClusterConfig, now: number): Omit<Heartbeat, "at" | "driftAt"> {
  const all = [...state.services.values()].map((record) => ({ claim: record.claim, ...progressOf(record, config) }));
  const failing = all.filter(({ claim, trouble }) => trouble ?? (claim.state === "active" && claim.unreadableSources));
  const pending = all.filter(
    ({ claim, trouble, waitingFor }) => trouble === undefined && waitingFor.length > 0 && claim.paused === undefined,
  );
  const since = [...failing, ...pending].reduce((first, { claim }) => Math.min(first, claim.changedAt), now);
  const services = all.filter(({ claim }) => claim.state === "active").length;
  return {
    services,
    pending: pending.length,
    failing: failing.length,
    oldestPendingSeconds: Math.round((now - since) / 1000),
  };
}
