// Lists Azure to find public IPs that were changed behind Berth's back, and orphans. It changes nothing there.
import { failureOf } from "../azure/errors.ts";
import { faultOf } from "../azure/failure.ts";
import { groupOfRef } from "../azure/ids.ts";
import type { Step } from "../ports.ts";
import { backOff } from "../runner/backoff.ts";
import { momentOf, readState } from "../runner/records.ts";
import { putDocument } from "../state/codec/documents.ts";
import { flatFault } from "../state/codec/failures.ts";
import { task } from "../state/tasks.ts";
import { equal } from "../util/json.ts";
import { sortedSet } from "../util/lists.ts";
import { describeOrphan, findOrphans, findSuspects } from "./drift.ts";
import { addressGroups } from "./inventory.ts";
import { takeInventory } from "./step-inventory.ts";

const MAX_ORPHANS = 500;

export const driftStep: Step = async (run) => {
  const { config, clock } = run;
  const before = await readState(run);
  if (before === undefined) return undefined;
  const driftReport = before.driftReport ?? { at: 0, changed: [], orphans: [] };
  if (driftReport.backoff !== undefined && driftReport.backoff.notBefore > clock.now())
    return driftReport.backoff.notBefore;

  const inUse = [...before.services.values()].flatMap(({ publicIps: addresses }) =>
    Object.keys(addresses).map(groupOfRef),
  );
  try {
    const inventory = await takeInventory(run, [...before.balancers.keys()], (balancers) =>
      sortedSet([...inUse, ...addressGroups(config, [], balancers)]),
    );
    const after = (await readState(run)) ?? before;
    // Something on record at either end of the listing was only coming or going.
    const earlier = new Set(findOrphans(inventory, before, config).map(describeOrphan));
    const orphans = findOrphans(inventory, after, config)
      .map(describeOrphan)
      .filter((orphan) => earlier.has(orphan))
      .slice(0, MAX_ORPHANS);
    const suspects = findSuspects(inventory, inventory.groups, after, config);
    await run.commit([putDocument("driftReport", { at: clock.now(), changed: suspects, orphans })]);
    if (orphans.length > 0 && !equal(orphans, driftReport.orphans))
      run.log.warn({ count: orphans.length, orphans: orphans.slice(0, 20) }, "orphans found");
    if (suspects.length > 0) run.wake(task("address"));
    return undefined;
  } catch (error) {
    const failure = failureOf(faultOf(error), `resource group ${config.azure.resourceGroup}`);
    const backoff = backOff(driftReport.backoff, failure, { inputs: "", retryRequestedAt: 0 }, momentOf(run));
    run.log.warn({ attempts: backoff.attempts, azure: failure.azure && flatFault(failure.azure) }, failure.message);
    await run.commit([putDocument("driftReport", { ...driftReport, backoff })]);
    return backoff.notBefore;
  }
};
