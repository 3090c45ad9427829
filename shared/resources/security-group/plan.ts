// Patches the live security group. Rules record no owner, so a Service is known by its destinations.
import { type Failure, refusal } from "../../azure/failure.ts";
import { allNodesPoolName, sharedPoolKind } from "../../azure/names.ts";
import type { SecurityGroup, SecurityRule } from "../../azure/resources.ts";
import { mergeTags } from "../../azure/tags.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { knowsNoNode, membersOf } from "../../nodes/pool-members.ts";
import { isRange } from "../../rollout/access.ts";
import { denyRules, distinctRules, INTERNET, PROBES } from "../../rollout/security-rules.ts";
import type { Backends } from "../../state/documents.ts";
import { DENY_EXCEPTION, includesParts, mergeParts, ownedNames } from "../../state/owned-parts.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { equal } from "../../util/json.ts";
import { sortedSet } from "../../util/lists.ts";
import { sameName } from "../../util/text.ts";
import type { BatchItem } from "../../writer/items.ts";
import type { Plan, PlanItem, PlanOutcome } from "../../writer/plan.ts";
import {
  destinationsOf,
  hasShape,
  isManaged,
  securityRuleName,
  type Shape,
  shaped,
  withDestinations,
} from "./rules.ts";

const FIRST_PRIORITY = 500;
const LAST_PRIORITY = 4095;

export interface FirewallContext {
  config: ClusterConfig;
  backends: Backends | undefined;
}

/** One Service's destinations in one rule. */
interface Share {
  name: string;
  shape: Shape;
  destinations: string[];
}

export function planSecurityGroup(
  context: FirewallContext,
  live: SecurityGroup | undefined,
  choices: readonly PlanItem<SecurityRuleSpec[]>[],
): Plan<SecurityGroup> {
  const { config } = context;
  const all = live?.properties.securityRules ?? [];
  const managed = new Map(
    all
      .filter((rule) => isManaged(config, rule))
      .map((rule) => [rule.name.toLowerCase(), { rule, has: new Set(destinationsOf(rule)) }]),
  );
  const openingsOf = ({ want, entry }: PlanItem<SecurityRuleSpec[]>): SecurityRuleSpec[] =>
    (want === undefined ? entry?.spec : want) ?? [];
  const denied = new Set(
    choices
      .flatMap(openingsOf)
      .flatMap(({ access, ports, addresses }) => (access === "Deny" && ports.includes("*") ? addresses : [])),
  );
  const shares = new Map(
    choices.map((choice) => [choice, openingsOf(choice).flatMap((opening) => shareOf(context, opening, denied))]),
  );
  const needed = new Set(
    [...shares.values()]
      .flat()
      .flatMap(({ name, destinations }) => destinations.map((address) => `${name.toLowerCase()} ${address}`)),
  );
  const naming = Map.groupBy(
    [...managed].flatMap(([key, { has }]) => [...has].map((address) => ({ key, address }))),
    ({ address }) => address,
  );

  const edits = new Map<string, { name: string; shape?: Shape; destinations: Set<string> }>();
  const edit = (name: string): NonNullable<ReturnType<typeof edits.get>> => {
    const key = name.toLowerCase();
    if (!edits.has(key)) edits.set(key, { name, destinations: new Set(managed.get(key)?.has) });
    return edits.get(key)!;
  };
  const inShape = new Map<string, boolean>();
  const outcomes = new Map<string, PlanOutcome>();
  for (const [{ record, entry, want }, mine] of shares) {
    if (want === undefined) continue;
    const destination = [
      ...mine.flatMap(({ destinations }) => destinations),
      ...(want ?? []).flatMap(({ addresses }) => addresses),
    ];
    // So that a rule which comes and goes with another Service's deny is not taken for drift.
    const needsException = want?.some(
      ({ ifDenied, addresses }) => ifDenied && addresses.some((one) => denied.has(one)),
    );
    const traces = mergeParts({ destination }, needsException ? DENY_EXCEPTION : {});
    const dropsNodes = knowsNoNode(context.backends) && !includesParts(traces, entry?.owned ?? {});
    const unfilled = want?.some(
      ({ pool }) => pool && (dropsNodes || membersOf(context.backends, config, pool.balancer, pool.name) === undefined),
    );
    const outcome: PlanOutcome = {
      differences: [],
      facts: { owned: traces },
      unfilled,
      refusal: want && !live ? missingGroup(config) : undefined,
    };
    outcomes.set(record.name, outcome);
    // Until the nodes are known, any change would be made on a guess.
    if (unfilled) continue;

    for (const { name, shape, destinations } of mine) {
      const existing = managed.get(name.toLowerCase());
      if (!inShape.has(name)) inShape.set(name, existing !== undefined && hasShape(existing.rule, shape));
      if (inShape.get(name) && destinations.every((address) => existing?.has.has(address))) continue;
      const rule = Object.assign(edit(name), { shape });
      for (const address of destinations) rule.destinations.add(address);
      outcome.differences.push({
        action: existing && !inShape.get(name) ? "change" : "add",
        what: `security rule ${name}`,
      });
    }
    const stale = sortedSet([...destination, ...ownedNames(entry, "destination")])
      .flatMap((address) => naming.get(address) ?? [])
      .filter(({ key, address }) => !needed.has(`${key} ${address}`));
    for (const { key, address } of stale) edit(key).destinations.delete(address);
    for (const key of sortedSet(stale.map((pair) => pair.key)))
      outcome.differences.push({ action: "remove", what: `security rule ${managed.get(key)?.rule.name}` });
  }
  if (live === undefined) return { body: null, outcomes, common: [] };

  const priorities = new Priorities(all.filter(({ name }) => edits.get(name.toLowerCase())?.destinations.size !== 0));
  const rewrite = (key: string, rule: SecurityRule | undefined): SecurityRule[] => {
    const { name, shape, destinations } = edits.get(key) ?? {};
    if (name === undefined || destinations === undefined) return rule ? [rule] : [];
    const inbound = sameName(rule?.properties.direction, "Inbound") ? rule?.properties.priority : undefined;
    const base = shape === undefined ? rule : shaped(name, shape, inbound ?? priorities.take(shape.access), rule);
    return base === undefined || destinations.size === 0 ? [] : [withDestinations(base, destinations)];
  };
  const securityRules = [
    ...all.flatMap((rule) => rewrite(rule.name.toLowerCase(), rule)),
    ...[...edits.keys()].filter((key) => !managed.has(key)).flatMap((key) => rewrite(key, undefined)),
  ];
  // In `beside` mode the group is the cluster's own, and only the rules are Berth's.
  const tagged = config.mode === "instead" && choices.some(({ want }) => want?.some(({ ifDenied }) => !ifDenied));
  const tags = tagged ? mergeTags(live.tags, config.azure.tags, config.azure.systemTags) : live.tags;
  const common = equal(tags ?? {}, live.tags ?? {}) ? [] : [{ action: "change" as const, what: "tags" }];
  return {
    body: { ...live, ...(common.length > 0 && { tags }), properties: { ...live.properties, securityRules } },
    outcomes,
    common,
  };
}

