// How the driver writes Berth's rules in the security group, and what it falls back to when Azure refuses a source.
import { missingGroupIsOutage } from "../../azure/errors.ts";
import type { Failure } from "../../azure/failure.ts";
import { securityGroupId } from "../../azure/ids.ts";
import type { SecurityGroup } from "../../azure/resources.ts";
import { isRange } from "../../rollout/access.ts";
import { denyRules, desiredSecurityRules, distinctRules, INTERNET, PROBES } from "../../rollout/security-rules.ts";
import { SECURITY_GROUP } from "../../state/records.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { sortedSet } from "../../util/data.ts";
import type { BatchItem, KindWriter } from "../../writer/kind.ts";
import { planSecurityGroup } from "./plan.ts";
import { securityRuleName } from "./rules.ts";

type RulesItem = BatchItem<SecurityRuleSpec[]>;

export const securityGroupWriter: KindWriter<SecurityRuleSpec[], SecurityGroup> = {
  collection: "securityGroups",
  step: "firewall",
  schedule: { type: "each" },
  isManaged: (config) => config.securityRules === "managed",
  desired: (record, _phase, config) => ({ [SECURITY_GROUP]: desiredSecurityRules(record, config) }),
  idOf: ({ config }) => securityGroupId(config.azure),
  describe: ({ config }) => `security group ${config.azure.securityGroupName}`,
  plan: planSecurityGroup,
  summarise: (_, items) => ({
    followsNodes: items.some(({ applied, desired }) =>
      [...(applied?.spec ?? []), ...(desired ?? [])].some(({ pool }) => pool),
    ),
  }),
  failureKind: missingGroupIsOutage,
  clues: ({ desired = [] }, { config }) =>
    desired.flatMap((rule) => [securityRuleName(config, rule), ...rule.addresses]),
  fallbacks: closedFallbacks,
  valuesToAbandon: (item, { failure }) => sourcesNamedBy(failure, item),
};

/** The desired sources that Azure has not yet accepted for this Service. */
function newSources({ desired = [], applied }: RulesItem): string[] {
  const accepted = new Set([INTERNET, PROBES, ...(applied?.spec ?? []).flatMap(({ sources }) => sources)]);
  const allowed = desired
    .filter(({ access, ifDenied }) => access === "Allow" && !ifDenied)
    .flatMap(({ sources }) => sources);
  return sortedSet(allowed.filter((source) => !accepted.has(source)));
}

function sourcesNamedBy({ azure }: Failure, item: RulesItem): string[] {
  const message = `${azure?.code} ${azure?.text}`.toLowerCase();
  const isAboutSources = /prefix|tag|source/.test(message.replaceAll("resource", ""));
  const words = new Set(message.split(/[^\w./:-]+/).map((word) => word.replace(/[.:]+$/, "")));
  return isAboutSources ? newSources(item).filter((source) => words.has(source.toLowerCase())) : [];
}

/**
 * Going back to the rules last applied could leave the Service open to all. So the sources in doubt are dropped
 * instead, and everything else is denied: first those that Azure named, then new service tags too, then all new ones.
 */
function closedFallbacks(item: RulesItem): SecurityRuleSpec[][] {
  const { desired, applied } = item;
  if (desired === undefined) return [];
  const named = applied?.abandoned ?? [];
  const isAboutSources = named.length > 0 || /prefix|tag/i.test(applied?.backoff?.failure.azure?.code ?? "");
  const untried = newSources(item);
  const levels = [
    named,
    [...named, ...untried.filter((source) => !isRange(source))],
    isAboutSources ? [...named, ...untried] : [],
  ];
  return levels.filter((dropped) => dropped.length > 0).map((dropped) => withoutSources(desired, dropped));
}

function withoutSources(rules: readonly SecurityRuleSpec[], dropped: readonly string[]): SecurityRuleSpec[] {
  const kept = rules.map((rule) => ({ ...rule, sources: rule.sources.filter((source) => !dropped.includes(source)) }));
  return distinctRules([
    ...kept.filter(({ sources }) => sources.length > 0),
    ...rules.filter(({ ports }) => !ports.includes("*")).flatMap(denyRules),
  ]);
}
