// Chooses which Services go into the next write, and at which fallback level, and plans the resource for them.
import { stateOf } from "../azure/resources.ts";
import type { Moment } from "../runner/backoff.ts";
import type { SentItem } from "../state/writer-state.ts";
import { equal } from "../util/data.ts";
import { blame } from "./answers.ts";
import { attemptOf, isBackingOff } from "./items.ts";
import type { BatchItem, Observation, ResourceWriter } from "./kind.ts";
import { type Goal, goalFor, LEAVE, type Plan } from "./plan.ts";
import { amendItems, itemOf, mayWrite, type Writer } from "./writer.ts";

/** What is being planned for one Service. Level 0 is its desired spec; each higher level is a safer one. */
export interface ItemChoice {
  fallbackLevel: number;
  goal: Goal;
}

export interface Batch {
  /** With a backoff for each Service whose goal the planner refused. */
  writer: Writer;
  observation: Observation;
  moment: Moment;
  /** By Service, for every item. */
  choices: ReadonlyMap<string, ItemChoice>;
  /** The plan for these choices. */
  plan: Plan<object>;
  /** The Services that need a change, and are left for a later write. */
  postponed: ReadonlySet<string>;
  /** The plan for all, if this one postpones some of its changes. */
  narrowedFrom?: Batch;
}

/** Plans for every Service at once, to see who needs a change. One that is backing off is planned at its fallback level. */
export function planForAll(writer: Writer, observation: Observation, moment: Moment): Batch {
  const retriesAll = isRetryingAll(writer, observation);
  const choose = (item: BatchItem): ItemChoice => {
    const backoff = item.applied?.backoff;
    // A refusal of Berth's own costs no request to reconsider, so only one of Azure's keeps a Service on a fallback.
    const fallsBack = !retriesAll && backoff?.failure.azure !== undefined && isBackingOff(item, moment.now);
    return choiceAt(writer.kind, item, fallsBack ? (backoff.fallbackLevel ?? 1) : 0);
  };
  const choices = new Map(writer.items.map((item) => [item.record.name, choose(item)]));
  return planChoices({ writer, observation, moment, choices, postponed: new Set() });
}

/**
 * A Failed resource is restored to the specs last applied. If Azure rejects those too, one of them may be at fault:
 * adoption takes whatever a Failed resource shows for applied. So restoring alternates with sending every desired spec.
 */
export function isRetryingAll({ state }: Writer, { live }: Observation): boolean {
  return stateOf(live) === "failed" && state.restoreRejected === true;
}

/** Past the last level, the Service's part is left as it is. */
function choiceAt(kind: ResourceWriter, item: BatchItem, fallbackLevel: number): ItemChoice {
  if (fallbackLevel === 0) return { fallbackLevel, goal: goalFor(item.desired) };
  const specs = [item.desired, ...(kind.fallbacks?.(item) ?? []), item.applied?.spec];
  const levels = specs.filter((spec, i) => specs.findIndex((other) => equal(other, spec)) === i);
  return { fallbackLevel, goal: fallbackLevel < levels.length ? goalFor(levels[fallbackLevel]) : LEAVE };
}

/** Each Service whose goal the planner refuses drops to its next level, until nothing is refused. */
function planChoices(batch: Omit<Batch, "plan">): Batch {
  const { observation, moment } = batch;
  let { writer } = batch;
  const items = writer.items.map(({ record, applied }) => ({
    record,
    applied,
    goal: batch.choices.get(record.name)!.goal,
  }));
  const plan = writer.kind.plan(observation, items);
  const refused = [...plan.outcomes].filter(([, { refusal }]) => refusal !== undefined);
  if (refused.length === 0) return { ...batch, plan };

  const choices = new Map(batch.choices);
  for (const [service, { refusal, invalidated }] of refused) {
    const { fallbackLevel } = choices.get(service)!;
    const item = itemOf(writer, service);
    const isKnown = isBackingOff(item, moment.now) && equal(item.applied?.backoff?.failure, refusal);
    if (fallbackLevel === 0 && !isKnown) writer = blame(writer, sentItemOf(item, 0), refusal!, moment);
    writer = amendItems(writer, ({ record }) => (record.name === service ? invalidated : undefined));
    // A fallback that Azure has rejected since this refusal is not sent again before the backoff ends.
    const nextLevel = Math.max(fallbackLevel + 1, (isKnown && item.applied?.backoff?.fallbackLevel) || 0);
    choices.set(service, choiceAt(writer.kind, itemOf(writer, service), nextLevel));
  }
  return planChoices({ ...batch, writer, choices });
}

