// Reading and storing records, as every step does it.
import type { Run } from "../ports.ts";
import { dueTasks } from "../recovery/wakes.ts";
import { concernsOthers } from "../rollout/address-locks.ts";
import { newsOf } from "../service/status.ts";
import { documentFrom, documentKey, type Documents } from "../state/codec/documents.ts";
import { recordFrom, recordKey } from "../state/codec/service-row.ts";
import { stateFrom } from "../state/codec/state.ts";
import type { Registration, State } from "../state/documents.ts";
import { checkIdentity } from "../state/identity.ts";
import type { ServiceRecord } from "../state/records.ts";
import { STATE_ROWS } from "../state/rows.ts";
import { task, type Task } from "../state/tasks.ts";
import { type Parties, partiesOf } from "../writer/items.ts";
import type { Moment } from "./backoff.ts";

export function momentOf({ clock, timing, random }: Run): Moment {
  return { now: clock.now(), timing, random };
}

export async function readDocument<K extends keyof Documents>(
  run: Run,
  kind: K,
  name = "",
): Promise<Documents[K] | undefined> {
  return documentFrom(kind, await run.get(documentKey(kind, name)));
}

export async function readRecord(run: Run, service: string): Promise<ServiceRecord | undefined> {
  const row = await run.get(recordKey(service));
  return row && recordFrom(row);
}

/** Undefined until the records have been rebuilt from Azure, since an absent row says nothing before then. */
export async function readState(run: Run): Promise<State | undefined> {
  const state = stateFrom(await run.list(STATE_ROWS));
  return isRegistered(run, state.registration) ? state : undefined;
}

export function isRegistered(run: Run, registration: Registration | undefined): boolean {
  if (registration?.identity === undefined) run.wake(task("adopt"));
  else checkIdentity(registration.identity, run.config);
  return registration?.identity !== undefined;
}

/** To be called after reading from the cluster and before acting on it: it may be another one. */
export async function verifyCluster(run: Run, registration: Registration | undefined): Promise<void> {
  checkIdentity(registration?.identity ?? {}, run.config, await run.cluster.identity());
}

/** Above this many, one list is cheaper than a read each. */
const FEW = 8;
const SKEW_MS = 100;

/** Of two writers that finish together, at least one then sees the other's part. */
async function readAgain(run: Run, before: State, changed: readonly string[]): Promise<State> {
  if (changed.length <= FEW) {
    const services = new Map(before.services);
    const records = await Promise.all(changed.map((name) => readRecord(run, name)));
    for (const [i, record] of records.entries()) {
      if (record === undefined) services.delete(changed[i]!);
      else services.set(record.name, record);
    }
    if (!concernsOthers(before.services, services, changed)) return { ...before, services };
  }
  return stateFrom(await run.list(STATE_ROWS));
}

/** Wakes whoever is behind now that these Services' records have changed. */
export async function wakeNext(run: Run, before: State, changed: readonly string[]): Promise<Parties> {
  const after = await readAgain(run, before, changed);
  const parties = partiesOf(after.services.values(), run.config);
  const now = run.clock.now();
  // One that is waiting to ask after its write will read the records then.
  const willLook = ({ step, name }: Task): boolean => {
    const memo = step === "balancer" ? after.balancers.get(name) : step === "firewall" ? after.firewall : undefined;
    return (step === run.step && name === run.name) || (memo?.pending?.operation?.pollAt ?? 0) > now + SKEW_MS;
  };
  run.wake(...dueTasks(after, parties, run.config, now).filter((next) => !willLook(next)));
  for (const name of changed) {
    const [was, is] = [before.services.get(name), after.services.get(name)];
    if (is !== undefined && (was === undefined || newsOf(was, run.config) !== newsOf(is, run.config)))
      run.wake(task("service", name));
  }
  return parties;
}
