// The one list of problems. It follows from the stored state alone, so no two views of it can disagree.
import { fingerprint, sortedSet } from "../util/data.ts";
import { completeCommands } from "../util/suggestions.ts";
import { listSome } from "../util/text.ts";
import { departingPools } from "./departures.ts";
import { resourceProblems, serviceProblems, setProblems, stuckServices, undoneRepairs } from "./failures.ts";
import { machineProblems } from "./machines.ts";
import { failingPlans, outdatedPools } from "./observing.ts";
import {
  appProblems,
  capacityProblems,
  orphanProblems,
  quietProblems,
  sightedProblems,
  uncountedRules,
} from "./platform.ts";
import type { HealthFacts, Problem, ProblemDraft, ProblemKind } from "./problem.ts";

/** Keeps the heartbeat's row small. A problem beyond these counts as new at each sweep. */
const MAX_REMEMBERED = 2000;

/** While one of these is critical, it is why Services wait. */
const HOLDS_UP_SERVICES: readonly ProblemKind[] = [
  "AppSilent",
  "Halted",
  "StorageAccess",
  "ClusterAccess",
  "AzureAccess",
  "StepFailing",
];

/** The platform's come first, and of each owner's the critical ones. */
export function problemsOf(facts: HealthFacts): Problem[] {
  const sinceOf = (draft: ProblemDraft): number => firstSeenAt(draft, facts);
  const due = draftsOf(facts).filter(
    (draft) => draft.graceMs === undefined || facts.now - graceStartOf(draft, facts) >= draft.graceMs,
  );
  const blocker = due.find(({ kind, severity }) => severity === "critical" && HOLDS_UP_SERVICES.includes(kind));
  const attributed = due.map((draft) =>
    blocker && draft.kind === "ServiceStuck" ? { ...blocker, services: draft.services } : draft,
  );
  return merge(attributed).map((draft) => {
    const problem = finishProblem(draft, sinceOf(draft));
    const target = { cluster: facts.config.name, service: draft.services?.[0] };
    return {
      ...problem,
      message: completeCommands(problem.message, target),
      fix: completeCommands(problem.fix, target),
    };
  });
}

/** What the sweep stores, so that a problem keeps its time for as long as it lasts, and so does a failing Service. */
export function firstSeenTimes(facts: HealthFacts): Record<string, number> {
  const problems = merge(draftsOf(facts)).map((draft) => [problemKey(draft), firstSeenAt(draft, facts)] as const);
  const failing = serviceProblems(facts)
    .flatMap(({ services = [] }) => services)
    .map((service) => [failingKey(service), failingSince(service, facts)] as const);
  return Object.fromEntries([...problems, ...failing].slice(0, MAX_REMEMBERED));
}

/** A Service that is listed as failing stays listed when the cause changes to one that would get a grace period. */
function graceStartOf(draft: ProblemDraft, facts: HealthFacts): number {
  const services = draft.kind === "AzureAccess" ? (draft.services ?? []) : [];
  return Math.min(firstSeenAt(draft, facts), ...services.map((service) => failingSince(service, facts)));
}

function failingKey(service: string): string {
  return fingerprint(["failing", service]);
}

function failingSince(service: string, { state, now }: HealthFacts): number {
  return state.heartbeat?.firstSeen?.[failingKey(service)] ?? now;
}

export function finishProblem(draft: ProblemDraft, since: number): Problem {
  const { kind, severity, owner, subject, fix, services = [], closed = [] } = draft;
  const harmed = services.length > 0 && !subject.startsWith("Service ") ? ` It affects ${listSome(services)}.` : "";
  const shutOut = closed.length > 0 ? ` Berth has closed ${listSome(closed)} until this is mended.` : "";
  const message = draft.message + harmed + shutOut;
  return { kind, severity, owner, subject, since: new Date(since).toISOString(), message, fix, services };
}

export function isCriticalForPlatform({ owner, severity }: Pick<Problem, "owner" | "severity">): boolean {
  return owner === "platform" && severity === "critical";
}

function draftsOf(facts: HealthFacts): ProblemDraft[] {
  // The records stand still while Berth observes, so a problem that they show could neither be confirmed nor end.
  if (facts.state.heartbeat?.observing)
    return [appProblems, sightedProblems, failingPlans, outdatedPools].flatMap((find) => find(facts));
  return [
    appProblems,
    resourceProblems,
    serviceProblems,
    departingPools,
    machineProblems,
    undoneRepairs,
    setProblems,
    sightedProblems,
    stuckServices,
    capacityProblems,
    uncountedRules,
    orphanProblems,
    quietProblems,
  ].flatMap((find) => find(facts));
}

function problemKey({ kind, subject }: ProblemDraft): string {
  return fingerprint([kind, subject]);
}

export function firstSeenAt(draft: ProblemDraft, { state, now }: HealthFacts): number {
  return draft.startedAt ?? state.heartbeat?.firstSeen?.[problemKey(draft)] ?? now;
}

/** Drafts of one kind and subject become the most urgent of them, with the Services of all. */
function merge(drafts: readonly ProblemDraft[]): ProblemDraft[] {
  const rank = ({ owner, severity }: ProblemDraft): number =>
    2 * Number(owner === "tenant") + Number(severity === "warning");
  const sorted = drafts.toSorted((a, b) => rank(a) - rank(b));
  return [...Map.groupBy(sorted, problemKey).values()].map((same) => ({
    ...same[0]!,
    services: sortedSet(same.flatMap(({ services = [] }) => services)),
    closed: sortedSet(same.flatMap(({ closed = [] }) => closed)),
  }));
}
