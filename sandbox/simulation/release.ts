// An earlier release of Berth, which cannot read the idle timeout annotation, and the upgrade from it.
import { isMeantForBerth } from "../../shared/annotations/reader.ts";
import { AZURE_PREFIX } from "../../shared/annotations/table.ts";
import type { ClusterConfig } from "../../shared/config/config.ts";
import type { STEPS } from "../../shared/controller/steps.ts";
import type { Service } from "../../shared/kubernetes/objects.ts";
import type { Cluster, Step } from "../../shared/ports.ts";
import { inputsOf } from "../../shared/service/claim.ts";
import { mergeRecord } from "../../shared/state/codec/service-row.ts";
import type { Claim } from "../../shared/state/records.ts";
import { fingerprint } from "../../shared/util/data.ts";
import { TIMEOUT_ANNOTATION } from "./desired-service.ts";
import type { World } from "../memory/world.ts";

/** The fields of a claim in format 1. An earlier release cannot have stored any that were added since. */
const RELEASED_FIELDS = new Set(
  `uid prefix epoch state inputs createdAt changedAt retry retryRequestedAt warnings problem lookupBackoff retainSeconds
  paused reclaim intent labels allowed unreadableSources accessLimit heldUntil`.split(/\s+/),
);

function asEarlierReleaseReads(service: Service): Service {
  const key = AZURE_PREFIX + TIMEOUT_ANNOTATION;
  const { annotations } = service.metadata;
  if (annotations?.[key] === undefined) return service;
  return { ...service, metadata: { ...service.metadata, annotations: { ...annotations, [key]: "unreadable" } } };
}

export function withEarlierRelease(steps: typeof STEPS, isRunning: () => boolean): typeof STEPS {
  const service: Step = (run) => {
    if (!isRunning()) return steps.service(run);
    const getService = async (name: string): Promise<Service | undefined> => {
      const live = await run.cluster.getService(name);
      return live && asEarlierReleaseReads(live);
    };
    return steps.service({
      ...run,
      cluster: Object.create(run.cluster, { getService: { value: getService } }) as Cluster,
    });
  };
  return { ...steps, service };
}

/** Restarts the hosts on today's release. Each refused claim is left as the earlier release would have stored it. */
export async function upgrade(world: World): Promise<void> {
  world.stop();
  for (const config of world.config.clusters) {
    for (const { name, claim } of world.state(config.name).services.values()) {
      const live = world.reach(config.name).services.get(name);
      if (!live || !claim.problem || claim.inputs !== inputsOf(asEarlierReleaseReads(live), config)) continue;
      const released = Object.fromEntries(Object.entries(claim).filter(([field]) => RELEASED_FIELDS.has(field)));
      const stored = { ...released, inputs: releasedInputsOf(live, config) } as Claim;
      await world.store.write(config.name, [mergeRecord(name, { claim: stored })]);
    }
  }
  world.start();
}

/** Format 1's fingerprint of a Service. It is a copy, because it must not follow changes to `inputsOf`. */
function releasedInputsOf({ metadata, spec }: Service, config: ClusterConfig): string {
  const { azure, policy, mode, multiple, localPools, configurations } = config;
  const selects = configurations.some(({ serviceLabelSelector }) => serviceLabelSelector !== undefined);
  const tier = selects ? metadata.labels?.tier : undefined;
  const network = [azure.subnetName, azure.vnetName, azure.vnetResourceGroup];
  return fingerprint([
    Object.fromEntries(Object.entries(metadata.annotations ?? {}).filter(([key]) => isMeantForBerth(key))),
    tier && { tier },
    spec.ports?.map(({ name, port, protocol, nodePort, appProtocol }) => [name, port, protocol, nodePort, appProtocol]),
    [
      spec.ipFamilies,
      spec.loadBalancerIP,
      spec.loadBalancerSourceRanges,
      spec.externalTrafficPolicy,
      spec.healthCheckNodePort,
      spec.sessionAffinity,
    ],
    fingerprint([...network, azure.disableOutboundSNAT, azure.sharedProbe, policy, mode, multiple, localPools]),
  ]);
}
