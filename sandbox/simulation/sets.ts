// A Service that its user declares through a ServiceSet.
import { type Service, splitName } from "../../shared/kubernetes/objects.ts";
import type { ServiceSet } from "../../shared/kubernetes/service-set.ts";
import type { Actor, Scene } from "./scene.ts";
import { manifestOf } from "./wish.ts";

const FOREIGN_FINALIZER = "example.com/slow";

/** The cluster IP cannot be changed in place, so each new one calls for a recreation. */
function templateOf({ name, wish, recreations }: Actor): ReturnType<typeof manifestOf> {
  const { metadata, spec } = manifestOf(name, wish!, false);
  return { metadata, spec: Object.assign(spec, { clusterIP: `10.97.0.${recreations + 1}` }) };
}

export function declare(actor: Actor): void {
  const { cluster, name, wish } = actor;
  if (wish === undefined) return cluster.sets.deleteSet(name);
  const { metadata, spec } = templateOf(actor);
  const template = { name: "t", metadata: { labels: metadata.labels, annotations: metadata.annotations }, spec };
  const set = { templates: [template], services: [{ name: "{set}", template: "t" }] } as ServiceSet["spec"];
  cluster.sets.applySet({ metadata: splitName(name), spec: set });
}

/** Another controller's finalizer, which keeps the Service terminating for a while. */
export function delayDeletion({ world, dice }: Scene, { cluster, name }: Actor): void {
  const change = (edit: (finalizers: string[]) => string[]): void => {
    const live = cluster.services.get(name);
    if (live)
      cluster.store({ ...live, metadata: { ...live.metadata, finalizers: edit(live.metadata.finalizers ?? []) } });
  };
  if (!cluster.services.get(name)?.metadata.deletionTimestamp)
    change((finalizers) => [...new Set([...finalizers, FOREIGN_FINALIZER])]);
  world.clock.after(dice.between(1000, 20_000), () =>
    change((finalizers) => finalizers.filter((one) => one !== FOREIGN_FINALIZER)),
  );
}

/** Whether the live Service is the one that was last asked for. */
export function isCurrent(actor: Actor, live: Service): boolean {
  if (live.metadata.deletionTimestamp) return false;
  if (!actor.declared) return true;
  const set = actor.cluster.sets.getSet(actor.name);
  const ready = set?.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  return ready === true && set?.status?.observedGeneration === set?.metadata.generation;
}

/** Set while its replacement is one that Berth refuses to make. */
export function isHeldBack({ cluster, name, declared }: Actor): boolean {
  return declared && JSON.stringify(cluster.sets.getSet(name)?.status ?? "").includes("ReplacementInvalid");
}