function shareOf(
  { config, backends }: FirewallContext,
  opening: SecurityRuleSpec,
  denied: ReadonlySet<string>,
): Share[] {
  const { pool, family } = opening;
  const members = pool && membersOf(backends, config, pool.balancer, pool.name);
  // A shared pool with no share of the nodes keeps whichever it had.
  const kept = pool && members?.size === 0 && sharedPoolKind(config, pool.name) !== undefined;
  const nodes = kept ? membersOf(backends, config, pool.balancer, allNodesPoolName(config, family)) : members;
  const addresses = opening.ifDenied ? opening.addresses.filter((address) => denied.has(address)) : opening.addresses;
  const destinations = [...addresses, ...(nodes?.keys() ?? [])];
  return destinations.length === 0 ? [] : [{ name: securityRuleName(config, opening), shape: opening, destinations }];
}

function missingGroup({ azure }: ClusterConfig): Failure {
  const where = `${azure.securityGroupName} in resource group ${azure.securityGroupResourceGroup}`;
  return refusal("ResourceConflict", `There is no security group ${where}. Create it, or correct securityGroupName.`);
}

/** Allow rules count up and deny rules count down, so that every allow is weighed first. */
class Priorities {
  readonly #taken: Set<number>;

  constructor(rules: readonly SecurityRule[]) {
    this.#taken = new Set(
      rules
        .filter(({ properties }) => sameName(properties.direction, "Inbound"))
        .map(({ properties }) => properties.priority),
    );
  }

  take(access: Shape["access"]): number {
    let priority = access === "Allow" ? FIRST_PRIORITY : LAST_PRIORITY;
    while (this.#taken.has(priority)) priority += access === "Allow" ? 1 : -1;
    this.#taken.add(priority);
    return priority;
  }
}

function newSources({ want, entry }: BatchItem<SecurityRuleSpec[]>): string[] {
  const old = new Set(entry?.spec?.flatMap(({ sources }) => sources));
  const asked = (want ?? [])
    .filter(({ access, ifDenied }) => access === "Allow" && !ifDenied)
    .flatMap(({ sources }) => sources);
  return sortedSet(asked.filter((source) => !old.has(source) && source !== INTERNET && source !== PROBES));
}

/** The sources that Azure's refusal names. */
export function sourcesBlamed(party: BatchItem<SecurityRuleSpec[]>, { azure }: Failure): string[] {
  const words = new Set(
    azure?.text
      .toLowerCase()
      .split(/[^\w./:-]+/)
      .map((word) => word.replace(/[.:]+$/, "")),
  );
  return /prefix|tag|source/i.test(`${azure?.code} ${azure?.text}`.replace(/resource/gi, ""))
    ? newSources(party).filter((source) => words.has(source.toLowerCase()))
    : [];
}

/**
 * What to hold for a Service whose sources Azure refuses. Staying as it was could leave it open to
 * all, so the doubtful sources are dropped, fewest first, and everything else is denied.
 */
export function closedFallbacks(party: BatchItem<SecurityRuleSpec[]>): SecurityRuleSpec[][] {
  const { want, entry } = party;
  const without = (dropped: readonly string[]): SecurityRuleSpec[][] => {
    if (want === null || dropped.length === 0) return [];
    const kept = want.map((opening) => ({
      ...opening,
      sources: opening.sources.filter((source) => !dropped.includes(source)),
    }));
    return [
      distinctRules([
        ...kept.filter(({ sources }) => sources.length > 0),
        ...want.filter(({ ports }) => !ports.includes("*")).flatMap(denyRules),
      ]),
    ];
  };
  const blamed = entry?.abandoned ?? [];
  const aboutSources = blamed.length > 0 || /prefix|tag/i.test(entry?.backoff?.failure.azure?.code ?? "");
  const untried = newSources(party);
  return [
    ...without(blamed),
    ...without([...blamed, ...untried.filter((source) => !isRange(source))]),
    ...(aboutSources ? without([...blamed, ...untried]) : []),
  ];
}
