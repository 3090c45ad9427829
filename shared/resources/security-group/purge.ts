// What `berth purge` removes from the security group: the destinations that no spared Service uses.
import { securityGroupId } from "../../azure/ids.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { sortedSet } from "../../util/data.ts";
import { goalFor } from "../../writer/plan.ts";
import type { PurgeFacet } from "../kind.ts";
import { publicIpPurge } from "../public-ip/purge.ts";
import { managedRulesIn, ownedDestinations, securityGroupIn } from "./inventory.ts";
import { planSecurityGroup } from "./plan.ts";
import { destinationsOf } from "./rules.ts";

export const securityGroupPurge: PurgeFacet = {
  plan(scope, earlier) {
    const { config, inventory, records, spared, tombstone } = scope;
    const live = securityGroupIn(inventory);
    const stray = sortedSet(managedRulesIn(scope).flatMap(destinationsOf)).filter((one) => !spared.addresses.has(one));
    // Public IPs are deleted after the rules that name them, so their plan is not among the earlier ones.
    const removals = [...earlier, publicIpPurge.plan(scope, earlier)];
    const ours = new Set([...removals.flatMap(({ addresses }) => addresses), ...ownedDestinations(records)]);
    // In `instead` mode the rules' names say nothing of the cluster, and another cluster may share the group.
    const destination = stray.filter((address) => config.mode === "beside" || ours.has(address));
    const item = {
      record: tombstone("", ""),
      applied: { owned: { destination } },
      goal: goalFor<SecurityRuleSpec[]>(undefined),
    };
    const { body } = planSecurityGroup({ config, backends: undefined }, live, [item]);
    return {
      revisions: body ? [{ id: securityGroupId(config.azure), before: live, after: body }] : [],
      left: stray
        .filter((address) => !destination.includes(address))
        .map((address) => `the security rules for ${address}: nothing shows that the address was this cluster's`),
      addresses: [],
    };
  },
};
