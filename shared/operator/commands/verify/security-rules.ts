// The assumptions about security groups, and about which rules Azure refuses.
import { failureKindOf } from "../../../azure/errors.ts";
import type { AzureFault } from "../../../azure/failure.ts";
import { securityGroupId } from "../../../azure/ids.ts";
import type { SecurityGroup, SecurityRule } from "../../../azure/resources.ts";
import type { ClusterConfig } from "../../../config/config.ts";
import { SecurityGroupDraft, securityRuleName } from "../../../resources/security-group/rules.ts";
import { describeFault } from "../../verify/report.ts";
import { securityGroupBody } from "../../verify/samples.ts";
import {
  type Assumption,
  check,
  checkMeaning,
  checkNames,
  prerequisite,
  refusalOf,
  refusedWith,
} from "./assumption.ts";
import { etagChanges, ifMatch, withAnotherTag } from "./conditions.ts";
import type { ScratchCloud } from "./scratch-cloud.ts";

const UNKNOWN_TAG = "NoSuchServiceTag";

export function securityRuleAssumptions(config: ClusterConfig): Assumption[] {
  const id = securityGroupId({ ...config.azure, securityGroupName: "rules" });
  /** As Berth would write it in an empty group, so every such rule has the same priority. */
  function ruleFrom(...sources: string[]): SecurityRule {
    const shape = { access: "Allow" as const, family: "IPv4" as const, protocol: "Tcp", sources, ports: ["80"] };
    const share = { name: securityRuleName(config, shape), shape, destinations: ["10.224.0.10"] };
    const draft = new SecurityGroupDraft(config, [], [share]);
    draft.add(share);
    return draft.rules()[0]!;
  }
  const putRules = (azure: ScratchCloud, securityRules: SecurityRule[]): Promise<SecurityGroup> =>
    azure.put<SecurityGroup>(id, (live) => ({
      ...(live ?? securityGroupBody(config.azure)),
      properties: { ...live?.properties, securityRules },
    }));
  // A rule that differs only in its sources is accepted, so a refusal below is about those.
  const given = prerequisite(
    "make a security group with a valid rule",
    async (azure) => (await azure.get<SecurityGroup>(id)) ?? putRules(azure, [ruleFrom("192.0.2.0/24")]),
  );
  async function rejectionOf(azure: ScratchCloud, what: string, rules: SecurityRule[]): Promise<AzureFault> {
    await given(azure);
    const fault = await refusalOf(what, putRules(azure, rules));
    check(failureKindOf(fault) === "rejected", `Berth does not take this for a rejection: ${describeFault(fault)}`);
    return fault;
  }
  const refuses = (key: string, what: string, ...rules: SecurityRule[]): Assumption => ({
    id: `security-rule-${key}`,
    statement: `A security group refuses ${what}`,
    test: async (azure) => refusedWith(await rejectionOf(azure, what, rules)),
  });
  const subject = { key: "security-group", noun: "security group", id, given, changed: withAnotherTag };

  return [
    etagChanges(subject),
    // Berth neither creates nor deletes a security group.
    ifMatch(subject, ["PUT"]),
    {
      id: "error-unknown-service-tag",
      statement: "An unknown service tag is refused with a code that Berth knows, naming the tag and the rule",
      async test(azure) {
        const rule = ruleFrom(UNKNOWN_TAG);
        const fault = await rejectionOf(azure, "a service tag that does not exist", [rule]);
        checkMeaning(fault, "SecurityRuleInvalidAddressPrefix");
        checkNames(fault, UNKNOWN_TAG);
        checkNames(fault, rule.name);
        return refusedWith(fault);
      },
    },
    refuses("host-bits", "a range with host bits", ruleFrom("192.0.2.1/24")),
    refuses("overlap", "overlapping ranges in one rule", ruleFrom("192.0.2.0/24", "192.0.2.0/25")),
    refuses("tag-in-list", "a service tag in a list of sources", ruleFrom("192.0.2.0/24", "AzureLoadBalancer")),
    refuses("families", "IPv4 and IPv6 in one rule", ruleFrom("2001:db8::/32")),
    refuses("priority", "two rules with one priority", ruleFrom("192.0.2.0/24"), ruleFrom("203.0.113.0/24")),
  ];
}
