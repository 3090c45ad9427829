// How Services must wait for each other while addresses change load balancers.
import { sideOf } from "../azure/names.ts";
import { MAX_BRIEF_FAILURES } from "../runner/backoff.ts";
import type { Backoff } from "../state/backoff.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { appliedSecurityRules, type AppliedState, type ServiceRecord } from "../state/records.ts";
import type { LoadBalancerSpec } from "../state/specs.ts";
import { memoize } from "../util/data.ts";
import { isPrivate } from "../util/values.ts";
import { linksToJoin } from "./private-links.ts";
import { addressesOf, addressKeys, heldAddressesOf, isAttached, type Target, targetOf } from "./target.ts";

/** What one Service's phase depends on in the other Services' records. */
export interface AddressLocks {
  /** For each shared address that a Service needs on another load balancer: those that it may be attached to. */
  attached: ReadonlyMap<string, ReadonlySet<string>>;
  /** A private address is detached for a move, so Azure could give it to a new frontend. */
  addressInTransit: boolean;
  /** A write is due or pending in which Azure picks a private address, and it would pick one that a move detached now. */
  allocating: boolean;
  /** The addresses that have security rules, or are about to, for a Service that does not hold them. */
  additional: ReadonlySet<string>;
  /** The keys of the Private Link services that a Service on their frontend has no applied state for yet. */
  linksToJoin: ReadonlySet<string>;
}

export const NO_LOCKS: AddressLocks = {
  attached: new Map(),
  addressInTransit: false,
  allocating: false,
  additional: new Set(),
  linksToJoin: new Set(),
};

type Records = ReadonlyMap<string, ServiceRecord>;

/** NO_LOCKS itself unless some Service has to wait, so that what is computed from the locks stays valid across reads. */
export const addressLocksOf = memoize((services: Records): AddressLocks => {
  const uses = [...services.values()].map((record) => lockInputsOf(record));
  const locks = { ...locksFrom(uses), linksToJoin: linksToJoin(services) };
  const waits = ({ record, target }: LockInputs): boolean => target !== undefined && isLocked(record, target, locks);
  const mayWait = locks.attached.size > 0 || locks.allocating || locks.additional.size > 0;
  return locks.addressInTransit || locks.linksToJoin.size > 0 || (mayWait && uses.some(waits)) ? locks : NO_LOCKS;
});

/** All that one Service's record contributes to the locks. */
interface LockInputs {
  record: ServiceRecord;
  target: Target | undefined;
  attached: { key: string; balancer: string; isFirm: boolean }[];
  /** The address keys that it needs on its target. */
  needed: string[];
  pinned: string[];
  inTransit: string[];
  additional: string[];
  isAllocating: boolean;
}

const lockInputsOf = memoize((record: ServiceRecord): LockInputs => {
  const target = targetOf(record);
  const specs = [...Object.values(record.balancers).map(({ spec }) => spec), target?.intent.loadBalancer];
  return {
    record,
    target,
    attached: Object.entries(record.balancers).flatMap(([balancer, applied]) =>
      attachedKeys(applied).map((key) => ({ key, balancer, isFirm: !applied.writing })),
    ),
    needed: target === undefined ? [] : addressKeys(record, target.balancer, target.intent.loadBalancer),
    pinned: specs.flatMap((spec) => spec?.frontends.flatMap(({ pinned }) => pinned ?? []) ?? []),
    inTransit: addressesInTransit(record),
    additional: additionalAddressesOf(record),
    isAllocating: isAllocating(record),
  };
});

function locksFrom(uses: readonly LockInputs[]): Omit<AddressLocks, "linksToJoin"> {
  const attachments = Map.groupBy(
    uses.flatMap((use) => use.attached),
    ({ key }) => key,
  );
  const pinned = new Set(uses.flatMap((use) => use.pinned));
  const attached = new Map<string, Set<string>>();
  for (const { needed, target } of uses) {
    for (const key of needed) {
      // A private address that nobody pins is not shared. Another Service that has it was given it, and will not let go.
      const holders = key.includes("/") || pinned.has(key) ? attachments.get(key) : undefined;
      if (holders?.some(({ balancer }) => balancer !== target?.balancer))
        attached.set(key, new Set(holders.map(({ balancer }) => balancer)));
    }
  }
  // An address that another Service has attached cannot be given away, and waiting for it could last for ever.
  const isFree = (address: string): boolean => !attachments.get(address)?.some(({ isFirm }) => isFirm);
  const addressInTransit = uses.some(({ inTransit }) => inTransit.some(isFree));
  // Two writers can decide at the same moment, so a write counts before it is recorded, unless a move holds it back.
  // One that waits for its sharers to detach must not keep them from doing so.
  const isHeldBack = ({ needed }: LockInputs): boolean => addressInTransit || needed.some((key) => attached.has(key));
  const allocating = uses.some((use) => use.isAllocating && (!isHeldBack(use) || isBeingWritten(use.record)));
  return { attached, addressInTransit, allocating, additional: new Set(uses.flatMap((use) => use.additional)) };
}

function additionalAddressesOf(record: ServiceRecord): string[] {
  const applied = appliedSecurityRules(record);
  const named = [
    ...(targetOf(record)?.intent.additional ?? []),
    ...(applied?.spec ?? []).flatMap(({ addresses }) => addresses),
  ];
  const held = heldAddressesOf(record);
  return named.filter((address) => !held.includes(address) && !isPrivate(address));
}

