// What the security group does with a packet that one load-balancing rule forwards.
import { sideOf } from "../../azure/names.ts";
import { securityRuleName } from "../../resources/security-group/rules.ts";
import { appliesTo } from "../../rollout/exposure.ts";
import { desiredSecurityRules, PROBES } from "../../rollout/security-rules.ts";
import { targetOf } from "../../rollout/target.ts";
import { appliedSecurityRules, type ServiceRecord } from "../../state/records.ts";
import type { Rule, SecurityRuleSpec } from "../../state/specs.ts";
import { sortedSet } from "../../util/data.ts";
import { listSome } from "../../util/text.ts";
import type { Family } from "../../util/values.ts";
import { doubtedAfterFailure, type PathStep } from "./path-step.ts";
import type { ViewFacts } from "./service.ts";

export interface ForwardedPort {
  balancer: string;
  family: Family;
  address: string | undefined;
  rule: Rule;
}

const VNET_DEFAULT = "AllowVnetInBound";

export function securityStep(facts: ViewFacts, record: ServiceRecord, port: ForwardedPort): PathStep {
  const { config, state } = facts;
  const step = (result: PathStep["state"], names: string[], detail: string): PathStep =>
    doubtedAfterFailure({ step: "security", state: result, names, detail }, appliedSecurityRules(record));
  if (config.securityRules === "unmanaged")
    return step("unknown", [], "securityRules is unmanaged, so your own rules decide");

  const rulesIn = (one: ServiceRecord): SecurityRuleSpec[] =>
    (appliedSecurityRules(one)?.spec ?? []).filter((rule) => appliesTo(rule, port.rule, port));
  const namesOf = (rules: SecurityRuleSpec[]): string[] => sortedSet(rules.map((one) => securityRuleName(config, one)));
  // Another Service's deny rule closes an address that this one shares.
  const denying = [...state.services.values()].flatMap(rulesIn).filter(({ access }) => access === "Deny");
  const admitsClients = ({ access, ifDenied, pool, sources }: SecurityRuleSpec): boolean =>
    access === "Allow" && (!ifDenied || denying.length > 0) && !(pool !== undefined && sources.includes(PROBES));
  const allowing = rulesIn(record).filter(admitsClients);
  const isOpenToVnet = sideOf(port.balancer) === "internal" && denying.length === 0;

  if (allowing.length > 0) {
    const sources = listSome(sortedSet(allowing.flatMap((rule) => rule.sources)));
    const others = isOpenToVnet ? ", and Azure's default rule admits the virtual network" : "";
    return step("ok", namesOf(allowing), `admits ${sources}${others}`);
  }
  if (isOpenToVnet) return step("ok", [VNET_DEFAULT], "Azure's default rule admits the virtual network");
  const intent = targetOf(record)?.intent;
  if (intent !== undefined && intent.access === undefined)
    return step("unknown", namesOf(denying), "the Service opts out of security rules, so your own rules decide");
  const isAwaited =
    port.address === undefined ||
    desiredSecurityRules(record, config)?.some((rule) => appliesTo(rule, port.rule, port) && admitsClients(rule));
  const wasRejected = appliedSecurityRules(record)?.backoff?.failure.kind === "rejected";
  const whyMissing = wasRejected ? "Azure rejected its allow rule" : "its rule is not in the security group yet";
  const why = isAwaited ? whyMissing : "no rule of Berth's admits any source";
  return step("broken", namesOf(denying), `closed: ${why}`);
}
