import { findOverlap, parseRange, type IpVersion, type Range } from "../addresses.ts";
import { refuse, refuseFormat } from "../errors.ts";
import { items, text, withProperties, type StoredChild, type StoredResource } from "../json.ts";
import type { ResourceStore } from "../store.ts";
import { array, checkLimit, choice, integer, readChildren } from "./checks.ts";
import { isServiceTag } from "./service-tags.ts";

const RULE_ENDS = ["source", "destination"] as const;
type RuleEnd = (typeof RULE_ENDS)[number];

const DEFAULT_RULES = [
  ["AllowVnetInBound", 65000, "Inbound", "Allow", "VirtualNetwork", "VirtualNetwork"],
  ["AllowAzureLoadBalancerInBound", 65001, "Inbound", "Allow", "AzureLoadBalancer", "*"],
  ["DenyAllInBound", 65500, "Inbound", "Deny", "*", "*"],
  ["AllowVnetOutBound", 65000, "Outbound", "Allow", "VirtualNetwork", "VirtualNetwork"],
  ["AllowInternetOutBound", 65001, "Outbound", "Allow", "*", "Internet"],
  ["DenyAllOutBound", 65500, "Outbound", "Deny", "*", "*"],
] as const;

const EMPTY_PLURALS = {
  sourceAddressPrefixes: [],
  destinationAddressPrefixes: [],
  sourcePortRanges: [],
  destinationPortRanges: [],
};

export function buildSecurityGroup(store: ResourceStore, desired: StoredResource): StoredResource {
  const rules = readChildren(desired, "securityRules").map(buildRule);
  checkLimit(rules.length, store.limits.securityRules, "SecurityRuleCountLimitReached", "security rules", desired.id);
  for (const ruleEnd of RULE_ENDS) {
    const count = rules.reduce(
      (sum, rule) => sum + (items(rule.properties[`${ruleEnd}AddressPrefixes`]).length || 1),
      0,
    );
    checkLimit(
      count,
      store.limits.securityAddresses,
      "SecurityRuleAddressesOrPortsPerSecurityGroupLimitReached",
      `${ruleEnd} addresses`,
      desired.id,
    );
  }
  checkPriorities(rules);
  return withProperties(desired, { securityRules: rules, defaultSecurityRules: defaultRules(desired) });
}

function defaultRules(group: StoredResource): StoredChild[] {
  return DEFAULT_RULES.map(([name, priority, direction, access, sourceAddressPrefix, destinationAddressPrefix]) => ({
    name,
    id: `${group.id}/defaultSecurityRules/${name}`,
    type: `${group.type}/defaultSecurityRules`,
    properties: {
      description: `${access} ${direction.toLowerCase()} traffic from ${sourceAddressPrefix} to ${destinationAddressPrefix}`,
      priority,
      direction,
      access,
      protocol: "*",
      sourceAddressPrefix,
      destinationAddressPrefix,
      sourcePortRange: "*",
      destinationPortRange: "*",
      ...EMPTY_PLURALS,
    },
  }));
}

function checkPriorities(rules: StoredChild[]): void {
  const holders = new Map<string, StoredChild>();
  for (const rule of rules) {
    const key = `${text(rule.properties.direction)} ${Number(rule.properties.priority)}`;
    const other = holders.get(key);
    if (other)
      refuse(
        "SecurityRuleConflict",
        `Security rule ${other.id} conflicts with rule ${rule.id}. Rules cannot have the same Priority and Direction.`,
      );
    holders.set(key, rule);
  }
}

function buildRule(rule: StoredChild): StoredChild {
  checkLimit(
    text(rule.properties.description).length,
    140,
    "SecurityRuleDescriptionTooLong",
    "characters in its description",
    rule.id,
  );
  for (const ruleEnd of RULE_ENDS) checkPorts(rule, ruleEnd);
  if (new Set(RULE_ENDS.flatMap((ruleEnd) => checkAddresses(rule, ruleEnd))).size > 1) {
    refuse(
      "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies",
      `Security rule ${rule.id} has both IPv4 and IPv6 address prefixes.`,
    );
  }
  return withProperties(rule, {
    ...Object.fromEntries(Object.keys(EMPTY_PLURALS).map((field) => [field, items(rule.properties[field])])),
    priority: integer(rule, "priority", [100, 4096], "SecurityRuleInvalidPriority"),
    direction: choice(rule, "direction", ["Inbound", "Outbound"]),
    access: choice(rule, "access", ["Allow", "Deny"]),
    protocol: choice(rule, "protocol", ["Tcp", "Udp", "Icmp", "Esp", "Ah", "*"]),
  });
}

