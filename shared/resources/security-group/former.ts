// The rules that Berth left in a group which `securityGroupName` no longer names. They are orphans.
import type { SecurityGroup } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import type { FormerSecurityGroup, RecordedNames } from "../../state/documents.ts";
import { ownedDestinations, type ServiceRecord } from "../../state/records.ts";
import { sameName } from "../../util/text.ts";
import type { InventoryFacts } from "../kind.ts";
import { destinationsOf, isManaged } from "./rules.ts";

interface Leftovers {
  /** The configuration as it was when it named this group. */
  config: ClusterConfig;
  live: SecurityGroup;
  rules: { name: string; destinations: string[] }[];
}

/** An operator's configuration may be older than the app's, and still name a former group. */
export function formerGroupsOf(config: ClusterConfig, names: RecordedNames | undefined): FormerSecurityGroup[] {
  return names?.formerSecurityGroups.filter(({ name }) => !sameName(name, config.azure.securityGroupName)) ?? [];
}

export function leftoversIn(
  groups: ReadonlyMap<string, SecurityGroup>,
  { config, names }: InventoryFacts,
  records: readonly ServiceRecord[],
): Leftovers[] {
  return formerGroupsOf(config, names).flatMap((former) => {
    const live = groups.get(former.name);
    if (live === undefined) return [];
    // In `instead` mode the rules' names say nothing of the cluster, and another cluster may share the group.
    const owned = new Set([...former.destinations, ...ownedDestinations(records)]);
    const isOurs = (address: string): boolean => config.mode === "beside" || owned.has(address);
    const rules = (live.properties.securityRules ?? [])
      .filter((rule) => isManaged(config, rule))
      .map((rule) => ({ name: rule.name, destinations: destinationsOf(rule).filter(isOurs) }));
    return { config: { ...config, azure: { ...config.azure, securityGroupName: former.name } }, live, rules };
  });
}
