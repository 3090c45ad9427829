// Reads the cluster's security group, unless the user manages its rules.
import { securityGroupId } from "../../azure/ids.ts";
import type { SecurityGroup, SecurityRule } from "../../azure/resources.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import { appliedSecurityRules, SECURITY_GROUP, type ServiceRecord } from "../../state/records.ts";
import { type Inventory, resourcesIn } from "../inventory.ts";
import type { InventoryFacet, InventoryFacts } from "../kind.ts";
import { isManaged } from "./rules.ts";

export const SECURITY_GROUP_TYPE = "networkSecurityGroups";

export const securityGroupInventory: InventoryFacet = {
  reads: ({ config }) =>
    config.securityRules === "managed" ? [{ request: "get", id: securityGroupId(config.azure) }] : [],
  select: (found) => found.map((live) => [SECURITY_GROUP, live]),
};

export function securityGroupIn(inventory: Inventory): SecurityGroup | undefined {
  return resourcesIn<SecurityGroup>(inventory, SECURITY_GROUP_TYPE).get(SECURITY_GROUP);
}

/** The rules whose names are of the form that Berth gives. */
export function managedRulesIn({ config, inventory }: InventoryFacts): SecurityRule[] {
  return (securityGroupIn(inventory)?.properties.securityRules ?? []).filter((rule) => isManaged(config, rule));
}

export function ownedDestinations(records: readonly ServiceRecord[]): string[] {
  return records.flatMap((record) => ownedNames(appliedSecurityRules(record), "destination"));
}
