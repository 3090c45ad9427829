// What the driver needs to know about a kind of resource. Every function here is pure.
import type { AzureFailureKind } from "../azure/errors.ts";
import type { AzureFault, Failure } from "../azure/failure.ts";
import type { Resource } from "../azure/resources.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { AddressLocks } from "../rollout/address-locks.ts";
import type { Phase } from "../rollout/phase.ts";
import type { Backoff } from "../state/backoff.ts";
import type { State } from "../state/documents.ts";
import type { PartType } from "../state/owned-parts.ts";
import type { AppliedState, Collection, ServiceRecord } from "../state/records.ts";
import type { StepName, Task } from "../state/tasks.ts";
import type { ForeignUsage, MachineDemand, PoolSummary, WriterState } from "../state/writer-state.ts";
import type { ChildPlan, Plan, PlanItem } from "./plan.ts";

/** For the resources that Services have applied states on. Those that belong to the cluster take a `ClusterWriter`. */
export interface KindWriter<Spec = unknown, Live extends Resource = Resource> extends ResourceWriter<Spec, Live> {
  /** Where Services' records keep their applied states for this kind. */
  collection: Collection;
  /** The tasks to wake after a run has changed the state of its one resource from `before` to `after`. */
  tasksAfterRun?(before: WriterState | undefined, after: WriterState | undefined): Task[];
  /** What requests to recheck call the resource of these items, if not by its key. In lower case. */
  namesInEvents?(items: readonly BatchItem<Spec>[]): string[];

  /** False if the configuration leaves this kind to someone else. Berth then forgets what it applied. */
  isManaged?(config: ClusterConfig): boolean;
  /** By key, what each resource should hold for a Service in this phase. One that is left out should hold nothing. */
  desired(
    record: ServiceRecord,
    phase: Phase,
    config: ClusterConfig,
    locks: AddressLocks,
  ): Record<string, Spec | undefined>;
  /** Whether the item must stay out of writes for now. */
  isDeferred?(
    item: BatchItem<Spec>,
    key: string,
    rollout: { phase: Phase; locks: AddressLocks; config: ClusterConfig },
  ): boolean;
  /** Whether writing the item is safe only while some write for another Service is not under way. */
  racesWithOthers?(item: BatchItem<Spec>, key: string): boolean;
}

/** What the driver's stages ask of a kind, whoever its resources belong to. */
export interface ResourceWriter<Spec = unknown, Live extends Resource = Resource> {
  step: StepName;
  /** `each`: a task for each resource, named by its key. `waves`: one task writes up to `size` side by side, `per` cluster unless it says otherwise. */
  schedule: { type: "each" } | { type: "waves"; size: number; per?: "subscription" };
  /** A Retry-After is a constant, often far longer than what is left. Between polls, the resource itself is read this often. */
  lookEveryMs?: number;
  /** For the resources inside this one, which have requests of their own and take turns with it. */
  child?: ChildWriter<Spec, Live> | undefined;

  /** Until when these items, which are all that is behind, may wait for others to join their write. */
  gathersUntil?(behind: WriterSubject<Spec>, services: State["services"]): number | undefined;

  /** Whether the applied state is about another resource, which the configuration used to name under the same key. */
  isAboutFormer?(applied: AppliedState<Spec>, config: ClusterConfig): boolean;

  idOf(subject: WriterSubject<Spec>): string;
  /**
   * For a resource that is known by what it is attached to, and may have any name. It is found in these collections
   * instead of being read at `idOf`, and its plan gives the id to write.
   */
  search?(subject: WriterSubject<Spec>): { collections: string[]; matches(live: Live): boolean };
  /** Such as `load balancer lb1`. */
  describe(subject: WriterSubject<Spec>): string;
  /** What else must be read before `plan` can run. */
  lookups?(subject: WriterSubject<Spec>, live: Live | undefined): Lookups;
  plan(observation: Observation<Live>, items: readonly PlanItem<Spec>[]): Plan<object>;
  /** Whether Azure would refuse this body for now, because something that it names is being written. */
  refersToBusyResource?(observation: Observation<Live>, body: object | undefined, now: number): boolean;
  /** What to remember of the resource for other steps. */
  summarise?(observation: Observation<Live>, items: readonly BatchItem<Spec>[]): ResourceSummary;

  /** For the errors that mean something particular on this kind. */
  failureKind?(fault: AzureFault, subject: WriterSubject<Spec>): AzureFailureKind | undefined;
  /** Text by which an error's message points at this Service. */
  clues?(item: BatchItem<Spec>, subject: WriterSubject<Spec>): string[];
  /** Specs to try after Azure rejects the desired one, best first. The spec last applied follows them. */
  fallbacks?(item: BatchItem<Spec>): Spec[];
  /** Values that the Service should do without from now on, having failed this often. */
  valuesToAbandon?(item: BatchItem<Spec>, backoff: Backoff, key: string): string[];
}

export interface ChildWriter<Spec = unknown, Live extends Resource = Resource> {
  /** How a Service's applied state on the parent names one of these children. */
  partType: PartType;
  /** Every child that is Berth's to keep up, whether or not it differs. */
  plan(observation: Observation<Live>, items: readonly BatchItem<Spec>[]): ChildPlan[];
  /** Why the child lets no traffic through, if it does not. `obstacle` is what keeps Berth from writing it. */
  outageOf(
    parent: Pick<Observation, "config" | "key" | "state">,
    name: string,
    summary: PoolSummary,
    obstacle: Failure | undefined,
  ): Failure | undefined;
}

/** One resource, and the Services that use it or are leaving it. */
export interface WriterSubject<Spec = unknown> {
  config: ClusterConfig;
  key: string;
  items: readonly BatchItem<Spec>[];
}

/** One Service, as one resource's writer sees it. */
export interface BatchItem<Spec = unknown> {
  record: ServiceRecord;
  applied: AppliedState<Spec> | undefined;
  /** Undefined if the resource should hold nothing for it. */
  desired: Spec | undefined;
  /** It stays out of writes for now, as for another Service's sake. Its desired spec and its backoff are unaffected. */
  deferred?: boolean | undefined;
}

export interface Lookups {
  /** Whether the plan needs the region's availability zones. */
  zones: boolean;
  /** Collections to list, of which the first that Berth may read becomes the observation's `related`. */
  related?: string[];
  /** The ids of resources that are added to `related`, if they exist. */
  resources?: string[];
}

/** All that was read in order to plan one resource. */
export interface Observation<Live extends Resource = Resource> {
  config: ClusterConfig;
  state: Pick<State, "services" | "backends" | "writers" | "clusterWriters">;
  key: string;
  live: Live | undefined;
  zones: string[];
  related: Resource[];
  /** Set if Azure failed to list `related`, which is then empty. A plan must refuse what depends on it. */
  relatedFault?: AzureFault | undefined;
}

export interface ResourceSummary {
  /** Whether a change of nodes can change what the resource should hold. */
  followsNodes: boolean;
  foreignUsage?: ForeignUsage | undefined;
  machineDemand?: MachineDemand | undefined;
}
