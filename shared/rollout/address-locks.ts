// How Services get in each other's way while their addresses change load balancers.
import { sideOf } from "../azure/names.ts";
import { MAX_BRIEF_FAILURES } from "../runner/backoff.ts";
import type { Backoff } from "../state/backoff.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { appliedSecurityRules, type ServiceRecord } from "../state/records.ts";
import type { LoadBalancerSpec } from "../state/specs.ts";
import { addressKeys, isAttached, type Target, targetOf } from "./target.ts";

/** What one Service's order depends on in the others' records. */
export interface AddressLocks {
  /** For each address, the load balancers that it may be attached to. */
  attached: ReadonlyMap<string, ReadonlySet<string>>;
  /** A private address is between two load balancers, where a new frontend could be given it. */
  addressInTransit: boolean;
  /** A write is on its way in which Azure picks a private address, and would pick one that a move set free. */
  allocating: boolean;
}

export const NO_LOCKS: AddressLocks = { attached: new Map(), addressInTransit: false, allocating: false };

export function addressLocksOf(records: Iterable<ServiceRecord>): AddressLocks {
  const attached = new Map<string, Set<string>>();
  const pinned = new Set<string | undefined>();
  const steady = new Set<string>();
  const travelling: string[] = [];
  let allocating = false;
  for (const record of records) {
    for (const [balancer, entry] of Object.entries(record.balancers)) {
      for (const key of isAttached(entry) ? ownedNames(entry, "address") : []) {
        attached.set(key, (attached.get(key) ?? new Set()).add(balancer));
        if (!entry.writing) steady.add(key);
      }
      for (const frontend of entry.spec?.frontends ?? []) pinned.add(frontend.pinned);
    }
    for (const frontend of targetOf(record)?.intent.loadBalancer.frontends ?? []) pinned.add(frontend.pinned);
    travelling.push(...addressesInTransit(record));
    allocating ||= isAllocating(record);
  }
  // A private address that nobody pins is not shared. Whoever else has it took it, and will not let go.
  for (const key of attached.keys()) if (!key.includes("/") && !pinned.has(key)) attached.delete(key);
  // One that another Service has attached is in no danger, and waiting for it could last for ever.
  return { attached, addressInTransit: travelling.some((address) => !steady.has(address)), allocating };
}

/** A passing failure is worth the others' wait, since the address would be lost for good. */
function isLasting(moveBackoff: Pick<Backoff, "failure" | "attempts"> | undefined): boolean {
  return (
    moveBackoff !== undefined && (moveBackoff.failure.kind === "rejected" || moveBackoff.attempts > MAX_BRIEF_FAILURES)
  );
}

function addressesInTransit(record: ServiceRecord): string[] {
  const target = targetOf(record);
  if (target?.intent.side !== "internal") return [];
  const entry = record.balancers[target.balancer];
  // One that is failing must hold up no other, unless it is about to go back.
  const returning = record.assignment?.from !== undefined && entry?.backoff?.failure.kind === "rejected";
  const failing =
    !returning && [entry?.backoff, entry?.resourceError, appliedSecurityRules(record)?.backoff].some(isLasting);
  if (failing || entry?.spec?.frontends.length) return [];
  return Object.values(record.balancers)
    .filter((one) => !one.spec?.frontends.length || (one.writing && one !== entry))
    .flatMap(({ addresses = [] }) => addresses.map(({ address }) => address));
}

function isAllocating(record: ServiceRecord): boolean {
  const target = targetOf(record);
  if (target?.intent.side !== "internal") return false;
  const { balancer, intent } = target;
  const entry = record.balancers[balancer];
  if (!entry?.writing || entry.backoff !== undefined || entry.resourceError !== undefined) return false;
  return addressKeys(record, balancer, intent.loadBalancer).length < intent.loadBalancer.frontends.length;
}

/** It is about to detach a private address, while Azure may still pick that one for another Service. */
export function mustWaitToDetach(record: ServiceRecord, target: Target, locks: AddressLocks): boolean {
  if (!locks.allocating || target.intent.side !== "internal" || isAllocating(record)) return false;
  const left = Object.entries(record.balancers).filter(
    ([name]) => name !== target.balancer && sideOf(name) === "internal",
  );
  return left.length > 0 && left.every(([, entry]) => isAttached(entry) && !entry.writing);
}

/** One of its addresses is still attached to another load balancer. */
export function mustWaitToAttach(record: ServiceRecord, target: Target, locks: AddressLocks): boolean {
  const { balancer, intent } = target;
  const elsewhere = (key: string): boolean => [...(locks.attached.get(key) ?? [])].some((other) => other !== balancer);
  return addressKeys(record, balancer, intent.loadBalancer).some(elsewhere);
}

/** Azure could give this holding the private address of a Service that is moving. */
export function couldTakeAddress(
  record: ServiceRecord,
  balancer: string,
  want: LoadBalancerSpec | null,
  locks: AddressLocks,
): boolean {
  if (!locks.addressInTransit || want === null || addressesInTransit(record).length > 0) return false;
  return addressKeys(record, balancer, want).length < want.frontends.length;
}

type Records = ReadonlyMap<string, ServiceRecord>;

/** Whether one of these changed Services may have got out of another's way, or now waits for another. */
export function concernsOthers(before: Records, after: Records, changed: readonly string[]): boolean {
  const locks = addressLocksOf(after.values());
  const attached = (record: ServiceRecord | undefined): readonly string[] =>
    Object.values(record?.balancers ?? {}).flatMap((entry) => (isAttached(entry) ? ownedNames(entry, "address") : []));
  return changed.some((name) => {
    const [was, is] = [before.get(name), after.get(name)];
    const target = is && targetOf(is);
    const frees =
      attached(was).some((key) => !attached(is).includes(key)) ||
      (was && addressesInTransit(was).length > 0) ||
      (was && isAllocating(was) && !(is && isAllocating(is)));
    return (
      frees ||
      (is &&
        target &&
        (locks.addressInTransit || mustWaitToAttach(is, target, locks) || mustWaitToDetach(is, target, locks)))
    );
  });
}
