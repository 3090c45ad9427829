// Patches the live security group. Services with the same sources and ports share a rule, and a rule records no
// owner, so a Service's part is known by its destinations.
import { type Failure, refusal } from "../../azure/failure.ts";
import { allNodesPoolName, sharedPoolKind } from "../../azure/names.ts";
import { mergeTags, type SecurityGroup } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { knowsNoNode, membersOf } from "../../nodes/backends.ts";
import { DENY_EXCEPTION, includesParts, mergeParts, ownedNames } from "../../state/owned-parts.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { equal } from "../../util/data.ts";
import type { Observation } from "../../writer/kind.ts";
import { type Plan, type PlanItem, type PlanOutcome, specOf } from "../../writer/plan.ts";
import { type RuleShare, SecurityGroupDraft, securityRuleName } from "./rules.ts";

type GroupObservation = Pick<Observation<SecurityGroup>, "config" | "state" | "live">;
type RulesPlanItem = PlanItem<SecurityRuleSpec[]>;

export function planSecurityGroup(observation: GroupObservation, items: readonly RulesPlanItem[]): Plan<SecurityGroup> {
  const { config, state, live } = observation;
  const rulesOfItem = ({ goal, applied }: RulesPlanItem): SecurityRuleSpec[] =>
    (goal.type === "leave" ? applied?.spec : specOf(goal)) ?? [];
  const denyAlls = items.flatMap(rulesOfItem).filter(({ access, ports }) => access === "Deny" && ports.includes("*"));
  const denied = new Set(denyAlls.flatMap(({ addresses }) => addresses));
  const shares = new Map(
    items.map((item) => [item, rulesOfItem(item).flatMap((rule) => shareOf(observation, rule, denied))]),
  );
  const draft = new SecurityGroupDraft(config, live?.properties.securityRules ?? [], [...shares.values()].flat());

  const outcomes = new Map<string, PlanOutcome>();
  for (const [item, own] of shares) {
    const { record, applied, goal } = item;
    if (goal.type === "leave") continue;
    const rules = rulesOfItem(item);
    // Even where the Service needs no rule, one that is left over would decide who reaches it.
    const destination = rules.flatMap((rule) => [...rule.addresses, ...nodesOf(observation, rule)]);
    // Owning the exception shows that it came or went with another Service's deny rule, and did not drift.
    const needsException = rules.some(
      ({ ifDenied, addresses }) => ifDenied && addresses.some((one) => denied.has(one)),
    );
    // Naming the group shows that rules which are missing from a newly configured one did not drift.
    const group = destination.length > 0 ? [config.azure.securityGroupName] : [];
    const owned = mergeParts({ destination, group }, needsException ? DENY_EXCEPTION : {});
    // Until the nodes are known, any change to a rule for them would be made on a guess.
    const dropsNodesBlindly = knowsNoNode(state.backends) && !includesParts(owned, applied?.owned ?? {});
    const incomplete = rules.some(
      ({ pool }) =>
        pool && (dropsNodesBlindly || membersOf(state.backends, config, pool.balancer, pool.name) === undefined),
    );
    const differences = incomplete
      ? []
      : [
          ...own.flatMap((share) => draft.add(share)),
          ...draft.removeUnneeded([...destination, ...ownedNames(applied, "destination")]),
        ];
    const refusal = goal.type === "apply" && live === undefined ? missingGroup(config) : undefined;
    outcomes.set(record.name, { differences, facts: { owned }, incomplete, refusal });
  }
  if (live === undefined) return { body: undefined, outcomes, common: [] };

  // In `beside` mode the group is the cluster's own, and only the rules are Berth's.
  const setsTags =
    config.mode === "instead" && items.some(({ goal }) => specOf(goal)?.some(({ ifDenied }) => !ifDenied));
  const tags = setsTags ? mergeTags(live.tags, config.azure.tags, config.azure.systemTags) : live.tags;
  const tagsDiffer = !equal(tags ?? {}, live.tags ?? {});
  return {
    body: { ...live, ...(tagsDiffer && { tags }), properties: { ...live.properties, securityRules: draft.rules() } },
    outcomes,
    common: tagsDiffer ? [{ action: "change", what: "tags" }] : [],
  };
}

function shareOf(observation: GroupObservation, rule: SecurityRuleSpec, denied: ReadonlySet<string>): RuleShare[] {
  const destinations = rule.ifDenied
    ? rule.addresses.filter((address) => denied.has(address))
    : [...rule.addresses, ...nodesOf(observation, rule)];
  const name = securityRuleName(observation.config, rule);
  return destinations.length === 0 ? [] : [{ name, shape: rule, destinations }];
}

function nodesOf({ config, state: { backends } }: GroupObservation, { pool, family }: SecurityRuleSpec): string[] {
  if (pool === undefined) return [];
  const members = membersOf(backends, config, pool.balancer, pool.name);
  // A shared pool with no share of the nodes keeps its old members, which may be any of them.
  const keepsOldMembers = members?.size === 0 && sharedPoolKind(config, pool.name) !== undefined;
  const nodes = keepsOldMembers
    ? membersOf(backends, config, pool.balancer, allNodesPoolName(config, family))
    : members;
  return [...(nodes?.keys() ?? [])];
}

function missingGroup({ azure }: ClusterConfig): Failure {
  const where = `${azure.securityGroupName} in resource group ${azure.securityGroupResourceGroup}`;
  return refusal("ResourceConflict", `There is no security group ${where}. Create it, or correct securityGroupName.`);
}
