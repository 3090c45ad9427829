// Reading, building and editing the security rules that Services share.
import { hash } from "node:crypto";
import type { SecurityRule } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { equal, sortedSet } from "../../util/data.ts";
import { sameName, startsWithName } from "../../util/text.ts";
import { readAddress } from "../../util/values.ts";
import type { Difference } from "../../writer/plan.ts";

const FIRST_PRIORITY = 500;
const LAST_PRIORITY = 4095;

/** Everything about a rule but its destinations. */
type RuleShape = Pick<SecurityRuleSpec, "access" | "family" | "protocol" | "sources" | "ports">;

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

function hasShape(rule: SecurityRule, { access, family, protocol, sources, ports }: RuleShape): boolean {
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

function withDestinations(rule: SecurityRule, destinations: Iterable<string>): SecurityRule {
  const [destinationAddressPrefix, destinationAddressPrefixes] = split(sortedSet(destinations));
  return { ...rule, properties: { ...rule.properties, destinationAddressPrefix, destinationAddressPrefixes } };
}

function shaped(name: string, shape: RuleShape, priority: number, live: SecurityRule | undefined): SecurityRule {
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

/** One Service's destinations in one rule. */
export interface RuleShare {
  name: string;
  shape: RuleShape;
  destinations: string[];
}

/** A rule that the plan rewrites. Without a shape, it only loses destinations. */
interface RuleEdit {
  name: string;
  shape?: RuleShape;
  destinations: Set<string>;
}

/** A security group being edited. All maps are keyed by a rule's lower-case name. */
export class SecurityGroupDraft {
  readonly #all: readonly SecurityRule[];
  readonly #managed: Map<string, { rule: SecurityRule; destinations: Set<string> }>;
  /** The destinations that some Service needs in each rule. */
  readonly #needed = new Map<string, Set<string>>();
  readonly #rulesByDestination: Map<string, { key: string }[]>;
  readonly #hasRightShape = new Map<string, boolean>();
  readonly #edits = new Map<string, RuleEdit>();

  constructor(config: ClusterConfig, rules: readonly SecurityRule[], shares: readonly RuleShare[]) {
    this.#all = rules;
    const managed = rules.filter((rule) => isManaged(config, rule));
    this.#managed = new Map(
      managed.map((rule) => [rule.name.toLowerCase(), { rule, destinations: new Set(destinationsOf(rule)) }]),
    );
    const pairs = [...this.#managed].flatMap(([key, { destinations }]) =>
      [...destinations].map((address) => ({ key, address })),
    );
    this.#rulesByDestination = Map.groupBy(pairs, ({ address }) => address);
    for (const [key, group] of Map.groupBy(shares, ({ name }) => name.toLowerCase()))
      this.#needed.set(key, new Set(group.flatMap(({ destinations }) => destinations)));
  }

  add({ name, shape, destinations }: RuleShare): Difference[] {
    const key = name.toLowerCase();
    const existing = this.#managed.get(key);
    if (!this.#hasRightShape.has(key))
      this.#hasRightShape.set(key, existing !== undefined && hasShape(existing.rule, shape));
    const hasRightShape = this.#hasRightShape.get(key);
    if (hasRightShape && destinations.every((address) => existing?.destinations.has(address))) return [];
    const edit = Object.assign(this.#edit(name), { shape });
    for (const address of destinations) edit.destinations.add(address);
    return [{ action: existing && !hasRightShape ? "change" : "add", what: `security rule ${name}` }];
  }

  /** Takes these addresses out of each of Berth's rules in which no Service needs them. */
  removeUnneeded(addresses: readonly string[]): Difference[] {
    const changed = sortedSet(addresses).flatMap((address) => {
      const keys = (this.#rulesByDestination.get(address) ?? [])
        .map(({ key }) => key)
        .filter((key) => !this.#needed.get(key)?.has(address));
      for (const key of keys) this.#edit(key).destinations.delete(address);
      return keys;
    });
    return sortedSet(changed).map((key) => ({
      action: "remove",
      what: `security rule ${this.#managed.get(key)?.rule.name}`,
    }));
  }

  rules(): SecurityRule[] {
    const staying = this.#all.filter(({ name }) => this.#edits.get(name.toLowerCase())?.destinations.size !== 0);
    const taken = new Set(staying.filter(isInbound).map(({ properties }) => properties.priority));
    const rewrite = ({ name, shape, destinations }: RuleEdit, rule: SecurityRule | undefined): SecurityRule[] => {
      if (destinations.size === 0) return [];
      const priority = (access: RuleShape["access"]): number =>
        rule && isInbound(rule) ? rule.properties.priority : takePriority(taken, access);
      const base = shape === undefined ? rule : shaped(name, shape, priority(shape.access), rule);
      return base === undefined ? [] : [withDestinations(base, destinations)];
    };
    const existing = this.#all.flatMap((rule) => {
      const edit = this.#edits.get(rule.name.toLowerCase());
      return edit === undefined ? [rule] : rewrite(edit, rule);
    });
    return [
      ...existing,
      ...[...this.#edits].flatMap(([key, edit]) => (this.#managed.has(key) ? [] : rewrite(edit, undefined))),
    ];
  }

  #edit(name: string): RuleEdit {
    const key = name.toLowerCase();
    if (!this.#edits.has(key))
      this.#edits.set(key, { name, destinations: new Set(this.#managed.get(key)?.destinations) });
    return this.#edits.get(key)!;
  }
}

function isInbound({ properties }: SecurityRule): boolean {
  return sameName(properties.direction, "Inbound");
}

/** Allow rules count up and deny rules count down, so that Azure tries every allow rule first. */
function takePriority(taken: Set<number>, access: RuleShape["access"]): number {
  let priority = access === "Allow" ? FIRST_PRIORITY : LAST_PRIORITY;
  while (taken.has(priority)) priority += access === "Allow" ? 1 : -1;
  taken.add(priority);
  return priority;
}
