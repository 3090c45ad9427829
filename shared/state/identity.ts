// Records are valid only for the cluster and settings that they were made under. If those change, Berth halts.
import type { ClusterConfig } from "../config/config.ts";
import { sameName } from "../util/text.ts";

const CLUSTER_UID = "kube-system UID";

export class Halted extends Error {}

export function identityOf({ mode, clusterName, azure }: ClusterConfig, clusterUid?: string): Record<string, string> {
  const { subscriptionId, resourceGroup, loadBalancerResourceGroup, securityGroupResourceGroup } = azure;
  const settings = {
    mode,
    clusterName,
    subscriptionId,
    resourceGroup,
    loadBalancerResourceGroup,
    securityGroupResourceGroup,
  };
  return clusterUid === undefined ? settings : { ...settings, [CLUSTER_UID]: clusterUid };
}

export function checkIdentity(
  recorded: Readonly<Record<string, string>>,
  config: ClusterConfig,
  clusterUid?: string,
): void {
  const differences = Object.entries(identityOf(config, clusterUid))
    .filter(([field, value]) => !sameName(recorded[field], value))
    .map(([field, value]) => `${field} is ${value}, but the records are for ${recorded[field]}`);
  if (differences.length === 0) return;
  throw new Halted(
    `Cluster ${config.name} is halted: ${differences.join("; ")}. Restore the setting or the kubeconfig, or give the cluster a new name.`,
  );
}
