// A Service that its user declares through a ServiceSet.
import { type Service, splitName } from "../../shared/kubernetes/objects.ts";
import type { ServiceSet } from "../../shared/kubernetes/service-set.ts";
import type { SimulatedService, Scenario } from "./scenario.ts";
import { manifestOf } from "./desired-service.ts";

const FOREIGN_FINALIZER = "example.com/slow";

/** The cluster IP cannot be changed in place, so each new one calls for a recreation. */
function templateOf({ name, desired, recreations }: SimulatedService): ReturnType<typeof manifestOf> {
  const { metadata, spec } = manifestOf(name, desired!, false);
  return { metadata, spec: Object.assign(spec, { clusterIP: `10.97.0.${recreations + 1}` }) };
}

export function declare(service: SimulatedService): void {
  const { cluster, name, desired } = service;
  if (desired === undefined) return cluster.sets.deleteSet(name);
  const { metadata, spec } = templateOf(service);
  const template = { name: "t", metadata: { labels: metadata.labels, annotations: metadata.annotations }, spec };
  const set = { templates: [template], services: [{ name: "{set}", template: "t" }] } as ServiceSet["spec"];
  cluster.sets.applySet({ metadata: splitName(name), spec: set });
}

/** Adds another controller's finalizer for a while, so that a deleted Service stays terminating. */
export function delayDeletion({ world, rng }: Scenario, { cluster, name }: SimulatedService): void {
  const change = (edit: (finalizers: string[]) => string[]): void => {
    const live = cluster.services.get(name);
    if (live)
      cluster.store({ ...live, metadata: { ...live.metadata, finalizers: edit(live.metadata.finalizers ?? []) } });
  };
  if (!cluster.services.get(name)?.metadata.deletionTimestamp)
    change((finalizers) => [...new Set([...finalizers, FOREIGN_FINALIZER])]);
  world.clock.after(rng.between(1000, 20_000), () =>
    change((finalizers) => finalizers.filter((one) => one !== FOREIGN_FINALIZER)),
  );
}

/** Whether the live Service is the one that was last asked for. */
export function isCurrent(service: SimulatedService, live: Service): boolean {
  if (live.metadata.deletionTimestamp) return false;
  if (!service.declared) return true;
  const set = service.cluster.sets.getSet(service.name);
  const ready = set?.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  return ready === true && set?.status?.observedGeneration === set?.metadata.generation;
}

/** Whether Berth is keeping the old Service because its declared replacement is invalid. */
export function isHeldBack({ cluster, name, declared }: SimulatedService): boolean {
  const set = declared ? cluster.sets.getSet(name) : undefined;
  const isAboutLatest = set?.status?.observedGeneration === set?.metadata.generation;
  return isAboutLatest && JSON.stringify(set?.status ?? "").includes("ReplacementInvalid");
}
