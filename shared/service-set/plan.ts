// What each of a set's Services needs next, from the set, the live Services and the stored SetState.
import type { ClusterConfig } from "../config/config.ts";
import type { Timing } from "../config/schema.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Manifest, MemberStatus, ServiceSet, SetMember } from "../kubernetes/service-set.ts";
import { mayAttempt, mayRepair } from "../runner/backoff.ts";
import type { Attempt, Drift } from "../state/backoff.ts";
import type { Recreation, SetState } from "../state/service-set.ts";
import { equal, fingerprint, own } from "../util/data.ts";
import { listSome } from "../util/text.ts";
import { differences, immutableChanges, isOutdated, manifestOf, ownerOf } from "./manifest.ts";
import { render, type Rendering } from "./render.ts";
import { setStatusOf } from "./status.ts";

const RETRY = "berth.dev/retry";

export interface SetFacts extends Rendering {
  set: ServiceSet;
  /** The Services of the set's namespace, by name. */
  live: Map<string, Service>;
  config: Pick<ClusterConfig, "finalizer">;
}

export type SetWrite =
  | { do: "create"; manifest: Manifest }
  /** `drift` is set when the live Service was changed, rather than the set. */
  | { do: "update"; live: Service; manifest: Manifest; drift: Drift | undefined }
  | { do: "recreate"; live: Service; manifest: Manifest; fields: string[] }
  | { do: "prune"; live: Service };

/** `status` is undefined once the Service has left the set. `until` is when to try again. */
export interface NoWrite {
  do: "nothing";
  status: MemberStatus | undefined;
  until?: number | undefined;
}

export function setFactsOf(set: ServiceSet, services: readonly Service[], config: SetFacts["config"]): SetFacts {
  return { ...render(set), set, live: new Map(services.map((one) => [one.metadata.name, one])), config };
}

/** The declared Services in their order, then those that the set owns but no longer declares. */
export function namesOf({ set, services, live }: SetFacts): string[] {
  const owned = [...live].filter(([, service]) => ownerOf(service) === set.metadata.uid).map(([name]) => name);
  return [...new Set([...services.keys(), ...owned.sort()])];
}

export function isDeleting({ metadata }: Pick<Service, "metadata">): boolean {
  return metadata.deletionTimestamp !== undefined;
}

function hasErrors({ errors, services }: Rendering): boolean {
  return errors.length > 0 || [...services.values()].some(({ kind }) => kind === "invalid");
}

function noWrite(state: MemberStatus["state"], message?: string): NoWrite {
  return { do: "nothing", status: { state, message } };
}

export function awaitingDeletion(facts: SetFacts, live: Service, fields: readonly string[] | undefined): MemberStatus {
  const foreign = live.metadata.finalizers?.filter((one) => one !== facts.config.finalizer) ?? [];
  const wait =
    foreign.length > 0
      ? `Its deletion waits for the finalizers ${listSome(foreign, 10)}, which their owners must remove.`
      : "Its deletion is under way.";
  return fields
    ? { state: "Recreating", message: `It is being recreated to change ${fields.join(", ")}. ${wait}` }
    : { state: "Terminating", message: `It was deleted, and will be created again. ${wait}` };
}

/** Undefined if the set does not declare the Service, or declares it with an error. */
export function desiredManifest(facts: SetFacts, { recreation }: SetState, name: string): Manifest | undefined {
  const { set, services, live } = facts;
  const declared = services.get(name);
  if (declared?.kind !== "valid") return undefined;
  const last = recreation?.service === name ? recreation : set.status?.services?.find((one) => one.name === name);
  return manifestOf(set, name, declared.rendered, live.get(name), last?.type);
}

/** The write that the Service needs, ignoring backoff. */
export function needOf(facts: SetFacts, state: SetState, name: string): SetWrite | NoWrite {
  const [declared, live] = [facts.services.get(name), facts.live.get(name)];
  if (live && ownerOf(live) !== facts.set.metadata.uid)
    return noWrite("NotOwned", "A Service of this name exists and is not this set's. Delete it, or rename the entry.");
  if (declared === undefined) {
    if (live === undefined || isDeleting(live)) return { do: "nothing", status: undefined };
    return hasErrors(facts)
      ? noWrite("Pending", "It is kept until the set's errors are fixed.")
      : { do: "prune", live };
  }
  if (declared.kind === "invalid") return { do: "nothing", status: declared.status };
  if (live && isDeleting(live)) {
    const fields = state.recreation?.uid === live.metadata.uid ? state.recreation.fields : undefined;
    return { do: "nothing", status: awaitingDeletion(facts, live, fields) };
  }

  const manifest = desiredManifest(facts, state, name)!;
  if (live && differences(live, manifest).length === 0) return noWrite("Ready", declared.warning);
  // An entry whose name is invalid may be a misspelt, templated one for this Service, which would take precedence.
  if (facts.errors.length > 0 && declared.template === undefined)
    return noWrite("Pending", "It is left as it is until the set's errors are fixed.");
  return live ? changeOf(facts, state, live, manifest) : { do: "create", manifest };
}

