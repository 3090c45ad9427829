// Azure's limits on one security group, which everybody's rules count towards.
import type { SecurityGroup } from "../../azure/resources.ts";
import type { LimitUse } from "../../state/documents.ts";
import { destinationsOf, shapeOf } from "./rules.ts";

export function limitsUsed(group: SecurityGroup | undefined): LimitUse[] {
  if (group === undefined) return [];
  const rules = group.properties.securityRules ?? [];
  return [
    { what: "rules", used: rules.length, limit: 1000 },
    { what: "sources", used: rules.flatMap((rule) => shapeOf(rule).sources).length, limit: 4000 },
    { what: "destinations", used: rules.flatMap(destinationsOf).length, limit: 4000 },
  ];
}
