// The security rules to try after Azure rejects a Service's desired ones. None admits more than the desired ones do.
import type { Failure } from "../../azure/failure.ts";
import { commonRanges, isRange } from "../../rollout/access.ts";
import { isAskedFor, isPartOfDeny } from "../../rollout/exposure.ts";
import { denyRules, distinctRules, INTERNET, PROBES } from "../../rollout/security-rules.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { equal, sortedSet } from "../../util/data.ts";
import type { BatchItem } from "../../writer/kind.ts";

type RulesItem = BatchItem<SecurityRuleSpec[]>;

/** Best first. The last only removes, so it needs no room in the group. */
export function closedFallbacks(item: RulesItem): SecurityRuleSpec[][] {
  const { desired, applied } = item;
  if (desired === undefined) return [];
  const before = applied?.spec ?? [];
  const allows = before.filter((rule) => !isPartOfDeny(rule)).flatMap((rule) => atDesiredDestinations(rule, desired));
  const isAllowedBy = (rule: SecurityRuleSpec, rules: readonly SecurityRuleSpec[]): boolean =>
    isAskedFor(rule, successorsOf(rule, rules));
  const kept = allows.filter((rule) => isAllowedBy(rule, desired));
  const narrowed = allows.flatMap((rule) => (kept.includes(rule) ? rule : withDesiredRanges(rule, desired)));
  const appliedDenies = before.filter(isPartOfDeny);
  const denies = desired.some(isPartOfDeny) ? desired.filter(isPartOfDeny) : appliedDenies;

  // A dropped range may have been merged with one that Azure accepted before, which must stay.
  const desiredLessDoubtfulSources = withoutDoubtfulSources(item, desired).map((rules) => [
    ...rules,
    ...kept.filter((rule) => !rule.ifDenied && !isAllowedBy(rule, rules)),
  ]);
  const appliedNarrowedToDesired = [...narrowed, ...denies];
  const appliedStillDesired = [...kept, ...denies];
  const removalsOnly = [...kept, ...appliedDenies];
  const levels = [...desiredLessDoubtfulSources, appliedNarrowedToDesired, appliedStillDesired, removalsOnly];
  return levels.filter((rules) => rules.length > 0 || applied?.spec !== undefined).map(distinctRules);
}

/** The rules that are about some of the same traffic as this one. */
function successorsOf(rule: SecurityRuleSpec, rules: readonly SecurityRuleSpec[]): SecurityRuleSpec[] {
  return rules.filter(({ family, protocol, ports, addresses, pool }) => {
    const sharesPool = pool !== undefined && family === rule.family && equal(pool, rule.pool);
    const sharesPort = protocol === rule.protocol && ports.some((port) => rule.ports.includes(port));
    return (sharesPool || addresses.some((one) => rule.addresses.includes(one))) && (sharesPort || ports.includes("*"));
  });
}

function atDesiredDestinations(rule: SecurityRuleSpec, desired: readonly SecurityRuleSpec[]): SecurityRuleSpec[] {
  const successors = successorsOf(rule, desired);
  const addresses = rule.addresses.filter((address) => successors.some((one) => one.addresses.includes(address)));
  const pool = successors.some((one) => equal(one.pool, rule.pool)) ? rule.pool : undefined;
  return successors.length === 0 ? [] : [{ ...rule, addresses, pool }];
}

function withDesiredRanges(rule: SecurityRuleSpec, desired: readonly SecurityRuleSpec[]): SecurityRuleSpec[] {
  const asked = successorsOf(rule, desired).flatMap(({ sources }) => sources);
  const sources = commonRanges(rule.sources.filter(isRange), asked.filter(isRange));
  return sources.length === 0 ? [] : [{ ...rule, sources }];
}

/** The desired sources that Azure has not yet accepted for this Service. */
function newSources({ desired = [], applied }: RulesItem): string[] {
  const accepted = new Set([INTERNET, PROBES, ...(applied?.spec ?? []).flatMap(({ sources }) => sources)]);
  const allowed = desired
    .filter(({ access, ifDenied }) => access === "Allow" && !ifDenied)
    .flatMap(({ sources }) => sources);
  return sortedSet(allowed.filter((source) => !accepted.has(source)));
}

export function sourcesNamedBy({ azure }: Failure, item: RulesItem): string[] {
  const message = `${azure?.code} ${azure?.text}`.toLowerCase();
  const isAboutSources = /prefix|tag|source/.test(message.replaceAll("resource", ""));
  const words = new Set(message.split(/[^\w./:-]+/).map((word) => word.replace(/[.:]+$/, "")));
  return isAboutSources ? newSources(item).filter((source) => words.has(source.toLowerCase())) : [];
}

/**
 * Drops first the sources that Azure named, then new service tags too, then all new ones. A source that Azure finds
 * fault with counts as one that cannot be read, so everything else is denied. A limit says nothing against any source.
 */
function withoutDoubtfulSources(item: RulesItem, desired: readonly SecurityRuleSpec[]): SecurityRuleSpec[][] {
  const named = item.applied?.abandoned ?? [];
  const code = item.applied?.backoff?.failure.azure?.code ?? "";
  const isAboutSources = named.length > 0 || (/prefix|tag/i.test(code) && !/limit|toomany|exceed/i.test(code));
  const denies = isAboutSources ? desired.filter(({ ports }) => !ports.includes("*")).flatMap(denyRules) : [];
  const untried = newSources(item);
  const levels = [
    named,
    [...named, ...untried.filter((source) => !isRange(source))],
    isAboutSources ? [...named, ...untried] : [],
  ];
  return levels
    .filter((dropped) => dropped.length > 0)
    .map((dropped) => [...withoutSources(desired, new Set(dropped)), ...denies]);
}

function withoutSources(rules: readonly SecurityRuleSpec[], dropped: ReadonlySet<string>): SecurityRuleSpec[] {
  return rules
    .map((rule) => ({ ...rule, sources: rule.sources.filter((source) => !dropped.has(source)) }))
    .filter(({ sources }) => sources.length > 0);
}
