// How steps read a cluster's records.
import type { Run } from "../ports.ts";
import { documentFrom, documentKey, type Documents } from "../state/codec/documents.ts";
import { recordFrom, recordKey } from "../state/codec/service-row.ts";
import { stateFrom } from "../state/codec/state.ts";
import type { Registration, State } from "../state/documents.ts";
import { checkIdentity } from "../state/identity.ts";
import type { ServiceRecord } from "../state/records.ts";
import { STATE_ROWS } from "../state/rows.ts";
import { task } from "../state/tasks.ts";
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

/** Call it between reading from the cluster and acting on what was read: the kubeconfig may lead to another cluster. */
export async function verifyCluster(run: Run, registration: Registration | undefined): Promise<void> {
  checkIdentity(registration?.identity ?? {}, run.config, await run.cluster.identity());
}

/** Wakes whoever is behind now that these Services' records have changed, and returns the state that it read for that. */
export type WakeDue = (run: Run, before: State, changed: readonly string[]) => Promise<State>;
