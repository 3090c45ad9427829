// Lists Azure to find public IPs that were changed behind Berth's back, and orphans. It changes nothing there.
import { failureOf } from "../azure/errors.ts";
import { faultOf } from "../azure/failure.ts";
import { groupOfRef } from "../azure/ids.ts";
import type { Step } from "../ports.ts";
import { backOff } from "../runner/backoff.ts";
import { momentOf, readState } from "../runner/records.ts";
import { putDocument } from "../state/rows.ts";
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
  const survey = before.survey ?? { at: 0, suspects: [], orphans: [] };
  if (survey.backoff !== undefined && survey.backoff.notBefore > clock.now()) return survey.backoff.notBefore;

  const inUse = [...before.services.values()].flatMap(({ addresses }) => Object.keys(addresses).map(groupOfRef));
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
    await run.commit([putDocument("survey", { at: clock.now(), suspects, orphans })]);
    if (orphans.length > 0 && !equal(orphans, survey.orphans))
      run.log.warn({ count: orphans.length, orphans: orphans.slice(0, 20) }, "orphans found");
    if (suspects.length > 0) run.wake(task("address"));
    return undefined;
  } catch (error) {
    const failure = failureOf(faultOf(error), `resource group ${config.azure.resourceGroup}`);
    const backoff = backOff(survey.backoff, failure, { inputs: "", urgedAt: 0 }, momentOf(run));
    run.log.warn({ attempts: backoff.attempts, azure: failure.azure }, failure.message);
    await run.commit([putDocument("survey", { ...survey, backoff })]);
    return backoff.notBefore;
  }
};
