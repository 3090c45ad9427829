// Which of a resource group's load balancers are this cluster's.
import { balancersId } from "../../azure/ids.ts";
import { balancersOf, OWNER_TAG } from "../../azure/names.ts";
import { type LoadBalancer, tagOf } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { sameName } from "../../util/text.ts";
import { type Inventory, resourcesIn } from "../inventory.ts";
import type { InventoryFacet } from "../kind.ts";
import { isOwned } from "./live.ts";

export const LOAD_BALANCER_TYPE = "loadBalancers";

export const loadBalancerInventory: InventoryFacet = {
  reads: ({ config }) => [{ request: "list", id: balancersId(config.azure) }],
  select(found, _read, { config, state }) {
    const onRecord = [...state.writers.balancers.keys()];
    return ownBalancers(found, config, onRecord).map((live) => [live.name, live]);
  },
};

export function balancersIn(inventory: Inventory): LoadBalancer[] {
  return [...resourcesIn<LoadBalancer>(inventory, LOAD_BALANCER_TYPE).values()];
}

/** Each is given its configured spelling, since Azure may return a name in another letter case. */
export function ownBalancers(
  listed: readonly LoadBalancer[],
  config: ClusterConfig,
  onRecord: readonly string[] = [],
): LoadBalancer[] {
  return listed.flatMap((live) => {
    const name = [...balancersOf(config), ...onRecord].find((known) => sameName(known, live.name));
    const ours = name === undefined ? sameName(tagOf(live.tags, OWNER_TAG), config.clusterName) : isOwned(live, config);
    return ours ? [{ ...live, name: name ?? live.name }] : [];
  });
}
