// A security group being edited.
import type { SecurityRule } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { sortedSet } from "../../util/data.ts";
import { sameName } from "../../util/text.ts";
import type { Difference } from "../../writer/plan.ts";
import { destinationsOf, hasShape, isManaged, type RuleShape, shaped, withDestinations } from "./rules.ts";

const FIRST_PRIORITY = 500;

const LAST_PRIORITY = 4095;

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

/** All maps are keyed by a rule's lower-case name. */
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