function changeOf({ set }: SetFacts, { recreation }: SetState, live: Service, manifest: Manifest): SetWrite | NoWrite {
  const fields = immutableChanges(live, manifest);
  if (fields.length === 0) {
    const inputs = fingerprint([manifest, set.metadata.annotations?.[RETRY]]);
    const drift = isOutdated(live, manifest) ? undefined : { what: differences(live, manifest).join(", "), inputs };
    return { do: "update", live, manifest, drift };
  }
  if (set.spec.recreate === "Never") {
    return noWrite(
      "RecreationRequired",
      `Kubernetes cannot change ${fields.join(", ")} in place, and spec.recreate is Never. Revert the change, or set it to WhenRequired.`,
    );
  }
  return recreation === undefined || recreation.uid === live.metadata.uid
    ? { do: "recreate", live, manifest, fields }
    : noWrite("Pending", "It must be recreated, and waits for its turn.");
}

/** Any edit to the set, and any new value of its retry annotation, makes it a new attempt. */
export function setAttemptOf({ set: { metadata } }: SetFacts, write: SetWrite): Attempt {
  const uid = write.do === "create" ? undefined : write.live.metadata.uid;
  return {
    inputs: fingerprint([metadata.generation, metadata.annotations?.[RETRY], write.do, uid]),
    retryRequestedAt: 0,
  };
}

export function nextAction(facts: SetFacts, state: SetState, name: string, now: number): SetWrite | NoWrite {
  const need = needOf(facts, state, name);
  if (need.do === "nothing") return need;
  const [backoff, repair] = [own(state.backoffs, name), own(state.repairs, name)];
  if (backoff && !mayAttempt(backoff, setAttemptOf(facts, need), now))
    return { ...noWrite(backoff.state, backoff.failure.message), until: backoff.notBefore };
  if (need.do === "update" && need.drift && !mayRepair(repair, need.drift, now)) {
    const message = `Something else keeps changing ${need.drift.what}. Stop it, or leave the field out of the set.`;
    return { ...noWrite("Contested", message), until: repair?.notBefore };
  }
  return need;
}

/** `withdrawn`: the old Service is still there, and the set no longer asks to recreate it. */
export function recreationPhaseOf(
  facts: SetFacts,
  state: SetState,
  { service, uid }: Recreation,
): "underWay" | "withdrawn" | "replaced" | "abandoned" {
  const live = facts.live.get(service);
  if (live && ownerOf(live) !== facts.set.metadata.uid) return "abandoned";
  if (live && live.metadata.uid !== uid) return "replaced";
  if (!facts.services.has(service) && !hasErrors(facts)) return "abandoned";
  if (live === undefined || isDeleting(live) || needOf(facts, state, service).do === "recreate") return "underWay";
  return "withdrawn";
}

/** Drops the backoffs of writes that are no longer needed, and the repairs whose reset window has passed. */
export function withoutExpired(facts: SetFacts, state: SetState, now: number, timing: Timing): SetState {
  const needsWrite = (name: string): boolean => needOf(facts, state, name).do !== "nothing";
  const resetWindow = 1000 * timing.backoffMaxSeconds;
  return {
    ...state,
    backoffs: Object.fromEntries(Object.entries(state.backoffs).filter(([name]) => needsWrite(name))),
    repairs: Object.fromEntries(
      Object.entries(state.repairs).filter(([, { notBefore }]) => now < notBefore + resetWindow),
    ),
  };
}

export function blankSetState(uid: string): SetState {
  return { uid, backoffs: {}, repairs: {} };
}

export function setMembersOf(facts: SetFacts, name: string, status: MemberStatus | undefined): SetMember[] {
  if (status === undefined) return [];
  const live = facts.live.get(name);
  const owned = live && ownerOf(live) === facts.set.metadata.uid;
  const type = owned ? live.spec.type : facts.set.status?.services?.find((one) => one.name === name)?.type;
  return [{ name, type, ...status }];
}

/** Whether running the `serviceSet` step on this set, as listed, would do anything. */
export function needsSetStep(facts: SetFacts, stored: SetState | undefined, now: number, timing: Timing): boolean {
  const { set } = facts;
  if (isDeleting(set)) return stored !== undefined;
  const state = stored ?? blankSetState(set.metadata.uid);
  if (state.uid !== set.metadata.uid || !equal(state, withoutExpired(facts, state, now, timing))) return true;
  if (state.recreation && recreationPhaseOf(facts, state, state.recreation) !== "underWay") return true;
  const members: SetMember[] = [];
  for (const name of namesOf(facts)) {
    const action = nextAction(facts, state, name, now);
    if (action.do !== "nothing") return true;
    members.push(...setMembersOf(facts, name, action.status));
  }
  return !equal(setStatusOf(set, facts.errors, members, now), set.status);
}
