// What only the sweep can see, in the form in which the heartbeat stores it.
import { distance } from "fastest-levenshtein";
import { keyMeantBy } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import { ingressOf, LOAD_BALANCER_CLASS, nameOf, type Service } from "../kubernetes/objects.ts";
import type { MemberState, ServiceSet } from "../kubernetes/service-set.ts";
import { hasFinalizer, inputsOf, needsLoadBalancer } from "../service/claim.ts";
import type { Repair } from "../state/backoff.ts";
import type { Heartbeat, MissedEvents, Sighting } from "../state/documents.ts";
import { appliedStatesOf, COLLECTIONS } from "../state/records.ts";
import type { TaskStatus } from "../state/tasks.ts";
import { clip } from "../util/text.ts";
import { LASTING_ATTEMPTS } from "./causes.ts";
import type { HealthFacts } from "./problem.ts";

/** Of each type. With the limits on their texts, this bounds the heartbeat's row. */
const MAX_SIGHTINGS = 50;
const MAX_UNREAD = 500;
/** Past the host's `functionTimeout`, so the step has been started over or can no longer be stopped. */
const STUCK_STEP_MS = 6 * 60_000;
/** With no more changes there is no more evidence, so what there is expires. */
const FORGET_MISSED_MS = 60 * 60_000;
/** A repair this soon after the start of a drift pass is taken to be that pass's. */
const DRIFT_PASS_MS = 15_000;

/** The states that are a ServiceSet's normal course. */
const SET_IS_FINE: readonly string[] = ["Ready", "Pending", "Recreating", "Terminating"] satisfies MemberState[];

/** The annotations that decide who can reach a Service. Ignoring one may leave it open to more than its owner thinks. */
const ACCESS_KEYS = [
  ANNOTATIONS.internal,
  ANNOTATIONS.ranges,
  ANNOTATIONS.sourceRanges,
  ANNOTATIONS.serviceTags,
  ANNOTATIONS.denyAll,
  ANNOTATIONS.noSecurityRules,
].map(({ key }) => key);

export function stepSightings(tasks: readonly TaskStatus[], now: number): Sighting[] {
  const message = `It has not come to an end in ${STUCK_STEP_MS / 60_000} minutes.`;
  const sightings = tasks.flatMap(({ task, errors, error, startedAt = now }): Sighting[] => {
    if (now - startedAt > STUCK_STEP_MS) return [{ type: "step", task, error: { source: "other", message } }];
    return error !== undefined && errors >= LASTING_ATTEMPTS ? [{ type: "step", task, error }] : [];
  });
  // Steps that serve the whole cluster must not be crowded out by those of single Services.
  const isForOneObject = (one: Sighting): number => Number(one.type === "step" && one.task.name.includes("/"));
  return sightings.sort((a, b) => isForOneObject(a) - isForOneObject(b)).slice(0, MAX_SIGHTINGS);
}

export function clusterSightings(
  { config, state }: HealthFacts,
  services: readonly Service[],
  sets: readonly ServiceSet[],
): Sighting[] {
  const served = services.filter((service) => needsLoadBalancer(service, config));
  // One that is being deleted waits for a record too, since only then can its finalizer go.
  const unrecorded = services
    .filter((service) => needsLoadBalancer(service, config) || hasFinalizer(service, config))
    .filter((service) => !state.services.has(nameOf(service)))
    .map((service): Sighting => ({ type: "unrecorded", name: nameOf(service) }));
  const misspelt = services.flatMap((service): Sighting[] => {
    const className = service.spec.loadBalancerClass ?? "";
    const isUnserved = ingressOf(service).length === 0 && isNearlyBerths(className);
    return isUnserved ? [{ type: "misspeltClass", name: nameOf(service), className }] : [];
  });
  const failingSets = sets.flatMap((set): Sighting[] => {
    const ready = set.status?.conditions?.find(({ type }) => type === "Ready");
    if (ready === undefined || SET_IS_FINE.includes(ready.reason)) return [];
    return [{ type: "set", name: nameOf(set), message: clip(ready.message, 500) }];
  });
  const misspeltKeys = served.flatMap((service) => misspeltAccessKeys(service).slice(0, 1));
  return [unrecorded, misspelt, misspeltKeys, failingSets].flatMap((sightings) => sightings.slice(0, MAX_SIGHTINGS));
}

/** A wrong key does no harm beside the right one. */
export function misspeltAccessKeys(service: Service): Sighting[] {
  const keys = Object.keys(service.metadata.annotations ?? {}).sort();
  return keys.flatMap((key): Sighting[] => {
    const meant = keyMeantBy(key) ?? "";
    const isMissed = ACCESS_KEYS.includes(meant) && !keys.includes(meant);
    return isMissed ? [{ type: "misspeltKey", name: nameOf(service), key: clip(key, 120), meant }] : [];
  });
}

export function isNearlyBerths(className: string): boolean {
  const lower = className.toLowerCase();
  return className !== LOAD_BALANCER_CLASS && (/^berth\b/.test(lower) || distance(lower, LOAD_BALANCER_CLASS) <= 2);
}

/** Whether events are arriving, judged by who found the changes since the last complete sweep. */
export function missedEvents(
  { config, state, now }: HealthFacts,
  services: readonly Service[],
  beingRead: ReadonlySet<string>,
): Pick<Heartbeat, "unread" | "missedClusterEvents" | "missedAzureEvents"> {
  const last = state.heartbeat;
  const unread = services
    .filter((service) => needsLoadBalancer(service, config))
    .filter((service) => state.services.get(nameOf(service))?.claim.inputs !== inputsOf(service, config))
    .map(nameOf)
    // Unless the last sweep woke it, an event did, and the step is only slow.
    .filter((name) => !beingRead.has(name) || last?.unread?.includes(name))
    .slice(0, MAX_UNREAD);
  if (last === undefined) return { unread };

  const records = [...state.services.values()];
  const foundBefore = new Set(last.unread);
  // The sweep does not count deletions, so they are no evidence either way.
  const edited = records.filter(({ claim }) => claim.state === "active" && claim.changedAt >= last.at);
  const read = new Set(edited.map(({ name }) => name));
  const repairs = [
    ...records.flatMap(appliedStatesOf),
    ...COLLECTIONS.flatMap((collection) => [...state.writers[collection].values()]).flatMap(({ targets }) =>
      Object.values(targets),
    ),
  ].flatMap(({ repair }) => (repair !== undefined && repair.at >= last.at ? [repair] : []));
  const isOfDriftPass = ({ at }: Repair): boolean => at - last.driftAt < DRIFT_PASS_MS;
  return {
    unread,
    missedClusterEvents: countMissed(last.missedClusterEvents, now, {
      announced: [...read].some((name) => !foundBefore.has(name)),
      missed: unread.some((name) => !foundBefore.has(name) || read.has(name)),
    }),
    missedAzureEvents: countMissed(last.missedAzureEvents, now, {
      announced: !repairs.every(isOfDriftPass),
      missed: repairs.some(isOfDriftPass),
    }),
  };
}

function countMissed(
  last: MissedEvents | undefined,
  now: number,
  { announced, missed }: { announced: boolean; missed: boolean },
): MissedEvents | undefined {
  if (announced) return undefined;
  if (missed) return { count: (last?.count ?? 0) + 1, lastAt: now };
  return last !== undefined && now - last.lastAt < FORGET_MISSED_MS ? last : undefined;
}
