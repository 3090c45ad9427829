// What each of a set's Services needs next, from the set, the live Services and the memo.
import type { ClusterConfig } from "../config/config.ts";
import type { Timing } from "../config/schema.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Line, LineStatus, Manifest, ServiceSet } from "../kubernetes/service-set.ts";
import { mayAttempt, mayRepair } from "../runner/backoff.ts";
import type { Attempt, Drift } from "../state/backoff.ts";
import type { Recreation, SetState } from "../state/service-set.ts";
import { equal, fingerprint, own } from "../util/json.ts";
import { listSome } from "../util/text.ts";
import { differences, immutableChanges, isOutdated, manifestOf, ownerOf } from "./manifest.ts";
import { type Declared, render, type Rendering } from "./render.ts";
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
  /** `damage` is set when the Service changed, and not the set. */
  | { do: "update"; live: Service; manifest: Manifest; damage: Drift | undefined }
  | { do: "recreate"; live: Service; manifest: Manifest; fields: string[] }
  | { do: "prune"; live: Service };

/** Without a verdict, the Service has left the set. */
export interface Rest {
  do: "nothing";
  verdict: LineStatus | undefined;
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

function isFaulty({ errors, services }: Rendering): boolean {
  return errors.length > 0 || [...services.values()].some(({ fault }) => fault);
}

function rest(state: LineStatus["state"], message?: string): Rest {
  return { do: "nothing", verdict: { state, message } };
}

export function awaitingDeletion(scene: SetFacts, live: Service, fields: readonly string[] | undefined): LineStatus {
  const foreign = live.metadata.finalizers?.filter((one) => one !== scene.config.finalizer) ?? [];
  const wait =
    foreign.length > 0
      ? `Its deletion waits for the finalizers ${listSome(foreign, 10)}, which their owners must remove.`
      : "Its deletion is under way.";
  return fields
    ? { state: "Recreating", message: `It is being recreated to change ${fields.join(", ")}. ${wait}` }
    : { state: "Terminating", message: `It was deleted, and will be created again. ${wait}` };
}

function manifestFor(scene: SetFacts, memo: SetState, name: string, declared: Declared): Manifest | undefined {
  if (declared.fault) return undefined;
  const { set, live } = scene;
  const last =
    memo.recreation?.service === name ? memo.recreation : set.status?.services?.find((one) => one.name === name);
  return manifestOf(set, name, declared.rendered, live.get(name), last?.type);
}

/** What the set would have this Service be, if it can say. */
export function desiredManifest(scene: SetFacts, memo: SetState, name: string): Manifest | undefined {
  const declared = scene.services.get(name);
  return declared && manifestFor(scene, memo, name, declared);
}

/** What is needed, whether or not it may be attempted yet. */
export function needOf(scene: SetFacts, memo: SetState, name: string): SetWrite | Rest {
  const [declared, live] = [scene.services.get(name), scene.live.get(name)];
  if (live && ownerOf(live) !== scene.set.metadata.uid)
    return rest("NotOwned", "A Service of this name exists and is not this set's. Delete it, or rename the entry.");
  if (declared === undefined) {
    if (live === undefined || isDeleting(live)) return { do: "nothing", verdict: undefined };
    return isFaulty(scene) ? rest("Pending", "It is kept until the set's errors are fixed.") : { do: "prune", live };
  }
  if (declared.fault) return { do: "nothing", verdict: declared.fault };
  if (live && isDeleting(live)) {
    const fields = memo.recreation?.uid === live.metadata.uid ? memo.recreation.fields : undefined;
    return { do: "nothing", verdict: awaitingDeletion(scene, live, fields) };
  }

  const manifest = manifestFor(scene, memo, name, declared)!;
  if (live && differences(live, manifest).length === 0) return rest("Ready", declared.warning);
  // The entry with the unreadable name may be the one that should beat this one.
  if (scene.errors.length > 0 && declared.template === undefined)
    return rest("Pending", "It is left as it is until the set's errors are fixed.");
  return live ? changeOf(scene, memo, live, manifest) : { do: "create", manifest };
}

function changeOf({ set }: SetFacts, { recreation }: SetState, live: Service, manifest: Manifest): SetWrite | Rest {
  const fields = immutableChanges(live, manifest);
  if (fields.length === 0) {
    const inputs = fingerprint([manifest, set.metadata.annotations?.[RETRY]]);
    const damage = isOutdated(live, manifest) ? undefined : { what: differences(live, manifest).join(", "), inputs };
    return { do: "update", live, manifest, damage };
  }
  if (set.spec.recreate === "Never") {
    return rest(
      "RecreationRequired",
      `Kubernetes cannot change ${fields.join(", ")} in place, and spec.recreate is Never. Revert the change, or set it to WhenRequired.`,
    );
  }
  return recreation === undefined || recreation.uid === live.metadata.uid
    ? { do: "recreate", live, manifest, fields }
    : rest("Pending", "It must be recreated, and waits for its turn.");
}

/** Any edit to the set, and any new value of its retry annotation, makes it a new attempt. */
export function setAttemptOf({ set: { metadata } }: SetFacts, write: SetWrite): Attempt {
  const uid = write.do === "create" ? undefined : write.live.metadata.uid;
  return {
    inputs: fingerprint([metadata.generation, metadata.annotations?.[RETRY], write.do, uid]),
    retryRequestedAt: 0,
  };
}

export function moveFor(scene: SetFacts, memo: SetState, name: string, now: number): SetWrite | Rest {
  const need = needOf(scene, memo, name);
  if (need.do === "nothing") return need;
  const [setback, repair] = [own(memo.backoffs, name), own(memo.repairs, name)];
  if (setback && !mayAttempt(setback, setAttemptOf(scene, need), now))
    return { ...rest(setback.state, setback.failure.message), until: setback.notBefore };
  if (need.do === "update" && need.damage && !mayRepair(repair, need.damage, now)) {
    const message = `Something else keeps changing ${need.damage.what}. Stop it, or leave the field out of the set.`;
    return { ...rest("Contested", message), until: repair?.notBefore };
  }
  return need;
}

/** How the recorded recreation stands. `withdrawn`: the old Service is still there, and is to stay. */
export function recreationPhaseOf(
  scene: SetFacts,
  memo: SetState,
  { service, uid }: Recreation,
): "underWay" | "withdrawn" | "replaced" | "abandoned" {
  const live = scene.live.get(service);
  if (live && ownerOf(live) !== scene.set.metadata.uid) return "abandoned";
  if (live && live.metadata.uid !== uid) return "replaced";
  if (!scene.services.has(service) && !isFaulty(scene)) return "abandoned";
  if (live === undefined || isDeleting(live) || needOf(scene, memo, service).do === "recreate") return "underWay";
  return "withdrawn";
}

/** Without the setbacks of writes that are no longer needed, and the repairs of fights that are over. */
export function tidy(scene: SetFacts, memo: SetState, now: number, timing: Timing): SetState {
  const needsWrite = (name: string): boolean => needOf(scene, memo, name).do !== "nothing";
  const truce = 1000 * timing.backoffMaxSeconds;
  return {
    ...memo,
    backoffs: Object.fromEntries(Object.entries(memo.backoffs).filter(([name]) => needsWrite(name))),
    repairs: Object.fromEntries(Object.entries(memo.repairs).filter(([, { notBefore }]) => now < notBefore + truce)),
  };
}

export function blankSetState(uid: string): SetState {
  return { uid, backoffs: {}, repairs: {} };
}

export function linesOf(scene: SetFacts, name: string, verdict: LineStatus | undefined): Line[] {
  if (verdict === undefined) return [];
  const live = scene.live.get(name);
  const owned = live && ownerOf(live) === scene.set.metadata.uid;
  const type = owned ? live.spec.type : scene.set.status?.services?.find((one) => one.name === name)?.type;
  return [{ name, type, ...verdict }];
}

/** Whether running the `serviceSet` step on this set, as listed, would do anything. */
export function needsSetStep(scene: SetFacts, stored: SetState | undefined, now: number, timing: Timing): boolean {
  const { set } = scene;
  if (isDeleting(set)) return stored !== undefined;
  const memo = stored ?? blankSetState(set.metadata.uid);
  if (memo.uid !== set.metadata.uid || !equal(memo, tidy(scene, memo, now, timing))) return true;
  if (memo.recreation && recreationPhaseOf(scene, memo, memo.recreation) !== "underWay") return true;
  const lines: Line[] = [];
  for (const name of namesOf(scene)) {
    const move = moveFor(scene, memo, name, now);
    if (move.do !== "nothing") return true;
    lines.push(...linesOf(scene, name, move.verdict));
  }
  return !equal(setStatusOf(set, scene.errors, lines, now), set.status);
}
