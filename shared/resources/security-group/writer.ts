// How the driver writes Berth's rules in the security group.
import { missingGroupIsOutage } from "../../azure/errors.ts";
import { securityGroupId } from "../../azure/ids.ts";
import type { SecurityGroup } from "../../azure/resources.ts";
import { desiredSecurityRules } from "../../rollout/security-rules.ts";
import { SECURITY_GROUP } from "../../state/records.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { sameName } from "../../util/text.ts";
import type { KindWriter } from "../../writer/kind.ts";
import { closedFallbacks, sourcesNamedBy } from "./fallbacks.ts";
import { planSecurityGroup } from "./plan.ts";
import { securityRuleName } from "./rules.ts";

export const securityGroupWriter: KindWriter<SecurityRuleSpec[], SecurityGroup> = {
  collection: "securityGroups",
  step: "firewall",
  schedule: { type: "each" },
  isManaged: (config) => config.securityRules === "managed",
  desired: (record, _phase, config) => ({ [SECURITY_GROUP]: desiredSecurityRules(record, config) }),
  isAboutFormer: ({ owned: { group } }, { azure }) =>
    group !== undefined && !group.some((name) => sameName(name, azure.securityGroupName)),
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
