// An admission policy that denies one kind of patch to a Service, and what Berth must do while it does.
import { readyConditionOf, type Service, type ServicePatch } from "../../shared/kubernetes/objects.ts";
import { ClusterError } from "../../shared/ports.ts";
import type { Call } from "../memory/host.ts";
import type { RefusablePatch } from "./conditions.ts";
import { must } from "./promises.ts";
import type { Scenario, SimulatedService } from "./scenario.ts";

export const POLICY_DENIAL = new ClusterError(403, "ValidatingAdmissionPolicy 'frozen' denied request");

export function isRefused({ method, args }: Call, refused: RefusablePatch): boolean {
  if (method !== "patchService") return false;
  const [{ metadata }, { finalizers, status }] = args as [Service, ServicePatch];
  const added = finalizers === undefined ? 0 : finalizers.length - (metadata.finalizers?.length ?? 0);
  return { "adding the finalizer": added > 0, "removing the finalizer": added < 0, "a status": status !== undefined }[
    refused
  ];
}

/** Refuses the patch for six backoff ceilings. By the last three, Berth must have backed off and said why it waits. */
export async function checkRefusal(
  { world }: Scenario,
  { cluster, name }: SimulatedService,
  patch: RefusablePatch,
): Promise<void> {
  const { backoffMaxSeconds, resyncSeconds } = world.config.timing;
  const seconds = 3 * backoffMaxSeconds;
  const normal = world.intercept;
  // A refused address is followed by a patch of the condition alone, so the two are counted apart.
  let attempts = { withAddress: 0, without: 0 };
  world.intercept = (call, phase) => {
    if (!isRefused(call, patch)) return normal?.(call, phase);
    const { status } = call.args[1] as ServicePatch;
    attempts[status?.loadBalancer?.ingress?.length ? "withAddress" : "without"]++;
    return { error: POLICY_DENIAL };
  };
  await world.runFor(seconds);
  const early = attempts.withAddress + attempts.without;
  attempts = { withAddress: 0, without: 0 };
  await world.runFor(seconds);
  world.intercept = normal;

  // One attempt for each ceiling, and one for each sweep. Jitter and the interval's edges allow one more of each.
  const allowed = seconds / backoffMaxSeconds + seconds / resyncSeconds + 2;
  const late = Math.max(attempts.withAddress, attempts.without);
  must(late <= allowed, "3", `Kubernetes refused ${patch} ${late} times within three backoff ceilings`);
  const live = cluster.services.get(name);
  const told =
    live &&
    (cluster.events.some(({ uid, type }) => uid === live.metadata.uid && type === "Warning") ||
      readyConditionOf(live)?.reason === "KubernetesRefused");
  must(early === 0 || told, "8", `Kubernetes refuses ${patch}, and nothing on ${name} says so`);
}
