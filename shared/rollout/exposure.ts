// Whether the security rules that Azure holds for a Service admit more than the Service asks for.
import { excludeCidr } from "cidr-tools";
import type { ClusterConfig } from "../config/config.ts";
import { appliedSecurityRules, type ServiceRecord } from "../state/records.ts";
import type { LoadBalancerSpec, Rule, SecurityRuleSpec } from "../state/specs.ts";
import { equal } from "../util/data.ts";
import { sameName } from "../util/text.ts";
import type { Family } from "../util/values.ts";
import { isRange } from "./access.ts";
import { desiredSecurityRules, INTERNET, PROBES } from "./security-rules.ts";
import { addressOf, isServing, targetOf } from "./target.ts";

/** A deny rule, or the rule that lets health probes past it. */
export function isPartOfDeny({ access, sources }: SecurityRuleSpec): boolean {
  return access === "Deny" || sources.includes(PROBES);
}

function hasDeny(rules: readonly SecurityRuleSpec[]): boolean {
  return rules.some(({ access }) => access === "Deny");
}

/** Whether `asked`, the desired rules for the same destination, allow every source of this allow rule. */
export function isAskedFor(rule: SecurityRuleSpec, asked: readonly SecurityRuleSpec[]): boolean {
  const sources = asked.filter(({ access }) => access === "Allow").flatMap((one) => one.sources);
  // Without a deny rule, Azure's default rules admit the virtual network, which the Internet tag leaves out.
  const isOpen = !hasDeny(asked) && (sources.includes(INTERNET) || rule.ifDenied === true);
  if (isOpen || asked.some(({ ifDenied }) => ifDenied) || sources.some((source) => source.endsWith("/0"))) return true;
  const hasTags = rule.sources.every((source) => isRange(source) || sources.includes(source));
  return hasTags && excludeCidr(rule.sources.filter(isRange), sources.filter(isRange)).length === 0;
}

/** Whether the applied security rules let a source that the desired ones do not reach one of these load-balancing rules. */
export function isExposed(
  record: ServiceRecord,
  config: ClusterConfig,
  balancer: string,
  spec: LoadBalancerSpec | undefined,
): boolean {
  const applied = appliedSecurityRules(record)?.spec ?? [];
  const desired = desiredSecurityRules(record, config);
  if (desired === undefined || equal(applied, desired)) return false;

  const all = [...applied, ...desired];
  // Hundreds of ports may share the same few security rules, so each combination of those is compared once.
  const combinations = new Map<string, (rule: SecurityRuleSpec) => boolean>();
  for (const frontend of spec?.frontends ?? []) {
    const place = { balancer, family: frontend.family, address: addressOf(record, balancer, frontend) };
    for (const served of frontend.rules) {
      const applies = (rule: SecurityRuleSpec): boolean => appliesTo(rule, served, place);
      combinations.set(all.map(applies).join(), applies);
    }
  }
  return [...combinations.values()].some((applies) => {
    const [held, asked] = [applied.filter(applies), desired.filter(applies)];
    return (hasDeny(asked) && !hasDeny(held)) || held.some((rule) => !isPartOfDeny(rule) && !isAskedFor(rule, asked));
  });
}

/** Whether the security rule is about the packets that this load-balancing rule forwards. */
export function appliesTo(
  { family, protocol, ports, addresses, pool }: SecurityRuleSpec,
  served: Rule,
  place: { balancer: string; family: Family; address: string | undefined },
): boolean {
  const isPool = pool !== undefined && sameName(pool.balancer, place.balancer) && sameName(pool.name, served.pool);
  // Without floating IP, the packet is addressed to a node by the time that the security group sees it.
  const isDestination = served.enableFloatingIP
    ? addresses.includes(place.address ?? "")
    : family === place.family && isPool;
  const isProtocol = protocol === "*" || served.protocol === "All" || protocol === served.protocol;
  const isPort = served.backendPort === 0 || ports.includes("*") || ports.includes(String(served.backendPort));
  return isDestination && isProtocol && isPort;
}

/**
 * Whether the Service must do without these load-balancing rules, because Azure has rejected every set of security
 * rules that would close them. While `writing` is set a fallback may yet succeed, so nothing more is removed. It is set
 * during each retry too, so nothing is put back either.
 */
export function mustStopServing(
  record: ServiceRecord,
  config: ClusterConfig,
  balancer: string,
  spec: LoadBalancerSpec,
): boolean {
  const { backoff, writing } = appliedSecurityRules(record) ?? {};
  if (backoff === undefined || (writing && isServing(record.balancers[balancer]))) return false;
  return isExposed(record, config, balancer, spec);
}

export type Reach = "asAsked" | "tooOpen" | "virtualNetworkOnly" | "closed";

const REACH_IN_WORDS: Record<Reach, string> = {
  asAsked: "Still serving",
  tooOpen: "Still open to sources that the spec does not allow",
  virtualNetworkOnly: "Closed to all but the virtual network",
  closed: "Closed to all sources",
};

/** Who can reach a Service that is failing. Undefined if it is not serving. */
export function reachOf(record: ServiceRecord, config: ClusterConfig): Reach | undefined {
  const { spec: applied = [], backoff } = appliedSecurityRules(record) ?? {};
  const serving = Object.entries(record.balancers).filter(([, state]) => isServing(state));
  if (serving.length === 0) return backoff && "closed";
  if (serving.some(([balancer, { spec }]) => isExposed(record, config, balancer, spec))) return "tooOpen";
  if (applied.length > 0 && applied.every(isPartOfDeny)) return "closed";
  const allowsSome = (rules: readonly SecurityRuleSpec[]): boolean => rules.some(({ ifDenied }) => !ifDenied);
  // A refused edit keeps only the sources that both specs name, which may be none.
  const isRestricted = config.securityRules !== "unmanaged" && targetOf(record)?.intent.access?.open === false;
  const needsAllowRules = isRestricted || allowsSome(desiredSecurityRules(record, config) ?? []);
  return needsAllowRules && !allowsSome(applied) ? "virtualNetworkOnly" : "asAsked";
}

/** Tells the reader of a failure whether traffic still gets through to these addresses. */
export function trafficNote(record: ServiceRecord, config: ClusterConfig, ingress: readonly string[]): string {
  const reach = ingress.length === 0 ? undefined : reachOf(record, config);
  return reach === undefined ? "" : ` ${REACH_IN_WORDS[reach]} at ${ingress.join(", ")}.`;
}
