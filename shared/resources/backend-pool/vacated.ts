// Berth's pools on a load balancer that stays for others' sake after its last Service has left. The machines leave them,
// and then they are deleted. No Service waits for that, so the stored demand is the evidence that they were Berth's.
import { sharedPoolKind } from "../../azure/names.ts";
import { type ArmPool, type LoadBalancer, stateOf } from "../../azure/resources.ts";
import { managesMachines } from "../../config/config.ts";
import { isInMachineGroup, machineKey } from "../../nodes/machines.ts";
import { occupies } from "../../state/records.ts";
import type { LoadBalancerSpec } from "../../state/specs.ts";
import { own } from "../../util/data.ts";
import type { BatchItem } from "../../writer/kind.ts";
import { otherRules, poolsOf } from "../load-balancer/live.ts";
import { isPreconfigured, type PoolContext } from "./members.ts";
import { nicsIn } from "./nic-members.ts";

export function vacatedPools(
  context: PoolContext,
  live: LoadBalancer | undefined,
  items: readonly BatchItem<LoadBalancerSpec>[],
): ArmPool[] {
  const { config } = context;
  if (live === undefined || !managesMachines(config) || isPreconfigured(context)) return [];
  if (items.some(({ desired }) => desired?.frontends.length)) return [];
  // After a failed PUT, a load balancer shows the rules that were sent, and those in force may still need the pool.
  if (stateOf(live) === "failed" && items.some(({ applied }) => occupies(applied))) return [];
  const inUse = new Set([...(live.properties.loadBalancingRules ?? []), ...otherRules(live)].flatMap(poolsOf));
  return (live.properties.backendAddressPools ?? []).filter(
    (pool) =>
      sharedPoolKind(config, pool.name) !== undefined &&
      !inUse.has(pool.name.toLowerCase()) &&
      (items.length > 0 || context.lastDemand?.hadServices || isBeingVacated(context, pool)) &&
      nicsIn(pool).every((id) => isInMachineGroup(machineKey(config.azure, id))),
  );
}

export function isBeingVacated({ lastDemand }: PoolContext, { name }: ArmPool): boolean {
  const demand = own(lastDemand?.pools, name.toLowerCase());
  return demand?.type === "leave" && demand.because === "vacated";
}
