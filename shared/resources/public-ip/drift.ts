// Compares the listed public IPs with the records, so that their step need not read each one.
import { groupOfRef, publicIpsId, refOf } from "../../azure/ids.ts";
import { type PublicIp, stateOf } from "../../azure/resources.ts";
import type { AppliedState } from "../../state/records.ts";
import { equal } from "../../util/data.ts";
import { batchItemsOf, desiredItem } from "../../writer/items.ts";
import type { PlanOutcome } from "../../writer/plan.ts";
import type { DriftFacet } from "../kind.ts";
import { publicIpsIn } from "./inventory.ts";
import { managedFor, planPublicIp } from "./plan.ts";
import { publicIpWriter } from "./writer.ts";

export const publicIpDrift: DriftFacet = {
  orphans({ config, inventory }, records) {
    const used = new Set(records.flatMap(({ publicIps }) => Object.keys(publicIps)));
    return [...publicIpsIn(inventory)]
      .filter(([key, ip]) => !used.has(key) && managedFor(ip, config).length > 0)
      .map(([, ip]) => `public IP ${refOf(ip.id ?? "")}`);
  },
  changed({ config, inventory }, state) {
    const changed = [...batchItemsOf(publicIpWriter, state.services, config)].filter(([key, items]) => {
      if (!inventory.read.has(publicIpsId(config.azure, groupOfRef(key)))) return false;
      const live = publicIpsIn(inventory).get(key);
      const { outcomes } = planPublicIp({ config, state, live, zones: [] }, items.map(desiredItem));
      return items.some(({ record }) => differs(live, record.publicIps[key], outcomes.get(record.name)));
    });
    return changed.map(([key]) => key);
  },
};

function differs(
  live: PublicIp | undefined,
  applied: AppliedState | undefined,
  outcome: PlanOutcome | undefined,
): boolean {
  const { differences = [], refusal, facts } = outcome ?? {};
  const failed = stateOf(live) === "failed";
  // A write that Azure refused leaves a difference, which is already known and waits out its backoff.
  if (applied?.backoff?.failure.azure !== undefined) return failed;
  if (refusal !== undefined || applied?.backoff !== undefined) return !equal(refusal, applied?.backoff?.failure);
  const asRecorded = equal([facts?.addresses, facts?.owned], [applied?.addresses, applied?.owned]);
  return differences.length > 0 || failed || !asRecorded;
}
