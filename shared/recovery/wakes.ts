// Which of a cluster's steps are behind. It follows from the records alone, so no wake can be lost for good.
import type { ClusterConfig } from "../config/config.ts";
import { demandOf, meetsDemand } from "../nodes/backends.ts";
import { hasForbiddenAdditional } from "../placement/additional.ts";
import { awaitsPlacement } from "../placement/placement.ts";
import { CLUSTER_WRITERS, WRITERS } from "../resources/index.ts";
import { addressLocksOf } from "../rollout/address-locks.ts";
import { progressFingerprint } from "../service/status.ts";
import type { State } from "../state/documents.ts";
import { assignmentOf, occupies, type ServiceRecord } from "../state/records.ts";
import { describeTask, MAX_SKEW_MS, task, type Task } from "../state/tasks.ts";
import { pollTimeOf } from "../state/writer-state.ts";
import { isClusterWriterDue, recheckTask } from "../writer/cluster-schedule.ts";
import { batchItemsOf, taskFor } from "../writer/items.ts";
import { gatheringTasks, writerTasksDue } from "../writer/schedule.ts";

export function dueTasks(state: State, config: ClusterConfig, now: number): Task[] {
  // Azure may have given an address that one Service pins to another, and only placement can settle that.
  const isAddressElsewhere = addressLocksOf(state.services).attached.size > 0;
  const needsPlacement =
    isAddressElsewhere ||
    [...state.services.values()].some(isUndecided) ||
    hasForbiddenAdditional(state.services, config);
  return [
    ...(needsPlacement ? [task("placement")] : []),
    ...(meetsDemand(state.backends, demandOf(state, config)) ? [] : [task("nodes")]),
    ...WRITERS.flatMap((kind) => writerTasksDue(kind, state, config, now)),
    ...CLUSTER_WRITERS.filter((kind) => isClusterWriterDue(kind, { config, state }, now)).map(({ step }) => task(step)),
  ];
}

/** Any other step's progress may settle a refusal or end a move. */
function isUndecided(record: ServiceRecord): boolean {
  const assignment = assignmentOf(record);
  return awaitsPlacement(record) || assignment?.from !== undefined || assignment?.refusal !== undefined;
}

/** The tasks to wake after the `current` one has changed these Services' records. */
export function tasksAfterChange(
  current: Task,
  [before, after]: [State, State],
  changed: readonly string[],
  config: ClusterConfig,
  now: number,
): Task[] {
  // A writer that is waiting to poll its one operation reads the records then, and could do nothing sooner.
  // A poll that is nearly due may have begun already, on a host whose clock is ahead.
  const willRunAnyway = ({ step, name }: Task): boolean => {
    const kind = WRITERS.find((one) => one.step === step && one.schedule.type === "each");
    const pollAt = pollTimeOf(kind && after.writers[kind.collection].get(name)) ?? 0;
    return (step === current.step && name === current.name) || pollAt > now + MAX_SKEW_MS;
  };
  // One that was gathering Services already has been woken for that, and has set its own time.
  const gatheringIn = (state: State): string[] =>
    WRITERS.flatMap((kind) => gatheringTasks(kind, state, config, now)).map(describeTask);
  const gathering = new Set(gatheringIn(after));
  const stillGathering = new Set(gathering.size === 0 ? [] : gatheringIn(before).filter((name) => gathering.has(name)));
  const hasStatusChange = (name: string): boolean => {
    const [was, is] = [before.services.get(name), after.services.get(name)];
    return (
      is !== undefined && (was === undefined || progressFingerprint(was, config) !== progressFingerprint(is, config))
    );
  };
  return [
    ...dueTasks(after, config, now).filter((next) => !willRunAnyway(next) && !stillGathering.has(describeTask(next))),
    ...changed.filter(hasStatusChange).map((name) => task("service", name)),
  ];
}

export function hasLeftBalancer(was: ServiceRecord | undefined, is: ServiceRecord | undefined): boolean {
  return Object.entries(was?.balancers ?? {}).some(
    ([name, applied]) => occupies(applied) && !occupies(is?.balancers[name]),
  );
}

/** For the drift pass: every resource that has a task of its own, and the collections of the cluster's resources. */
export function resourceTasks(state: State, config: ClusterConfig): Task[] {
  const single = WRITERS.filter(({ schedule }) => schedule.type === "each").flatMap((kind) => {
    const keys = [...batchItemsOf(kind, state.services, config).keys(), ...state.writers[kind.collection].keys()];
    return keys.map((key) => taskFor(kind, key));
  });
  const listed = CLUSTER_WRITERS.filter(({ step }) => state.clusterWriters.has(step));
  return [...single, ...listed.map(({ step }) => recheckTask(step))];
}
