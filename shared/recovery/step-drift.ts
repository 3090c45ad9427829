// Lists Azure to find resources that someone else has changed, orphans, and what others use of Azure's limits.
// It changes nothing there.
import { faultOf } from "../azure/failure.ts";
import type { Step } from "../ports.ts";
import { KINDS } from "../resources/index.ts";
import type { InventoryFacts } from "../resources/kind.ts";
import { readState } from "../runner/records.ts";
import { putDocument } from "../state/codec/documents.ts";
import type { State } from "../state/documents.ts";
import { task } from "../state/tasks.ts";
import { equal } from "../util/data.ts";
import { backOffStep, inventoryFailure, takeInventory } from "./step-inventory.ts";
import { forgetFormerGroups } from "./step-names.ts";
import { readOtherBalancers } from "./step-other-balancers.ts";

const MAX_ORPHANS = 500;

export const driftStep: Step = async (run) => {
  const { config, clock } = run;
  const before = await readState(run);
  if (before === undefined) return undefined;
  const driftReport = before.driftReport ?? { at: 0, changed: [], orphans: [] };
  if (driftReport.backoff !== undefined && driftReport.backoff.notBefore > clock.now())
    return driftReport.backoff.notBefore;

  try {
    const inventory = await takeInventory(run.cloud, { config, state: before, purpose: { type: "drift" } });
    const facts = { config, inventory, names: before.names };
    const after = (await readState(run)) ?? before;
    // A part that was on record before or after the listing was being created or deleted, so it is no orphan.
    const earlier = new Set(findOrphans(facts, before));
    const orphans = findOrphans(facts, after)
      .filter((orphan) => earlier.has(orphan))
      .slice(0, MAX_ORPHANS);
    const found = KINDS.map(({ drift, writer }) => ({ writer, keys: drift?.changed?.(facts, after) ?? [] }));
    const changed = found.flatMap(({ keys }) => keys);
    const securityGroupUse = KINDS.flatMap(({ drift }) => drift?.limits?.(facts) ?? []);
    const otherBalancers = await readOtherBalancers(run, after, inventory);
    const report = { at: clock.now(), changed, orphans, securityGroupUse, otherBalancers };
    await run.commit([putDocument("driftReport", report)]);
    if (!equal(otherBalancers?.counts, driftReport.otherBalancers?.counts)) run.wake(task("placement"));
    if (orphans.length > 0 && !equal(orphans, driftReport.orphans))
      run.log.warn({ count: orphans.length, orphans: orphans.slice(0, 20) }, "orphans found");
    run.wake(...found.flatMap(({ writer, keys }) => (writer && keys.length > 0 ? task(writer.step) : [])));
    if (orphans.length === 0) await forgetFormerGroups(run, before.names);
    return undefined;
  } catch (error) {
    const backoff = backOffStep(run, driftReport.backoff, inventoryFailure(run, faultOf(error)));
    await run.commit([putDocument("driftReport", { ...driftReport, backoff })]);
    return backoff.notBefore;
  }
};

/** Describes what bears Berth's names or tags but is on no record, with the kinds in alphabetical order. */
function findOrphans(facts: InventoryFacts, { services }: State): string[] {
  const kinds = KINDS.toSorted((a, b) => a.noun.localeCompare(b.noun, "en"));
  return kinds.flatMap(({ drift }) => drift?.orphans(facts, [...services.values()]) ?? []);
}
