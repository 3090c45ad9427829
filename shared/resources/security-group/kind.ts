// The cluster's security group. Berth owns some of its rules, never the group itself.
import { securityGroupId } from "../../azure/ids.ts";
import type { SecurityGroup } from "../../azure/resources.ts";
import { describeSecurityRule } from "../../rollout/security-rules.ts";
import { appliedSecurityRules, type ServiceRecord } from "../../state/records.ts";
import { task } from "../../state/tasks.ts";
import { startsWithName } from "../../util/text.ts";
import { type InventoryFacts, type ResourceKind, summariseParts } from "../kind.ts";
import { securityGroupAdoption } from "./adopt.ts";
import { managedRulesIn, ownedDestinations, SECURITY_GROUP_TYPE, securityGroupInventory } from "./inventory.ts";
import { securityGroupPurge } from "./purge.ts";
import { destinationsOf, shapeOf } from "./rules.ts";
import { securityGroupWriter } from "./writer.ts";

export const securityGroupKind: ResourceKind = {
  noun: "security group",
  armType: SECURITY_GROUP_TYPE,
  removalOrder: 2,
  writer: securityGroupWriter,
  inventory: securityGroupInventory,
  adoption: securityGroupAdoption,
  drift: { orphans: orphanedDestinations },
  purge: securityGroupPurge,
  describe: {
    parts: ({ properties }: SecurityGroup) =>
      summariseParts("security rule", properties.securityRules, ["from", "to", "ports"], (rule) => {
        const { access, protocol, sources, ports } = shapeOf(rule);
        const { direction, priority } = rule.properties;
        return { access, protocol, direction, priority, from: sources, to: destinationsOf(rule), ports };
      }),
    applied: (record) =>
      (appliedSecurityRules(record)?.spec ?? [])
        .filter(({ ifDenied }) => !ifDenied)
        .map((rule) => `security rule to ${describeSecurityRule(rule)}`),
    name: () => "the security group",
    awaited: () => "the security group",
    listsFailures: true,
  },
  tasksForEvent: (id, { azure, securityRules }) =>
    securityRules === "managed" && startsWithName(`${id}/`, `${securityGroupId(azure)}/`) ? [task("firewall")] : [],
};

function orphanedDestinations(facts: InventoryFacts, records: readonly ServiceRecord[]): string[] {
  const owned = new Set(ownedDestinations(records));
  return managedRulesIn(facts).flatMap((rule) =>
    destinationsOf(rule)
      .filter((address) => !owned.has(address))
      .map((address) => `destination ${address} of security rule ${rule.name}`),
  );
}
