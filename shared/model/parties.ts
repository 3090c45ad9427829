// A party is one Service as one resource's writer sees it.
import { type Attempt, mayAttempt } from "./backoff.ts";
import type { ClusterConfig } from "./config.ts";
import { isSettled } from "./holdings.ts";
import type { AddressUse, Holding, Opening } from "./intent/intent.ts";
import { orderOf } from "./order.ts";
import type { Entry, ServiceRecord } from "./records.ts";
import { couldTakeAddress, NO_TRAFFIC, type Traffic, trafficOf } from "./traffic.ts";
import { fingerprint } from "./util.ts";

export interface Party<T> {
  record: ServiceRecord;
  entry: Entry<T> | undefined;
  want: T | null;
  /** It sits out for another Service's sake. Its wish stands, and so does its backoff. */
  deferred?: boolean;
}

export interface Parties {
  addresses: Map<string, Party<AddressUse>[]>;
  balancers: Map<string, Party<Holding>[]>;
  firewall: Party<Opening[]>[];
}

export function partiesOf(records: Iterable<ServiceRecord>, config: ClusterConfig): Parties {
  const all = [...records];
  return gather(all, config, trafficOf(all));
}

/** As if no other Service were in its way. */
export function partiesAlone(record: ServiceRecord, config: ClusterConfig): Parties {
  return gather([record], config, NO_TRAFFIC);
}

function gather(records: readonly ServiceRecord[], config: ClusterConfig, traffic: Traffic): Parties {
  const parties: Parties = { addresses: new Map(), balancers: new Map(), firewall: [] };
  for (const record of records) {
    const orders = orderOf(record, config, traffic);
    for (const [key, want] of Object.entries(orders.addresses))
      add(parties.addresses, key, { record, want, entry: record.addresses[key] });
    for (const [name, want] of Object.entries(orders.balancers))
      add(parties.balancers, name, {
        record,
        want,
        entry: record.balancers[name],
        deferred: couldTakeAddress(record, name, want, traffic),
      });
    if (orders.firewall !== null || record.firewall !== undefined)
      parties.firewall.push({ record, want: orders.firewall, entry: record.firewall });
  }
  return parties;
}

function add<T>(map: Map<string, Party<T>[]>, key: string, party: Party<T>): void {
  if (party.want === null && party.entry === undefined) return;
  const list = map.get(key);
  if (list === undefined) map.set(key, [party]);
  else list.push(party);
}

export function attemptOf(party: Party<unknown>): Attempt {
  return { inputs: fingerprint(party.want), urgedAt: party.record.claim.urgedAt };
}

export function isGated(party: Party<unknown>, now: number): boolean {
  return party.entry?.backoff !== undefined && !mayAttempt(party.entry.backoff, attemptOf(party), now);
}

/** Its writer has something to do for it, and may try now. */
export function isBehind(party: Party<unknown>, now: number): boolean {
  const watchOver = party.entry?.watchUntil !== undefined && party.entry.watchUntil <= now;
  return (watchOver || !isSettled(party.entry, party.want)) && !isGated(party, now) && !party.deferred;
}