export function sentItemOf(item: BatchItem, fallbackLevel: number): SentItem {
  return { service: item.record.name, ...attemptOf(item), fallbackLevel };
}

/** A Failed resource shows what was sent, not what is in force, and one with an unconfirmed ETag may still change. */
export function mayMisleadReads({ state }: Writer, { live }: Observation): boolean {
  return stateOf(live) === "failed" || state.unconfirmedEtag !== undefined;
}

/** The items for which the plan changes something, or whose last write this read cannot confirm. */
export function changingItems({ writer, observation, plan }: Batch): BatchItem[] {
  const cannotConfirm = mayMisleadReads(writer, observation);
  return writer.items.filter(({ record, applied }) => {
    const outcome = plan.outcomes.get(record.name);
    return outcome !== undefined && (outcome.differences.length > 0 || (cannotConfirm && applied?.writing === true));
  });
}

/** Narrows the plan for all to what one write should carry. `heldBack` names the Services that may not be in it. */
export function chooseBatch(all: Batch, heldBack: ReadonlySet<string>): Batch {
  const { observation, moment } = all;
  const changing = changingItems(all);
  const isOpen = mayWrite(all.writer, moment.now);
  // A Failed resource still holds the rejected content, so leaving a Service out means restoring its applied spec.
  const restores = isOpen && stateOf(observation.live) === "failed";
  const goalWhilePostponed = ({ applied }: BatchItem): Goal =>
    restores && applied?.writing ? goalFor(applied.spec) : LEAVE;

  let ready = isOpen ? changing.filter(({ record, deferred }) => !deferred && !heldBack.has(record.name)) : [];
  let postponed = changing;
  for (let batch = all; ;) {
    const picked = new Set(isRetryingAll(all.writer, observation) ? ready : pickItems(all, ready));
    ready = ready.filter((item) => !picked.has(item));
    postponed = postponed.filter((item) => !picked.has(item));
    if (postponed.length === 0 && batch === all) return all;

    const choices = new Map(all.choices);
    for (const item of postponed)
      choices.set(item.record.name, { ...choices.get(item.record.name)!, goal: goalWhilePostponed(item) });
    const names = new Set(postponed.map(({ record }) => record.name));
    batch = planChoices({ ...batch, choices, postponed: names, narrowedFrom: all });
    // The picked Services' changes may depend on a postponed one's, and vanish without it. Then more are picked.
    if (ready.length === 0 || changingItems(batch).length > 0) return batch;
  }
}

/**
 * While a rejected batch has several suspects, half of them go alone, which finds the culprit by bisection. Otherwise
 * Services that Azure has not rejected go first, and never share a write with a retry that could fail it.
 */
function pickItems({ writer: { state }, choices }: Batch, ready: readonly BatchItem[]): BatchItem[] {
  // Blaming a suspect ends the search, so one that is already known to fail would keep the others from being tried.
  const hasFailed = ({ applied }: BatchItem): number => Number(applied?.backoff !== undefined);
  const suspects = ready
    .filter(({ record }) => state.suspects?.includes(record.name))
    .sort((a, b) => hasFailed(a) - hasFailed(b));
  if (suspects.length > 0) return suspects.slice(0, Math.ceil(suspects.length / 2));

  const {
    fresh = [],
    rejectedByAzure = [],
    refusedByBerth = [],
  } = Object.groupBy(ready, ({ record, desired, applied }) => {
    // A removal never waits behind other Services' changes, even if Azure has rejected it before.
    const isRetry =
      choices.get(record.name)?.fallbackLevel === 0 && desired !== undefined && applied?.backoff !== undefined;
    if (!isRetry) return "fresh";
    return applied.backoff?.failure.azure === undefined ? "refusedByBerth" : "rejectedByAzure";
  });
  // An edited spec goes first, and then the one that has been due for longest.
  const dueSince = (item: BatchItem): number =>
    item.applied?.backoff?.inputs === attemptOf(item).inputs ? item.applied.backoff.notBefore : 0;
  const retries = rejectedByAzure.toSorted((a, b) => dueSince(a) - dueSince(b)).slice(0, state.retryBatchSize ?? 1);
  // A Service that Berth refused, say for a port, may fit only because another gives that up now. It joins any write.
  return [...(fresh.length > 0 ? fresh : retries), ...refusedByBerth];
}
