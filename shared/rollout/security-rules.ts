// The security rules that one Service needs now. Its phase depends on whether they are applied.
import { type Side, sideOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { appliedSecurityRules, assignmentOf, occupies, type ServiceRecord } from "../state/records.ts";
import {
  type Access,
  type Frontend,
  type Intent,
  type LoadBalancerSpec,
  rulesOf,
  type SecurityRuleSpec,
} from "../state/specs.ts";
import { canonical, equal, memoize, sortedSet } from "../util/data.ts";
import { familyOf, isPrivate } from "../util/values.ts";
import { isRange, narrowAccess } from "./access.ts";
import { addressesOf, addressOf, isAtTarget, isDormant, isSettled, type Target, targetOf } from "./target.ts";

export const INTERNET = "Internet";
/** The service tag that Azure's health probes come from. */
export const PROBES = "AzureLoadBalancer";

/** Where a rule's traffic goes, without who may send it. */
type Destination = Omit<SecurityRuleSpec, "access" | "sources" | "ifDenied">;

/** Undefined if the security group should hold nothing for the Service. */
export const desiredSecurityRules = memoize(
  (record: ServiceRecord, config: ClusterConfig): SecurityRuleSpec[] | undefined => {
    if (config.securityRules === "unmanaged") return undefined;
    // Closing a deleted Service early harms nobody. Only its deny rule has to outlast its load-balancing rules.
    const denies = appliedSecurityRules(record)?.spec?.some(({ access }) => access === "Deny");
    if (record.claim.state === "gone" && !denies) return undefined;
    const target = targetOf(record);
    const isUnplaced = target === undefined && record.claim.state === "active" && !isDormant(record);
    const rules = isUnplaced ? securityRulesAsFound(record) : securityRulesFor(record, target);
    return rules.length > 0 ? rules : undefined;
  },
);

export function areSecurityRulesApplied(record: ServiceRecord, config: ClusterConfig): boolean {
  return isSettled(appliedSecurityRules(record), desiredSecurityRules(record, config));
}

/** The target's rules, plus those that an earlier spec needs for as long as a load balancer still serves it. */
export function securityRulesFor(record: ServiceRecord, target: Target | undefined): SecurityRuleSpec[] {
  const forTarget =
    target?.intent.loadBalancer.frontends.flatMap((frontend) => frontendRules(record, target, frontend)) ?? [];
  const carriedOver = Object.keys(record.balancers).flatMap((balancer) =>
    rulesStillNeeded(record, balancer, target, forTarget),
  );
  return distinctRules([...forTarget, ...carriedOver]);
}

/** A Service that was found in Azure keeps its rules until a spec is admitted, less any source that a refused one omits. */
function securityRulesAsFound(record: ServiceRecord): SecurityRuleSpec[] {
  const found = appliedSecurityRules(record)?.spec ?? [];
  const { claim } = record;
  const accessLimit = assignmentOf(record)?.refusal && claim.intent ? claim.intent.access : claim.accessLimit;
  if (accessLimit === undefined) return found;
  const implied = accessLimit.open ? [] : Object.keys(record.balancers).flatMap((name) => defaultRulesOf(record, name));
  return distinctRules([...found, ...implied].flatMap((rule) => narrowRule(rule, accessLimit)));
}

/** Sorted as well, so that equal sets of rules are equal values. */
export function distinctRules(rules: readonly SecurityRuleSpec[]): SecurityRuleSpec[] {
  if (rules.length <= 1) return [...rules];
  const byText = new Map(rules.map((rule) => [canonical(rule), rule]));
  return [...byText].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
}

function frontendRules(record: ServiceRecord, { balancer, intent }: Target, frontend: Frontend): SecurityRuleSpec[] {
  const { family, rules } = frontend;
  const { access, side } = intent;
  // Only an address that Azure has confirmed is opened. Until then a pinned one may be somebody else's.
  const address = addressOf(record, balancer, frontend);
  const [first] = rules;
  if (access === undefined || address === undefined || first === undefined) return [];

  // A private additional address could be a node's, or any other machine's behind the same security group.
  const additional = intent.additional.filter((one) => familyOf(one) === family && !isPrivate(one));
  // Without floating IP, packets arrive addressed to the pool's nodes and not to the frontend.
  const pool = first.enableFloatingIP || first.pool === undefined ? undefined : { balancer, name: first.pool };
  const addresses = sortedSet(pool === undefined ? [address, ...additional] : additional);
  const ports = intent.haPorts ?? rules.map(({ protocol, backendPort }) => ({ protocol, port: backendPort }));
  const byProtocol = Map.groupBy(ports, ({ protocol }) => (protocol === "All" ? "*" : protocol));
  // While a port of the address is someone else's, opening the Service's new ports would admit sources to that rule.
  const applied = record.balancers[balancer];
  const hasPortConflict = applied?.backoff?.failure.reason === "PortConflict";
  return [...byProtocol].flatMap(([protocol, group]) => {
    const destination = { family, protocol, ports: sortedSet(group.map(({ port }) => String(port))), addresses, pool };
    const open = destination.ports.filter((port) => !hasPortConflict || servesPort(applied?.spec, port));
    const allowed = open.length > 0 ? allowRules({ ...destination, ports: open }, access, side) : [];
    return [...allowed, ...(access.deny ? denyRules(destination) : [])];
  });
}

function servesPort(spec: LoadBalancerSpec | undefined, port: string): boolean {
  return rulesOf(spec).some(({ backendPort }) => backendPort === 0 || String(backendPort) === port);
}

function allowRules(destination: Destination, access: Access, side: Side): SecurityRuleSpec[] {
  const from = (sources: string[]): SecurityRuleSpec => ({
    ...destination,
    access: "Allow",
    sources,
    ifDenied: undefined,
  });
  if (access.open && side === "public") return [from([INTERNET])];
  // Azure's default rules admit the virtual network, unless a Service that shares the address denies all.
  if (access.open) return [{ ...from(["VirtualNetwork"]), ifDenied: true }];
  const ranges = access.ranges.filter((range) => familyOf(range) === destination.family);
  return [...access.tags.map((tag) => from([tag])), ...(ranges.length > 0 ? [from(ranges)] : [])];
}

/** A frontend is closed on every port. Nodes serve other Services too, so only the node ports are, and not to probes. */
export function denyRules({ family, protocol, ports, addresses, pool }: Destination): SecurityRuleSpec[] {
  const closed = { access: "Deny" as const, family, sources: ["*"], addresses };
  if (pool === undefined) return [{ ...closed, protocol: "*", ports: ["*"] }];
  return [
    { ...closed, protocol, ports, pool },
    { ...closed, protocol, ports, pool, access: "Allow", sources: [PROBES] },
  ];
}

/**
 * While a load balancer still serves an earlier spec, that spec's ports stay open, so that an edit which Azure
 * rejects takes nothing down. They are never open to more sources than both specs allow.
 */
function rulesStillNeeded(
  record: ServiceRecord,
  balancer: string,
  target: Target | undefined,
  forTarget: readonly SecurityRuleSpec[],
): SecurityRuleSpec[] {
  const applied = record.balancers[balancer];
  const isReplaced = balancer === target?.balancer && isAtTarget(record, target);
  if (isReplaced || !occupies(applied)) return [];
  const held = [
    ...addressesOf(record, balancer, applied?.spec),
    ...(applied?.addresses ?? []).map(({ address }) => address),
    ...ownedNames(applied, "address"),
  ];
  // A flip's old side keeps its old sources, since the new ones are meant for other clients. Both sides are
  // restricted if a source cannot be read, or if Azure rejects the new side, since the old one may then stay for good.
  const newSide = [
    record.balancers[target?.balancer ?? ""],
    appliedSecurityRules(record),
    ...Object.values(record.publicIps),
    ...Object.values(record.privateLinks),
  ];
  const isRejected = newSide
    .flatMap((state) => [state?.backoff, state?.resourceError])
    .some((failed) => failed?.failure.kind === "rejected");
  const isInDoubt = record.claim.unreadableSources !== undefined || isRejected;
  const limit = isInDoubt || sideOf(balancer) === target?.intent.side ? target?.intent.access : undefined;
  const implied = isInDoubt && limit?.open === false ? defaultRulesOf(record, balancer) : [];

  return [...(appliedSecurityRules(record)?.spec ?? []), ...implied].flatMap((earlier) => {
    const rule = { ...earlier, addresses: earlier.addresses.filter((address) => held.includes(address)) };
    const isForThisBalancer = rule.pool === undefined ? rule.addresses.length > 0 : rule.pool.balancer === balancer;
    if (!isForThisBalancer) return [];
    const successors = forTarget.filter(
      ({ pool, addresses }) => equal(pool, rule.pool) && rule.addresses.every((address) => addresses.includes(address)),
    );
    // A deny-all stays even where no port is served yet: the load balancer's writer may have just decided to add one.
    if (rule.ports.includes("*")) return successors.some(({ ports }) => ports.includes("*")) ? [] : [rule];
    const isSuperseded = (port: string): boolean =>
      successors.some(({ protocol, ports }) => protocol === rule.protocol && ports.includes(port));
    const ports = rule.ports.filter((port) => servesPort(applied?.spec, port) && !isSuperseded(port));
    return ports.length === 0 ? [] : narrowRule({ ...rule, ports }, limit);
  });
}

/** What Azure's default rules admit to each private address or pool that is served here, and that no applied rule names. */
function defaultRulesOf(record: ServiceRecord, balancer: string): SecurityRuleSpec[] {
  const loadBalancer = record.balancers[balancer]?.spec;
  if (sideOf(balancer) !== "internal" || loadBalancer === undefined) return [];
  const access = { open: true, ranges: [], tags: [], deny: false };
  const open: Intent = { side: "internal", loadBalancer, publicIps: [], access, additional: [], haPorts: undefined };
  const applied = appliedSecurityRules(record)?.spec ?? [];
  const isNamed = ({ addresses, pool }: SecurityRuleSpec): boolean =>
    applied.some((one) =>
      pool ? equal(one.pool, pool) : one.addresses.some((address) => addresses.includes(address)),
    );
  return loadBalancer.frontends
    .flatMap((frontend) => frontendRules(record, { balancer, intent: open }, frontend))
    .filter((rule) => !isNamed(rule));
}

/** The rules that admit only those whom both `rule` and `limit` admit. */
function narrowRule(rule: SecurityRuleSpec, limit: Access | undefined): SecurityRuleSpec[] {
  const { sources } = rule;
  if (limit === undefined || limit.open || rule.access === "Deny" || sources.includes(PROBES)) return [rule];
  const before = {
    open: rule.ifDenied === true || sources.includes(INTERNET),
    ranges: sources.filter(isRange),
    tags: sources.filter((source) => !isRange(source)),
    deny: false,
  };
  return [...allowRules(rule, narrowAccess(before, limit), "public"), ...(limit.deny ? denyRules(rule) : [])];
}

export function describeSecurityRule({ access, protocol, sources, ports, addresses, pool }: SecurityRuleSpec): string {
  const to = [...addresses, ...(pool ? [`the nodes of pool ${pool.name}`] : [])].join(", ");
  return `${access.toLowerCase()} ${protocol === "*" ? "any protocol" : protocol.toUpperCase()} from ${sources.join(", ")} to ${to} on port ${ports.join(", ")}`;
}
