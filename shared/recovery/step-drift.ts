// Lists Azure to find resources that someone else has changed, and orphans. It changes nothing there.
import { failureOf } from "../azure/errors.ts";
import { faultOf } from "../azure/failure.ts";
import type { Step } from "../ports.ts";
import { backOff } from "../runner/backoff.ts";
import { momentOf, readState } from "../runner/records.ts";
import { putDocument } from "../state/codec/documents.ts";
import { flatFault } from "../state/codec/failures.ts";
import { equal } from "../util/data.ts";
import { findChanged, findOrphans } from "./drift.ts";
import { takeInventory } from "./step-inventory.ts";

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
    const facts = { config, inventory };
    const after = (await readState(run)) ?? before;
    // A part that was on record before or after the listing was being created or deleted, so it is no orphan.
    const earlier = new Set(findOrphans(facts, before));
    const orphans = findOrphans(facts, after)
      .filter((orphan) => earlier.has(orphan))
      .slice(0, MAX_ORPHANS);
    const changed = findChanged(facts, after);
    await run.commit([putDocument("driftReport", { at: clock.now(), changed: changed.keys, orphans })]);
    if (orphans.length > 0 && !equal(orphans, driftReport.orphans))
      run.log.warn({ count: orphans.length, orphans: orphans.slice(0, 20) }, "orphans found");
    run.wake(...changed.tasks);
    return undefined;
  } catch (error) {
    const failure = failureOf(faultOf(error), `resource group ${config.azure.resourceGroup}`);
    const backoff = backOff(driftReport.backoff, failure, { inputs: "", retryRequestedAt: 0 }, momentOf(run));
    run.log.warn({ attempts: backoff.attempts, azure: failure.azure && flatFault(failure.azure) }, failure.message);
    await run.commit([putDocument("driftReport", { ...driftReport, backoff })]);
    return backoff.notBefore;
  }
};
