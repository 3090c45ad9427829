// Which of a cluster's shared steps are behind. It follows from the records alone, so no wake can be lost for good.
import type { ClusterConfig } from "../config/config.ts";
import { demandOf, meetsDemand } from "../nodes/backends.ts";
import { awaitsPlacement } from "../placement/placement.ts";
import type { State } from "../state/documents.ts";
import { appliedSecurityRules, assignmentOf, type ServiceRecord } from "../state/records.ts";
import { task, type Task } from "../state/tasks.ts";
import type { WriterState } from "../state/writer-state.ts";
import { fingerprint } from "../util/json.ts";
import { isBehind, type Parties } from "../writer/items.ts";

export function writersBehind({ addresses, balancers, firewall }: Parties, now: number): Task[] {
  const behind = (parties: Parameters<typeof isBehind>[0][]): boolean => parties.some((party) => isBehind(party, now));
  return [
    ...([...addresses.values()].some(behind) ? [task("address")] : []),
    ...[...balancers].filter(([, parties]) => behind(parties)).map(([name]) => task("balancer", name)),
    ...(behind(firewall) ? [task("firewall")] : []),
  ];
}

/** A refusal or a move may be settled by any other step's progress. */
function isUndecided(record: ServiceRecord): boolean {
  const assignment = assignmentOf(record);
  return awaitsPlacement(record) || assignment?.from !== undefined || assignment?.refusal !== undefined;
}

export function dueTasks(state: State, parties: Parties, config: ClusterConfig, now: number): Task[] {
  const records = [...state.services.values()];
  const backends = fingerprint(state.backends);
  const unfinished = (memo: WriterState | undefined): boolean => memo?.pending !== undefined || memo?.review === true;
  const followsNodes = records.some((record) => appliedSecurityRules(record)?.spec?.some(({ pool }) => pool));
  const { ips = {}, recheck = [], driftReportAt: surveyAt } = state.address ?? {};
  const suspected = Boolean(state.driftReport?.changed.length) && state.driftReport?.at !== surveyAt;
  return [
    ...(records.some(isUndecided) ? [task("placement")] : []),
    ...(meetsDemand(state.backends, demandOf(state, config)) ? [] : [task("nodes")]),
    ...writersBehind(parties, now),
    ...[...state.balancers]
      .filter(([, memo]) => unfinished(memo) || (memo.foreignUsage && memo.backends !== backends))
      .map(([name]) => task("balancer", name)),
    ...(unfinished(state.firewall) || (followsNodes && state.firewall?.backends !== backends)
      ? [task("firewall")]
      : []),
    ...(suspected || recheck.length > 0 || Object.values(ips).some(unfinished) ? [task("address")] : []),
  ];
}
