// What one Service needs of the security group.
import { type Side, sideOf } from "../azure/names.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { appliedSecurityRules, occupies, type ServiceRecord } from "../state/records.ts";
import { type Access, type Frontend, rulesOf, type SecurityRuleSpec } from "../state/specs.ts";
import { canonical, equal } from "../util/json.ts";
import { sortedSet } from "../util/lists.ts";
import { familyOf, isPrivate } from "../util/values.ts";
import { isRange, narrowAccess } from "./access.ts";
import { addressesOf, addressOf, isAtTarget, type Target } from "./target.ts";

export const INTERNET = "Internet";
/** Where Azure's probes come from. */
export const PROBES = "AzureLoadBalancer";

type Destination = Omit<SecurityRuleSpec, "access" | "sources" | "ifDenied">;

/** The target's openings, plus those that what is still being served depends on. */
export function securityRulesFor(record: ServiceRecord, target: Target | undefined): SecurityRuleSpec[] {
  const wanted =
    target?.intent.loadBalancer.frontends.flatMap((frontend) => frontendSecurityRules(record, target, frontend)) ?? [];
  return distinctRules([...wanted, ...carried(record, target, wanted)]);
}

/** For a Service that was found in Azure, and has had no spec accepted. */
export function securityRulesAsFound(record: ServiceRecord): SecurityRuleSpec[] {
  const { claim } = record;
  const found = appliedSecurityRules(record)?.spec ?? [];
  return claim.accessLimit === undefined
    ? found
    : distinctRules(found.flatMap((opening) => narrowed(opening, claim.accessLimit, "public")));
}

export function admitsNobody(openings: readonly SecurityRuleSpec[]): boolean {
  return openings.length > 0 && openings.every(({ access, sources }) => access === "Deny" || sources.includes(PROBES));
}

export function distinctRules(openings: readonly SecurityRuleSpec[]): SecurityRuleSpec[] {
  if (openings.length <= 1) return [...openings];
  const byText = new Map(openings.map((opening) => [canonical(opening), opening]));
  return [...byText].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, opening]) => opening);
}

function securityProtocol(protocol: string): string {
  return protocol === "All" ? "*" : protocol;
}

function frontendSecurityRules(
  record: ServiceRecord,
  { balancer, intent }: Target,
  frontend: Frontend,
): SecurityRuleSpec[] {
  const { family, rules } = frontend;
  // Until Azure confirms it, a pinned address may be somebody else's.
  const address = addressOf(record, balancer, frontend);
  const [first] = rules;
  if (intent.access === undefined || address === undefined || first === undefined) return [];

  // A private one could be a node's, or any other machine's behind the same security group.
  const additional = intent.additional.filter((one) => familyOf(one) === family && !isPrivate(one));
  const pool = first.enableFloatingIP || first.pool === undefined ? undefined : { balancer, name: first.pool };
  const addresses = sortedSet(pool === undefined ? [address, ...additional] : additional);
  const ports = intent.haPorts ?? rules.map(({ protocol, backendPort }) => ({ protocol, port: backendPort }));
  const doors = [...Map.groupBy(ports, ({ protocol }) => securityProtocol(protocol))].map(
    ([protocol, group]): Destination => ({
      family,
      protocol,
      ports: sortedSet(group.map(({ port }) => String(port))),
      addresses,
      pool,
    }),
  );
  const { access, side } = intent;
  return doors.flatMap((door) => [...allowRules(door, access, side), ...(access.deny ? denyRules(door) : [])]);
}

function allowRules(door: Destination, access: Access, side: Side): SecurityRuleSpec[] {
  const from = (sources: string[]): SecurityRuleSpec => ({ ...door, access: "Allow", sources, ifDenied: undefined });
  if (access.open && side === "public") return [from([INTERNET])];
  if (access.open) return door.pool === undefined ? [{ ...from(["VirtualNetwork"]), ifDenied: true }] : [];
  const ranges = access.ranges.filter((range) => familyOf(range) === door.family);
  return [...access.tags.map((tag) => from([tag])), ...(ranges.length > 0 ? [from(ranges)] : [])];
}

/** A frontend is closed whole. On nodes, which all Services share, only the node ports are, and not to probes. */
export function denyRules({ family, protocol, ports, addresses, pool }: Destination): SecurityRuleSpec[] {
  const closed = { access: "Deny" as const, family, sources: ["*"], addresses };
  if (pool === undefined) return [{ ...closed, protocol: "*", ports: ["*"] }];
  return [
    { ...closed, protocol, ports, pool },
    { ...closed, protocol, ports, pool, access: "Allow", sources: [PROBES] },
  ];
}

/**
 * While a load balancer still serves an earlier spec, its ports stay open, so that an edit which
 * Azure rejects takes nothing down. They are never open to more than both specs allow.
 */
function carried(
  record: ServiceRecord,
  target: Target | undefined,
  wanted: readonly SecurityRuleSpec[],
): SecurityRuleSpec[] {
  return Object.entries(record.balancers).flatMap(([balancer, entry]) => {
    const replaced = balancer === target?.balancer && isAtTarget(record, target);
    // Even with no rule yet, a deny stays: the load balancer's writer may have just decided to add one.
    if (replaced || !occupies(entry)) return [];
    const held = [
      ...addressesOf(record, balancer, entry.spec),
      ...(entry.addresses ?? []).map(({ address }) => address),
      ...ownedNames(entry, "address"),
    ];
    const rules = rulesOf(entry.spec);
    // The other side has other guests, so the new sources bind it only when one of them cannot be read.
    const next =
      sideOf(balancer) === target?.intent.side || record.claim.unreadableSources ? target?.intent : undefined;

    return (appliedSecurityRules(record)?.spec ?? []).flatMap((applied) => {
      const opening = { ...applied, addresses: applied.addresses.filter((address) => held.includes(address)) };
      if (opening.pool === undefined ? opening.addresses.length === 0 : opening.pool.balancer !== balancer) return [];
      if (opening.ports.includes("*"))
        return wanted.some((other) => other.ports.includes("*") && samePlace(other, opening)) ? [] : [opening];
      const ports = opening.ports.filter(
        (port) =>
          rules.some((rule) => rule.backendPort === 0 || String(rule.backendPort) === port) &&
          !wanted.some(
            (other) => other.protocol === opening.protocol && other.ports.includes(port) && samePlace(other, opening),
          ),
      );
      return ports.length === 0 ? [] : narrowed({ ...opening, ports }, next?.access, sideOf(balancer));
    });
  });
}

function samePlace(wanted: SecurityRuleSpec, old: SecurityRuleSpec): boolean {
  return equal(wanted.pool, old.pool) && old.addresses.every((address) => wanted.addresses.includes(address));
}

function narrowed(opening: SecurityRuleSpec, access: Access | undefined, side: Side): SecurityRuleSpec[] {
  const { sources } = opening;
  if (access === undefined || access.open || opening.access === "Deny" || sources.includes(PROBES)) return [opening];
  const open = opening.ifDenied === true || sources.includes(INTERNET);
  const old = {
    open,
    ranges: sources.filter(isRange),
    tags: sources.filter((source) => !isRange(source)),
    deny: false,
  };
  return [...allowRules(opening, narrowAccess(old, access), side), ...(access.deny ? denyRules(opening) : [])];
}
