// The sole writer of Berth's rules in the security group.
import { securityGroupId } from "../../azure/ids.ts";
import type { SecurityGroup } from "../../azure/resources.ts";
import type { Run, Step } from "../../ports.ts";
import { readState, wakeNext } from "../../runner/records.ts";
import { putDocument } from "../../state/codec/documents.ts";
import { mergeApplied } from "../../state/codec/service-row.ts";
import { appliedSecurityRules, SECURITY_GROUP } from "../../state/records.ts";
import type { SecurityRuleSpec } from "../../state/specs.ts";
import { fingerprint } from "../../util/json.ts";
import { decideBatch } from "../../writer/decide.ts";
import { runBatchStep } from "../../writer/driver.ts";
import { firewallWriter } from "../writers.ts";
import { planSecurityGroup } from "./plan.ts";

export const firewallStep: Step = (run) => {
  const { config } = run;
  if (config.securityRules === "unmanaged") return letGo(run);
  return runBatchStep<SecurityRuleSpec[], SecurityGroup>(run, {
    kind: "firewall",
    id: securityGroupId(config.azure),
    writer: firewallWriter(config),
    partiesIn: (parties) => parties.firewall,
    change: (service, entry) => mergeApplied(service, "securityGroups", entry ? { [SECURITY_GROUP]: entry } : {}, []),
    async decide(ledger, { backends }, live) {
      ledger.memo.backends = fingerprint(backends);
      return decideBatch(ledger, { live, plan: (choices) => planSecurityGroup({ config, backends }, live, choices) });
    },
  });
};

/** Rules written while they were managed stay as they are, and are the security team's from now on. */
async function letGo(run: Run): Promise<undefined> {
  const state = await readState(run);
  const names = [...(state?.services.values() ?? [])]
    .filter((record) => appliedSecurityRules(record))
    .map(({ name }) => name);
  if (state === undefined || (names.length === 0 && state.firewall?.pending === undefined)) return;
  await run.commit([...names.map((name) => mergeApplied(name, "securityGroups", {}, [])), putDocument("firewall", {})]);
  await wakeNext(run, state, names);
}
