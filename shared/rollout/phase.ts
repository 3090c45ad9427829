// The order of every change. From one record, this says what each resource should hold now.
// Writers only apply that and report back, which moves the answer on.
import { sideOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { appliedSecurityRules, occupies, type ServiceRecord } from "../state/records.ts";
import { type LoadBalancerSpec, type PublicIpSpec, rulesOf, type SecurityRuleSpec } from "../state/specs.ts";
import { memoize } from "../util/memoize.ts";
import { type AddressLocks, mustWaitToAttach, mustWaitToDetach } from "./address-locks.ts";
import { securityRulesAsFound, securityRulesFor } from "./security-rules.ts";
import {
  addressesOf,
  addressOf,
  isAttached,
  isAtTarget,
  isDormant,
  isServing,
  isSettled,
  knowsAddresses,
  type Target,
  targetOf,
} from "./target.ts";

/** Null means that the resource should hold nothing for this Service. */
export interface Orders {
  addresses: Record<string, PublicIpSpec | null>;
  balancers: Record<string, LoadBalancerSpec | null>;
  firewall: SecurityRuleSpec[] | null;
}

/** What it waits to do for other Services' sake: to attach an address, or to detach one. */
interface Hindrance {
  yields: boolean;
  lingers: boolean;
}

/** Detached, but the entry stays to remember its private addresses. */
const PARKED: LoadBalancerSpec = { frontends: [], probes: [] };

export function orderOf(record: ServiceRecord, config: ClusterConfig, locks: AddressLocks): Orders {
  const target = targetOf(record);
  const yields = target !== undefined && mustWaitToAttach(record, target, locks);
  const lingers = target !== undefined && mustWaitToDetach(record, target, locks);
  return yields || lingers ? order(record, config, { yields, lingers }) : unhindered(record, config);
}

const unhindered = memoize((record: ServiceRecord, config: ClusterConfig) =>
  order(record, config, { yields: false, lingers: false }),
);

function order(record: ServiceRecord, config: ClusterConfig, hindrance: Hindrance): Orders {
  const target = targetOf(record);
  const firewall = firewallOrder(record, config, target);
  const addresses = addressOrders(record, target);
  if (target === undefined) return { addresses, firewall, balancers: withoutTarget(record) };
  return {
    addresses,
    firewall,
    balancers: towardTarget(record, target, isSettled(appliedSecurityRules(record), firewall), hindrance),
  };
}

/** Active, but with nothing let in: it was found in Azure, and its spec has not been accepted. */
function standsAsFound(record: ServiceRecord, target: Target | undefined): boolean {
  return target === undefined && record.claim.state === "active" && !isDormant(record);
}

function firewallOrder(
  record: ServiceRecord,
  config: ClusterConfig,
  target: Target | undefined,
): SecurityRuleSpec[] | null {
  if (config.securityRules === "unmanaged") return null;
  const openings = standsAsFound(record, target) ? securityRulesAsFound(record) : securityRulesFor(record, target);
  return openings.length > 0 ? openings : null;
}

function withoutTarget(record: ServiceRecord): Orders["balancers"] {
  const orderFor = (applied: LoadBalancerSpec | undefined): LoadBalancerSpec | null => {
    if (applied === undefined || record.claim.state === "gone") return null;
    return isDormant(record)
      ? { frontends: applied.frontends.map((frontend) => ({ ...frontend, rules: [] })), probes: [] }
      : applied;
  };
  return Object.fromEntries(
    Object.entries(record.balancers).map(([balancer, entry]) => [balancer, orderFor(entry.spec)]),
  );
}

function towardTarget(
  record: ServiceRecord,
  target: Target,
  guarded: boolean,
  { yields, lingers }: Hindrance,
): Orders["balancers"] {
  const arrived = isAtTarget(record, target) && !record.balancers[target.balancer]?.writing;
  const addresses = addressesOf(record, target.balancer, target.intent.loadBalancer);
  const shown = addresses.some((address) => record.report?.ingress.includes(address));
  const published = shown && (arrived || isServing(record.balancers[target.balancer]));
  const allocated = target.intent.side === "internal" || knowsAddresses(record, target);

  const orders: Orders["balancers"] = {};
  let blocked = false;
  for (const [balancer, entry] of Object.entries(record.balancers)) {
    if (balancer === target.balancer) continue;
    if (entry.spec === undefined) orders[balancer] = null;
    // A flip: the old side serves until the new one is in status.
    else if (sideOf(balancer) !== target.intent.side) orders[balancer] = published ? null : entry.spec;
    // A move: an address can be in one place only, so it is detached first, once all else is ready.
    else orders[balancer] = arrived ? null : allocated && guarded && !lingers ? PARKED : entry.spec;
    blocked ||= sideOf(balancer) === target.intent.side && isAttached(entry);
  }
  orders[target.balancer] = targetOrder(record, target, {
    guarded,
    waits: blocked || !allocated || yields,
  });
  return orders;
}

function targetOrder(
  record: ServiceRecord,
  target: Target,
  { guarded, waits }: { guarded: boolean; waits: boolean },
): LoadBalancerSpec | null {
  const { loadBalancer: holding, access } = target.intent;
  const entry = record.balancers[target.balancer];
  if (isAtTarget(record, target)) return holding;
  if (waits) return entry?.spec ?? null;

  const denies = access?.deny === true;
  if (!knowsAddresses(record, target)) return denies ? frontendsFirst(record, target) : holding;
  // Rules wait for security rules when going first would expose the Service, or cut it off.
  return guarded || !(denies || isServing(entry)) ? holding : (entry?.spec ?? null);
}

/** A private address is known only once its frontend exists, and the deny rule needs it. */
function frontendsFirst(record: ServiceRecord, { balancer, intent }: Target): LoadBalancerSpec {
  const applied = record.balancers[balancer]?.spec;
  const frontends = intent.loadBalancer.frontends.map((frontend) => {
    const known = addressOf(record, balancer, frontend) !== undefined;
    return (
      (known ? applied?.frontends.find(({ family }) => family === frontend.family) : undefined) ?? {
        ...frontend,
        rules: [],
      }
    );
  });
  const used = new Set(rulesOf({ frontends, probes: [] }).map(({ probe }) => probe));
  return { frontends, probes: applied?.probes.filter(({ name }) => used.has(name)) ?? [] };
}

function addressOrders(record: ServiceRecord, target: Target | undefined): Orders["addresses"] {
  const attached = Object.values(record.balancers).flatMap((entry) =>
    occupies(entry) ? ownedNames(entry, "address") : [],
  );
  const waiting = target === undefined && record.claim.state !== "gone";
  const orders: Orders["addresses"] = {};
  for (const [key, entry] of Object.entries(record.publicIps)) {
    // It is released last, so that no rule ever names an address that Azure has given to someone else.
    const named = entry.addresses?.some(({ address }) =>
      ownedNames(appliedSecurityRules(record), "destination").includes(address),
    );
    orders[key] = waiting || named || attached.includes(key) ? (entry.spec ?? null) : null;
  }
  for (const use of target?.intent.publicIps ?? []) {
    const key = use.ref.toLowerCase();
    // A DNS label passes to a new address only when the old one has let go of it.
    const taken = Object.entries(record.publicIps).some(
      ([other, { spec: applied, writing }]) =>
        other !== key &&
        (applied === undefined ? writing : applied.family === use.family && applied.dnsLabel === use.dnsLabel),
    );
    orders[key] =
      taken && use.dnsLabel && record.publicIps[key]?.spec?.dnsLabel !== use.dnsLabel
        ? { ...use, dnsLabel: undefined }
        : use;
  }
  return orders;
}