/** The values of a field that has a singular and a plural form, of which exactly one must be used. */
function eitherForm(rule: StoredChild, singular: string, plural: string): { values: string[]; listed: boolean } {
  const one = rule.properties[singular];
  const many = array(rule.properties[plural], plural, rule.id);
  if (one && many.length > 0) {
    refuse(
      "SecurityRuleParameterContainsBothSingularAndPluralValues",
      `Security rule ${rule.id} cannot have both ${singular} and ${plural}.`,
    );
  }
  if (!one && many.length === 0) {
    refuse(
      "SecurityRuleParametersMissing",
      `Required security rule parameters are missing for security rule ${rule.id}. It must specify ${singular} or ${plural}.`,
    );
  }
  const values = one ? [one] : many;
  if (!values.every((value) => typeof value === "string"))
    refuseFormat(`${singular} and ${plural} of ${rule.id} take strings.`);
  return { values, listed: !one };
}

function checkPorts(rule: StoredChild, ruleEnd: RuleEnd): void {
  const { values, listed } = eitherForm(rule, `${ruleEnd}PortRange`, `${ruleEnd}PortRanges`);
  if (!listed && values[0] === "*") return;
  const ranges = values.map((value) => {
    const [, first, last = first] = /^(\d{1,5})(?:-(\d{1,5}))?$/.exec(value) ?? [];
    if (!first || !last || Number(first) > Number(last) || Number(last) > 65535) {
      refuse(
        "SecurityRuleInvalidPortRange",
        `Security rule ${rule.id} has invalid Port range. Value provided: ${value}. Value should be an integer or a range between 0 and 65535.`,
      );
    }
    return { value, first: BigInt(first), last: BigInt(last) };
  });
  const overlap = findOverlap(ranges);
  if (overlap)
    refuse(
      "SecurityRuleContainsOverlappingPortRanges",
      `Security rule ${rule.id} has overlapping port ranges ${overlap[0].value} and ${overlap[1].value}.`,
    );
}

/** Returns the IP families that the rule's source or destination names. */
function checkAddresses(rule: StoredChild, ruleEnd: RuleEnd): IpVersion[] {
  if (items(rule.properties[`${ruleEnd}ApplicationSecurityGroups`]).length > 0) return [];
  const { values, listed } = eitherForm(rule, `${ruleEnd}AddressPrefix`, `${ruleEnd}AddressPrefixes`);
  const ranges = values.flatMap((value) => readPrefix(rule, value, listed));
  const families = [...new Set(ranges.map((range) => range.family))];
  const overlap = families.length === 1 ? findOverlap(ranges) : undefined;
  if (overlap) {
    refuse(
      "OverlappingSubnetsNotPermittedInSecurityRule",
      `Security rule ${rule.id} has overlapping ${ruleEnd} address prefixes ${overlap[0].value} and ${overlap[1].value}.`,
    );
  }
  return families;
}

function readPrefix(rule: StoredChild, value: string, listed: boolean): (Range & { value: string })[] {
  const range = parseRange(value);
  if (range && !range.hostBits) return [{ ...range, value }];
  if (value !== "*" && !isServiceTag(value)) {
    refuse(
      "SecurityRuleInvalidAddressPrefix",
      `Security rule ${rule.id} has invalid Address prefix. Value provided: ${value}`,
    );
  }
  if (listed) {
    refuse(
      "SecurityRuleParameterContainsUnsupportedValue",
      `Security rule ${rule.id} cannot have '*' or a service tag in a list of address prefixes. Unsupported value used: ${value}`,
    );
  }
  return [];
}
