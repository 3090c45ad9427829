// How records are laid out in a cluster's partition of the table.
import { fingerprint } from "../util/json.ts";
import { memoize } from "../util/memoize.ts";
import type { Backends, DriftReport, Heartbeat, Registration } from "./documents.ts";
import type { AppliedState, ServiceRecord } from "./records.ts";
import type { SetState } from "./service-set.ts";
import type { LoadBalancerSpec } from "./specs.ts";
import type { WaveState, WriterState } from "./writer-state.ts";

export const FORMAT_VERSION = 1;

export type Fields = Record<string, unknown>;

export interface Row {
  key: string;
  etag: string;
  fields: Fields;
}

/** `insert` needs the row absent; `merge` and `replace` need it present; `put` takes either. */
export interface Change {
  op: "insert" | "put" | "merge" | "replace";
  key: string;
  /** In a merge, a field set to undefined is cleared. */
  fields: Fields;
  etag?: string | undefined;
}

/** Row keys may not hold a slash, and Kubernetes names never hold a bar. */
export function rowKey(kind: string, name = ""): string {
  return name === "" ? kind : `${kind}|${name.replace("/", "|")}`;
}

export function splitRowKey(key: string): { kind: string; name: string } {
  const [kind = "", ...name] = key.split("|");
  return { kind, name: name.join("/") };
}

/** The runner's rows sort after all others, so that one range query reads either lot. */
export const RUNNER_MARK = "~";
export const STATE_ROWS = { from: "", to: RUNNER_MARK };
export const RUNNER_ROWS = { from: RUNNER_MARK, to: RUNNER_MARK.repeat(2) };

/** The rows that hold one value. */
export interface Documents {
  registration: Registration;
  backends: Backends;
  survey: DriftReport;
  heartbeat: Heartbeat;
  address: WaveState;
  firewall: WriterState;
  balancer: WriterState;
  set: SetState;
}

export function putDocument<K extends keyof Documents>(kind: K, value: Documents[K], name = ""): Change {
  return { op: "put", key: rowKey(kind, name), fields: { value } };
}

export interface State {
  services: Map<string, ServiceRecord>;
  balancers: Map<string, WriterState>;
  /** Only the sets that have something to remember. */
  sets: Map<string, SetState>;
  registration?: Registration;
  backends?: Backends;
  survey?: DriftReport;
  heartbeat?: Heartbeat;
  address?: WaveState;
  firewall?: WriterState;
}

export function stateFrom(rows: readonly Row[]): State {
  const state: State = { services: new Map(), balancers: new Map(), sets: new Map() };
  for (const row of rows) {
    const { kind, name } = splitRowKey(row.key);
    if (kind === "service") state.services.set(name, recordFrom(row));
    else if (kind === "balancer") state.balancers.set(name, row.fields.value as WriterState);
    else if (kind === "set") state.sets.set(name, row.fields.value as SetState);
    else if (name === "") Object.assign(state, { [kind]: row.fields.value });
  }
  return state;
}

const BALANCER_FIELD = "lb";

/** A field per load balancer, since each has its own writer. Field names allow fewer characters than Azure's names. */
export function balancerField(balancer: string, entry: AppliedState<LoadBalancerSpec> | undefined): Fields {
  return { [BALANCER_FIELD + fingerprint(balancer)]: entry && { balancer, entry } };
}

export const recordFrom = memoize(readRecord);

function readRecord({ key, etag, fields }: Row): ServiceRecord {
  const {
    claim,
    assignment,
    addresses = {},
    firewall,
    report,
    hold,
  } = fields as Partial<ServiceRecord> & Pick<ServiceRecord, "claim">;
  const balancers: ServiceRecord["balancers"] = {};
  for (const [field, value] of Object.entries(fields)) {
    const held = value as { balancer: string; entry: AppliedState<LoadBalancerSpec> } | undefined;
    if (field.startsWith(BALANCER_FIELD) && held !== undefined) balancers[held.balancer] = held.entry;
  }
  return { name: splitRowKey(key).name, etag, claim, assignment, addresses, balancers, firewall, report, hold };
}

export function fieldsOf({ claim, assignment, addresses, balancers, firewall, report, hold }: ServiceRecord): Fields {
  const held = Object.entries(balancers).map(([name, entry]) => balancerField(name, entry));
  return Object.assign({ claim, assignment, addresses, firewall, report, hold }, ...held) as Fields;
}

export function mergeRecord(service: string, fields: Fields): Change {
  return { op: "merge", key: rowKey("service", service), fields };
}
