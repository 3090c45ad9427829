// Reading and building the security rules that Services share.
import { hash } from "node:crypto";
import type { SecurityRule } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { equal, sortedSet } from "../../util/data.ts";
import { sameName, startsWithName } from "../../util/text.ts";
import { readAddress } from "../../util/values.ts";

/** Everything about a rule but its destinations. */
export type RuleShape = Pick<SecurityRuleSpec, "access" | "family" | "protocol" | "sources" | "ports">;

/** Rules that differ only in their destinations get the same name, which is how Services come to share one. */
export function securityRuleName(
  config: ClusterConfig,
  { access, family, protocol, sources, ports }: RuleShape,
): string {
  const prefix = config.securityRulePrefix;
  if (access === "Deny" && ports.includes("*")) return `${prefix}_deny-all_${family}`;
  return `${prefix}_${access.toLowerCase()}_${family}_${hash("md5", `${protocol}_${sources.join(",")}_${ports.join(",")}`)}`;
}

export function isManaged(config: ClusterConfig, { name }: SecurityRule): boolean {
  const prefix = config.securityRulePrefix;
  return (
    startsWithName(name, prefix) &&
    /^_((allow|deny)_IPv[46]_[\da-f]{32}|deny-all_IPv[46])$/i.test(name.slice(prefix.length))
  );
}

function merged(one: string | undefined, many: string[] | undefined): string[] {
  return sortedSet([...(one ? [one] : []), ...(many ?? [])]);
}

export function destinationsOf({ properties }: SecurityRule): string[] {
  return merged(properties.destinationAddressPrefix, properties.destinationAddressPrefixes).map(
    (text) => readAddress(text) ?? text,
  );
}

export function shapeOf({ name, properties }: SecurityRule): RuleShape {
  return {
    access: sameName(properties.access, "Deny") ? "Deny" : "Allow",
    family: /_IPv6(_|$)/i.test(name.slice(-38)) ? "IPv6" : "IPv4",
    protocol: ["Tcp", "Udp"].find((known) => sameName(known, properties.protocol)) ?? properties.protocol,
    sources: merged(properties.sourceAddressPrefix, properties.sourceAddressPrefixes),
    ports: merged(properties.destinationPortRange, properties.destinationPortRanges),
  };
}

export function hasShape(rule: SecurityRule, { access, family, protocol, sources, ports }: RuleShape): boolean {
  const { direction, sourcePortRange, sourcePortRanges } = rule.properties;
  const live = shapeOf(rule);
  const lower = (list: string[]): string[] => sortedSet(list.map((source) => source.toLowerCase()));
  return (
    sameName(direction, "Inbound") &&
    equal(merged(sourcePortRange, sourcePortRanges), ["*"]) &&
    equal({ ...live, sources: lower(live.sources) }, { access, family, protocol, ports, sources: lower(sources) })
  );
}

/** Azure takes a lone value, and so any tag or `*`, only in the singular field. */
function split(values: readonly string[]): [string | undefined, string[] | undefined] {
  return values.length === 1 ? [values[0], undefined] : [undefined, [...values]];
}

export function withDestinations(rule: SecurityRule, destinations: Iterable<string>): SecurityRule {
  const [destinationAddressPrefix, destinationAddressPrefixes] = split(sortedSet(destinations));
  return { ...rule, properties: { ...rule.properties, destinationAddressPrefix, destinationAddressPrefixes } };
}

export function shaped(name: string, shape: RuleShape, priority: number, live: SecurityRule | undefined): SecurityRule {
  const [sourceAddressPrefix, sourceAddressPrefixes] = split(shape.sources);
  const [destinationPortRange, destinationPortRanges] = shape.ports.includes("*")
    ? ["*", undefined]
    : [undefined, shape.ports];
  const sources = { sourceAddressPrefix, sourceAddressPrefixes, sourcePortRange: "*", sourcePortRanges: undefined };
  const { access, protocol } = shape;
  return {
    name,
    ...live,
    properties: {
      ...live?.properties,
      priority,
      direction: "Inbound",
      access,
      protocol,
      ...sources,
      destinationPortRange,
      destinationPortRanges,
    },
  };
}
