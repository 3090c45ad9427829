// What the operator's commands and the status page work with.
import type { Timing } from "../../config/schema.ts";
import type { Clock, ClusterClients, Queue, Store } from "../../ports.ts";
import { stateFrom } from "../../state/codec/state.ts";
import type { State } from "../../state/documents.ts";
import { type Row, RUNNER_ROWS, STATE_ROWS } from "../../state/rows.ts";
import type { ClusterAdmin, StorageAdmin } from "../ports.ts";

export type Storage = StorageAdmin & { store: Store; queue: Queue };

export type OperatorClients = ClusterClients & { admin: ClusterAdmin };

export interface Operator {
  timing: Timing;
  clusters: OperatorClients[];
  storage: Storage | undefined;
  clock: Clock;
  /** A Store of its own, in memory. */
  scratch(): Store;
}

export function requireStorage({ storage }: Operator): Storage {
  if (storage !== undefined) return storage;
  throw new Error("This command reads Berth's table. Name its storage account with --storage.");
}

/** Empty without storage, or without a table in it. */
export async function readRows({ storage }: Operator, { config }: ClusterClients, range = STATE_ROWS): Promise<Row[]> {
  return storage !== undefined && (await storage.hasTable()) ? storage.store.list(config.name, range) : [];
}

export async function readRecords(operator: Operator, clients: ClusterClients): Promise<State> {
  return stateFrom(await readRows(operator, clients));
}

/** The registration goes first: without it an absent record says nothing, so a removal that stops half way is safe. */
export async function forgetCluster(operator: Operator, clients: ClusterClients): Promise<void> {
  const rows = await readRows(operator, clients, { from: STATE_ROWS.from, to: RUNNER_ROWS.to });
  const isFirst = ({ key }: Row): number => Number(key === "registration");
  for (const { key, etag } of rows.toSorted((a, b) => isFirst(b) - isFirst(a)))
    await operator.storage?.store.remove(clients.config.name, key, etag);
}

/** A view should not wait for a cluster that hangs. */
export function promptly<T>(answer: Promise<T>, ms = 8000): Promise<T> {
  const signal = AbortSignal.timeout(ms);
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(new Error(`The cluster gave no answer in ${ms / 1000} seconds.`)));
    answer.then(resolve, reject);
  });
}
