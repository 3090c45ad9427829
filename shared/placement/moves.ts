// When a move between configurations ends, and what it returns to if Azure rejects it.
import { isAddressTaken } from "../azure/errors.ts";
import { type Failure, refusal } from "../azure/failure.ts";
import { balancerName, configurationOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { AddressLocks } from "../rollout/address-locks.ts";
import { phaseOf } from "../rollout/phase.ts";
import { DETACHED, isAtTarget, knowsAddresses, type Target, targetOf } from "../rollout/target.ts";
import type { Moment } from "../runner/backoff.ts";
import type { Backoff } from "../state/backoff.ts";
import { appliedSecurityRules, type Assignment, assignmentOf, type ServiceRecord } from "../state/records.ts";
import { countRules, type Intent } from "../state/specs.ts";
import { fingerprint } from "../util/data.ts";

/**
 * The changes of assignment that end a move, or none while it is under way. Services that share an address move as
 * a group: the move ends when all have arrived, and is undone as soon as Azure rejects one.
 */
export function endMove(group: readonly ServiceRecord[], moment: Moment): [ServiceRecord, Partial<Assignment>][] {
  const moving = group.flatMap((record) => {
    const target = targetOf(record);
    return target && record.assignment?.from ? [{ record, target, from: record.assignment.from }] : [];
  });
  // One that has arrived holds nobody up, and undoing the move for it would interrupt the others a second time.
  const mayHoldUpSharers = (record: ServiceRecord, target: Target): boolean =>
    moving.length > 1 && !isAtTarget(record, target);
  const failure = moving
    .map(
      ({ record, target }) =>
        rejectionAt(record, target) ??
        refusalToDetach(record) ??
        pinTakenElsewhere(target, group) ??
        (mayHoldUpSharers(record, target) ? blockingRejection(record) : undefined),
    )
    .find((one) => one !== undefined);
  if (failure !== undefined) {
    const undone = { why: "a move away from it was undone", from: undefined };
    return moving.map(({ record, from }) => [
      record,
      { ...from, ...undone, moveBackoff: nextMoveBackoff(record, failure, moment) },
    ]);
  }
  const arrived = moving.every(({ record, target }) => isAtTarget(record, target));
  return arrived ? moving.map(({ record }) => [record, { from: undefined, moveBackoff: undefined }]) : [];
}

/** Every attempt at a move interrupts traffic, so the gaps start where ordinary backoff ends. */
function nextMoveBackoff({ claim, assignment }: ServiceRecord, failure: Failure, { now, timing }: Moment): Backoff {
  const attempts = (assignment?.moveBackoff?.attempts ?? 0) + 1;
  return {
    failure: { ...failure, message: `The move to ${assignment?.configuration} was undone. ${failure.message}` },
    attempts,
    notBefore: now + 1000 * Math.min(timing.backoffMaxSeconds * 2 ** (attempts - 1), 86_400),
    inputs: assignment?.seen ?? "",
    retryRequestedAt: claim.retryRequestedAt,
  };
}

function rejectionAt(record: ServiceRecord, target: Target): Failure | undefined {
  const { backoff, abandoned } = record.balancers[target.balancer] ?? {};
  // If something took the private address during the move, going back would fail too. The writer handles that.
  const lostAddress = isAddressTaken(backoff?.failure) && (!!abandoned?.length || knowsAddresses(record, target));
  return backoff?.failure.kind === "rejected" && !lostAddress ? backoff.failure : undefined;
}

/** The old load balancer's writer found that something which placement did not know of keeps the address there. */
function refusalToDetach({ balancers }: ServiceRecord): Failure | undefined {
  return Object.values(balancers)
    .map(({ backoff }) => backoff)
    .find((backoff) => backoff?.failure.reason === "AddressInUse" && backoff.inputs === fingerprint(DETACHED))?.failure;
}

/** Azure gave the address that the move pins to another Service, which will not follow it, so it could never arrive. */
function pinTakenElsewhere({ balancer, intent }: Target, group: readonly ServiceRecord[]): Failure | undefined {
  const pinned = intent.loadBalancer.frontends.flatMap((frontend) => frontend.pinned ?? []);
  const holder = group.find((other) => {
    const theirs = targetOf(other)?.balancer ?? balancer;
    const held = other.balancers[theirs]?.addresses ?? [];
    return theirs !== balancer && held.some(({ address }) => pinned.includes(address));
  });
  return holder && refusal("AddressInUse", `Azure has given the pinned address to Service ${holder.name}.`);
}

/** While Azure rejects a Service's security rules or public IP, it cannot detach, and its sharers would wait for it. */
export function blockingRejection(record: ServiceRecord): Failure | undefined {
  return [appliedSecurityRules(record), ...Object.values(record.publicIps)]
    .map((applied) => applied?.backoff?.failure)
    .find((failure) => failure?.kind === "rejected");
}

/**
 * Whether the Service's address is leaving one load balancer or is on none, and nothing keeps it from arriving. It then
 * has no applied spec to fall back to, so an edit that Azure rejected would leave it without traffic.
 */
export function isInTransit(record: ServiceRecord, config: ClusterConfig, locks: AddressLocks): boolean {
  const phase = phaseOf(record, config, locks);
  if (!("target" in phase) || isAtTarget(record, phase.target)) return false;
  const hasLeft = phase.name === "attaching" || phase.name === "returning" || phase.waitsFor === "detachment";
  const { backoff, resourceError, outage } = record.balancers[phase.target.balancer] ?? {};
  const isRejected = [backoff, resourceError].some((one) => one?.failure.kind === "rejected");
  const waitsForOthers = phase.waitsFor === "otherSecurityRules" || phase.waitsFor === "unlinking";
  return hasLeft && !isRejected && !waitsForOthers && (outage ?? blockingRejection(record)) === undefined;
}

/** What a move that starts now would return to. Undefined if nothing is applied on the current configuration. */
export function moveOrigin(record: ServiceRecord): Assignment["from"] {
  const { from, configuration, intent } = assignmentOf(record) ?? {};
  if (from !== undefined || configuration === undefined) return from;
  const applied = Object.entries(record.balancers).some(
    ([name, { spec }]) => spec !== undefined && configurationOf(name) === configuration,
  );
  return applied ? { configuration, intent: intent && acceptedIntent(record, configuration, intent) } : undefined;
}

/** The intent with the applied specs in place of its own, since Azure may not have accepted the latest edit. */
function acceptedIntent(record: ServiceRecord, configuration: string, intent: Intent): Intent {
  const spec = record.balancers[balancerName(configuration, intent.side)]?.spec;
  if (spec === undefined || countRules(spec) === 0) return intent;
  const publicIps = spec.frontends.flatMap(({ publicIp = "" }) => record.publicIps[publicIp.toLowerCase()]?.spec ?? []);
  return { ...intent, loadBalancer: spec, publicIps };
}
