// A party is one Service as one resource's writer sees it.
import type { ClusterConfig } from "../config/config.ts";
import { type AddressLocks, addressLocksOf, couldTakeAddress, NO_LOCKS } from "../rollout/address-locks.ts";
import { orderOf } from "../rollout/phase.ts";
import { isSettled } from "../rollout/target.ts";
import { mayAttempt } from "../runner/backoff.ts";
import type { Attempt } from "../state/backoff.ts";
import { appliedSecurityRules, type AppliedState, type ServiceRecord } from "../state/records.ts";
import type { LoadBalancerSpec, PublicIpSpec, SecurityRuleSpec } from "../state/specs.ts";
import { fingerprint } from "../util/json.ts";

export interface BatchItem<T> {
  record: ServiceRecord;
  entry: AppliedState<T> | undefined;
  want: T | null;
  /** It sits out for another Service's sake. Its wish stands, and so does its backoff. */
  deferred?: boolean;
}

export interface Parties {
  addresses: Map<string, BatchItem<PublicIpSpec>[]>;
  balancers: Map<string, BatchItem<LoadBalancerSpec>[]>;
  firewall: BatchItem<SecurityRuleSpec[]>[];
}

export function partiesOf(records: Iterable<ServiceRecord>, config: ClusterConfig): Parties {
  const all = [...records];
  return gather(all, config, addressLocksOf(all));
}

/** As if no other Service were in its way. */
export function partiesAlone(record: ServiceRecord, config: ClusterConfig): Parties {
  return gather([record], config, NO_LOCKS);
}

function gather(records: readonly ServiceRecord[], config: ClusterConfig, locks: AddressLocks): Parties {
  const parties: Parties = { addresses: new Map(), balancers: new Map(), firewall: [] };
  for (const record of records) {
    const orders = orderOf(record, config, locks);
    for (const [key, want] of Object.entries(orders.addresses))
      add(parties.addresses, key, { record, want, entry: record.publicIps[key] });
    for (const [name, want] of Object.entries(orders.balancers))
      add(parties.balancers, name, {
        record,
        want,
        entry: record.balancers[name],
        deferred: couldTakeAddress(record, name, want, locks),
      });
    if (orders.firewall !== null || appliedSecurityRules(record) !== undefined)
      parties.firewall.push({ record, want: orders.firewall, entry: appliedSecurityRules(record) });
  }
  return parties;
}

function add<T>(map: Map<string, BatchItem<T>[]>, key: string, party: BatchItem<T>): void {
  if (party.want === null && party.entry === undefined) return;
  const list = map.get(key);
  if (list === undefined) map.set(key, [party]);
  else list.push(party);
}

export function attemptOf(party: BatchItem<unknown>): Attempt {
  return { inputs: fingerprint(party.want), retryRequestedAt: party.record.claim.retryRequestedAt };
}

export function isBackingOff(party: BatchItem<unknown>, now: number): boolean {
  return party.entry?.backoff !== undefined && !mayAttempt(party.entry.backoff, attemptOf(party), now);
}

/** Its writer has something to do for it, and may try now. */
export function isBehind(party: BatchItem<unknown>, now: number): boolean {
  const watchOver = party.entry?.watchUntil !== undefined && party.entry.watchUntil <= now;
  return (watchOver || !isSettled(party.entry, party.want)) && !isBackingOff(party, now) && !party.deferred;
}
