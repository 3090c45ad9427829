// What a step does last: it wakes whoever is behind because of the records that it changed.
import type { Run } from "../ports.ts";
import { concernsOthers } from "../rollout/address-locks.ts";
import { readRecord, type WakeDue } from "../runner/records.ts";
import { stateFrom } from "../state/codec/state.ts";
import type { State } from "../state/documents.ts";
import { STATE_ROWS } from "../state/rows.ts";
import { hasLeftBalancer, tasksAfterChange } from "./wakes.ts";

/** Above this many changed Services, one list is cheaper than a read of each. */
const FEW = 8;

export const wakeDue: WakeDue = async (run, before, changed) => {
  const after = await readAgain(run, before, changed);
  run.wake(...tasksAfterChange(run, [before, after], changed, run.config, run.clock.now()));
  return after;
};

/** The records are read after the commit, so of two writers that finish together at least one sees the other's part. */
async function readAgain(run: Run, before: State, changed: readonly string[]): Promise<State> {
  if (changed.length <= FEW) {
    const services = new Map(before.services);
    const records = await Promise.all(changed.map((name) => readRecord(run, name)));
    for (const [i, record] of records.entries()) {
      if (record === undefined) services.delete(changed[i]!);
      else services.set(record.name, record);
    }
    // Whether a configuration is still in use, and so which nodes back it, depends on every Service's record.
    const hasLeft = changed.some((name) => hasLeftBalancer(before.services.get(name), services.get(name)));
    if (!hasLeft && !concernsOthers(before.services, services, changed)) return { ...before, services };
  }
  return stateFrom(await run.list(STATE_ROWS));
}
