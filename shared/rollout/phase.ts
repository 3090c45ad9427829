// The phase that a Service is in, and what it waits for. It is derived from the record, and never stored.
// Each kind of resource reads from it what to hold now. Writers apply that and report back, which moves the phase on.
import { sideOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { appliedSecurityRules, assignmentOf, occupies, type ServiceRecord } from "../state/records.ts";
import { memoize } from "../util/data.ts";
import {
  type AddressLocks,
  isLocked,
  mustWaitToAttach,
  mustWaitToDetach,
  mustWaitToServe,
  NO_LOCKS,
} from "./address-locks.ts";
import { lacksPrivateLink, mustUnlink } from "./private-links.ts";
import { areSecurityRulesApplied } from "./security-rules.ts";
import {
  addressesOf,
  isAttached,
  isAtTarget,
  isDormant,
  isServing,
  knowsAddresses,
  type Target,
  targetOf,
} from "./target.ts";

export type Phase =
  /** No spec has been admitted. Whatever was found in Azure for the Service stays as it is. */
  | { name: "unplaced" }
  /** The Service is gone. Its rules go, and its addresses and frontends wait for a successor. */
  | { name: "held" }
  | { name: "deleting" }
  | PlacedPhase;

export interface PlacedPhase {
  /** A move is `detaching` and then `attaching`, or `returning` once Azure has rejected it. */
  name: "creating" | "updating" | "serving" | "flipping" | "detaching" | "attaching" | "returning";
  target: Target;
  /** Undefined when it is serving. */
  waitsFor: Wait | undefined;
  /** The load balancers that the Service is on, and no longer needs. */
  obsolete: string[];
}

/** What a placed Service can wait for, in the order in which the waits occur, each as `berth explain` words it. */
export const WAITS = {
  unlinking: "its removal from the Private Link service on its old frontend",
  publicIp: "its public IP",
  otherSecurityRules: "the security rules of a Service that lists its address as additional to be removed",
  otherAllocation: "Azure to give another Service its private address, so that it cannot pick this one",
  detachment: "its address to leave the old load balancer",
  sharers: "the Services that share its address to leave the old load balancer",
  privateAddress: "its frontend's private address, which its security rules must name",
  securityRules: "its security rules",
  loadBalancer: "its rules on the load balancer",
  status: "its new address to be in its status",
  cleanup: "its removal from the old load balancer",
  privateLink: "its Private Link service",
} as const;

export type Wait = keyof typeof WAITS;

export function phaseOf(record: ServiceRecord, config: ClusterConfig, locks: AddressLocks): Phase {
  const target = targetOf(record);
  return target !== undefined && isLocked(record, target, locks)
    ? placedPhase(record, config, target, locks)
    : phaseAlone(record, config);
}

/** The phase as it would be if no other Service were in the way, which is so for nearly all. */
const phaseAlone = memoize((record: ServiceRecord, config: ClusterConfig): Phase => {
  const target = targetOf(record);
  if (target !== undefined) return placedPhase(record, config, target, NO_LOCKS);
  if (record.claim.state === "gone") return { name: "deleting" };
  return { name: isDormant(record) ? "held" : "unplaced" };
});

/** Where a Service stands with its target, and with the other load balancers that hold something for it. */
interface Position {
  record: ServiceRecord;
  target: Target;
  /** The target holds the admitted spec, and no write to it is outstanding. */
  arrived: boolean;
  /** The target's address is in status, and has rules behind it. */
  published: boolean;
  /** Other load balancers on the target's side, which it is moving from. */
  movingFrom: string[];
  /** Load balancers on the other side, which it is flipping from. */
  flippingFrom: string[];
}

function placedPhase(record: ServiceRecord, config: ClusterConfig, target: Target, locks: AddressLocks): PlacedPhase {
  const { balancer, intent } = target;
  const here = record.balancers[balancer];
  const arrived = isAtTarget(record, target) && !here?.writing;
  const inStatus = addressesOf(record, balancer, intent.loadBalancer).some((address) =>
    record.report?.ingress.includes(address),
  );
  const published = inStatus && (arrived || isServing(here));
  const others = Object.keys(record.balancers).filter((name) => name !== balancer);
  const { movingFrom = [], flippingFrom = [] } = Object.groupBy(
    others.filter((name) => occupies(record.balancers[name])),
    (name) => (sideOf(name) === intent.side ? "movingFrom" : "flippingFrom"),
  );
  const position = { record, target, arrived, published, movingFrom, flippingFrom };
  // A Private Link service's consumers may refuse the edit, so nothing else of it starts before that is settled.
  if (mustUnlink(record))
    return { name: phaseName(position, "unlinking"), target, waitsFor: "unlinking", obsolete: [] };
  const waitsFor = waitOf(position, areSecurityRulesApplied(record, config), locks);
  // The old side of a flip serves until the new one is in status. A move's origin remembers the address until it arrives.
  const obsolete = [...(published ? flippingFrom : []), ...(arrived ? movingFrom : [])];
  return { name: phaseName(position, waitsFor), target, waitsFor, obsolete };
}

function waitOf(position: Position, isSecured: boolean, locks: AddressLocks): Wait | undefined {
  const { record, target, movingFrom, flippingFrom } = position;
  if (position.arrived) {
    if (!isSecured) return "securityRules";
    if (flippingFrom.length > 0 && !position.published) return "status";
    if (movingFrom.length + flippingFrom.length > 0) return "cleanup";
    return lacksPrivateLink(record, target) ? "privateLink" : undefined;
  }
  const hasAddresses = knowsAddresses(record, target);
  if (target.intent.side === "public" && !hasAddresses) return "publicIp";
  if (mustWaitToServe(record, target, locks)) return "otherSecurityRules";
  // An address can be on one load balancer only, so a move interrupts traffic. It starts once all else is ready.
  if (isStillAttached(position)) {
    if (!isSecured) return "securityRules";
    return mustWaitToDetach(record, target, locks) ? "otherAllocation" : "detachment";
  }
  if (mustWaitToAttach(record, target, locks)) return "sharers";
  const mayDeny = mayNeedDenyRule(record, target);
  if (!hasAddresses) return mayDeny ? "privateAddress" : "loadBalancer";
  // Load-balancing rules go after the security rules when going first would expose the Service, or cut it off.
  const mustBeSecuredFirst = mayDeny || isServing(record.balancers[target.balancer]);
  return mustBeSecuredFirst && !isSecured ? "securityRules" : "loadBalancer";
}

/**
 * A service tag that does not exist brings a deny rule too, which matters where the virtual network is admitted by
 * default. Only Azure's answer tells, and after a rejection the Service serves with whatever rules Azure did accept.
 */
function mayNeedDenyRule(record: ServiceRecord, { intent: { access, side } }: Target): boolean {
  if (access?.deny) return true;
  if (side !== "internal" || !access?.tags.length) return false;
  const { backoff, spec = [], abandoned } = appliedSecurityRules(record) ?? {};
  const lacksDenyRule = abandoned !== undefined && !spec.some((rule) => rule.access === "Deny");
  return backoff?.failure.kind !== "rejected" || lacksDenyRule;
}

function isStillAttached({ record, movingFrom }: Position): boolean {
  return movingFrom.some((name) => isAttached(record.balancers[name]));
}

function phaseName(position: Position, waitsFor: Wait | undefined): PlacedPhase["name"] {
  const { record, target, arrived, movingFrom, flippingFrom } = position;
  if (waitsFor === undefined) return "serving";
  const { from, moveBackoff } = assignmentOf(record) ?? {};
  const here = record.balancers[target.balancer]?.spec;
  const isMoving = movingFrom.length > 0 || here?.frontends.length === 0;
  if (isMoving && moveBackoff !== undefined && from === undefined) return "returning";
  if (isMoving) return !arrived && isStillAttached(position) ? "detaching" : "attaching";
  if (flippingFrom.length > 0) return "flipping";
  return here === undefined || !record.report?.ingress.length ? "creating" : "updating";
}