function attachedKeys(applied: AppliedState<LoadBalancerSpec>): readonly string[] {
  return isAttached(applied) ? ownedNames(applied, "address") : [];
}

/** The private addresses that a moving Service has detached, or is detaching, and has not attached again. */
function addressesInTransit(record: ServiceRecord): string[] {
  const target = targetOf(record);
  if (target?.intent.side !== "internal") return [];
  const there = record.balancers[target.balancer];
  // New Services stop waiting for a move that keeps failing. They do wait for one that Azure rejected, since it is
  // about to return to its old load balancer with the same address.
  const willReturn = record.assignment?.from !== undefined && there?.backoff?.failure.kind === "rejected";
  const isStuck =
    !willReturn && [there?.backoff, there?.resourceError, appliedSecurityRules(record)?.backoff].some(isLasting);
  if (isStuck || there?.spec?.frontends.length) return [];
  return Object.values(record.balancers)
    .filter((applied) => !applied.spec?.frontends.length || (applied.writing && applied !== there))
    .flatMap(({ addresses = [] }) => addresses.map(({ address }) => address));
}

function isLasting(backoff: Pick<Backoff, "failure" | "attempts"> | undefined): boolean {
  return backoff !== undefined && (backoff.failure.kind === "rejected" || backoff.attempts > MAX_BRIEF_FAILURES);
}

function isAllocating(record: ServiceRecord): boolean {
  const target = targetOf(record);
  if (target?.intent.side !== "internal") return false;
  const { backoff, resourceError } = record.balancers[target.balancer] ?? {};
  // Throttling ends for all writers at once, and holds up the move as well.
  const isFailing =
    backoff !== undefined || (resourceError !== undefined && resourceError.failure.kind !== "throttled");
  return !isFailing && needsNewAddress(record, target.balancer, target.intent.loadBalancer);
}

function isBeingWritten(record: ServiceRecord): boolean {
  return record.balancers[targetOf(record)?.balancer ?? ""]?.writing === true;
}

function needsNewAddress(record: ServiceRecord, balancer: string, spec: LoadBalancerSpec): boolean {
  return addressKeys(record, balancer, spec).length < spec.frontends.length;
}

/** Whether it is about to detach a private address while Azure is picking one for another Service. */
export function mustWaitToDetach(record: ServiceRecord, target: Target, locks: AddressLocks): boolean {
  if (!locks.allocating || target.intent.side !== "internal" || isAllocating(record)) return false;
  const origins = Object.entries(record.balancers).filter(
    ([name]) => name !== target.balancer && sideOf(name) === "internal",
  );
  return origins.length > 0 && origins.every(([, applied]) => isAttached(applied) && !applied.writing);
}

/** Whether one of its addresses is still attached to another load balancer. */
export function mustWaitToAttach(record: ServiceRecord, { balancer, intent }: Target, locks: AddressLocks): boolean {
  if (locks.attached.size === 0) return false;
  const isElsewhere = (key: string): boolean =>
    [...(locks.attached.get(key) ?? [])].some((other) => other !== balancer);
  return addressKeys(record, balancer, intent.loadBalancer).some(isElsewhere);
}

/** Whether another Service's security rules would decide who reaches this one's new address. */
export function mustWaitToServe(record: ServiceRecord, { balancer, intent }: Target, locks: AddressLocks): boolean {
  if (locks.additional.size === 0) return false;
  return addressesOf(record, balancer, intent.loadBalancer).some((address) => locks.additional.has(address));
}

export function isLocked(record: ServiceRecord, target: Target, locks: AddressLocks): boolean {
  return [mustWaitToAttach, mustWaitToDetach, mustWaitToServe].some((mustWait) => mustWait(record, target, locks));
}

/** Whether Azure could give this spec's new frontend the private address of a Service that is moving. */
export function couldTakeAddress(
  record: ServiceRecord,
  balancer: string,
  spec: LoadBalancerSpec,
  locks: AddressLocks,
): boolean {
  return locks.addressInTransit && addressesInTransit(record).length === 0 && needsNewAddress(record, balancer, spec);
}

/** Whether writing this spec may free a private address, or have Azure pick one. The two must not overlap. */
export function freesOrTakesAddress(record: ServiceRecord, balancer: string, spec: LoadBalancerSpec): boolean {
  return sideOf(balancer) === "internal" && (spec.frontends.length === 0 || needsNewAddress(record, balancer, spec));
}

/** Whether one of the changed Services may have released a lock that others wait for, or now waits for one itself. */
export function concernsOthers(before: Records, after: Records, changed: readonly string[]): boolean {
  const locks = addressLocksOf(after);
  const keysOf = (record: ServiceRecord | undefined): string[] =>
    Object.values(record?.balancers ?? {}).flatMap(attachedKeys);
  const releases = (was: ServiceRecord, is: ServiceRecord | undefined): boolean =>
    keysOf(was).some((key) => !keysOf(is).includes(key)) ||
    addressesInTransit(was).length > 0 ||
    additionalAddressesOf(was).length > 0 ||
    (isAllocating(was) && (is === undefined || !isAllocating(is)));
  const waits = (record: ServiceRecord): boolean => {
    const target = targetOf(record);
    return target !== undefined && (locks.addressInTransit || isLocked(record, target, locks));
  };
  return changed.some((name) => {
    const [was, is] = [before.get(name), after.get(name)];
    return (was !== undefined && releases(was, is)) || (is !== undefined && waits(is));
  });
}
