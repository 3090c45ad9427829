// Compares what Azure holds with the records, without changing either.
import { groupOfRef, refOf } from "../azure/ids.ts";
import { prefixIn } from "../azure/names.ts";
import { stateOf } from "../azure/resources.ts";
import type { ClusterConfig } from "../config/config.ts";
import { managedFor, planPublicIp } from "../resources/public-ip/plan.ts";
import { destinationsOf, isManaged } from "../resources/security-group/rules.ts";
import type { State } from "../state/documents.ts";
import { mergeParts, ownedNames } from "../state/owned-parts.ts";
import { appliedSecurityRules } from "../state/records.ts";
import { equal } from "../util/json.ts";
import type { Inventory } from "./inventory.ts";

export interface Orphan {
  kind: "frontend" | "rule" | "public IP" | "security rule";
  /** The load balancer, the public IP's `group/name`, or the security rule. */
  resource: string;
  /** The frontend's or rule's name, or the security rule's destination. */
  part?: string;
}

export function describeOrphan({ kind, resource, part }: Orphan): string {
  if (kind === "security rule") return `destination ${part} of security rule ${resource}`;
  return part === undefined ? `${kind} ${resource}` : `${kind} ${part} of load balancer ${resource}`;
}

/** What bears Berth's names or tags, but is on no record. */
export function findOrphans(
  { balancers, ips, securityGroup }: Inventory,
  { services }: Pick<State, "services">,
  config: ClusterConfig,
): Orphan[] {
  const records = [...services.values()];
  const onBalancers = balancers.flatMap(({ name: resource, properties }): Orphan[] => {
    const owned = mergeParts(...records.map((record) => record.balancers[resource]?.owned));
    const stray = ({ name }: { name: string }): boolean =>
      prefixIn(name) !== undefined &&
      !owned.prefix?.includes(prefixIn(name) ?? "") &&
      !owned.frontend?.includes(name.toLowerCase());
    return [
      ...(properties.frontendIPConfigurations ?? [])
        .filter(stray)
        .map(({ name }): Orphan => ({ kind: "frontend", resource, part: name })),
      ...(properties.loadBalancingRules ?? [])
        .filter(stray)
        .map(({ name }): Orphan => ({ kind: "rule", resource, part: name })),
    ];
  });
  const used = new Set(records.flatMap(({ publicIps: addresses }) => Object.keys(addresses)));
  const destinations = new Set(records.flatMap((record) => ownedNames(appliedSecurityRules(record), "destination")));
  const rules = (securityGroup?.properties.securityRules ?? []).filter((rule) => isManaged(config, rule));
  return [
    ...onBalancers,
    ...[...ips]
      .filter(([key, ip]) => !used.has(key) && managedFor(ip, config).length > 0)
      .map(([, ip]): Orphan => ({ kind: "public IP", resource: refOf(ip.id ?? "") })),
    ...rules.flatMap((rule) =>
      destinationsOf(rule)
        .filter((address) => !destinations.has(address))
        .map((part): Orphan => ({ kind: "security rule", resource: rule.name, part })),
    ),
  ];
}

/** The public IPs that the `address` step should look at again. */
export function findSuspects(
  { ips }: Inventory,
  groups: readonly string[],
  state: State,
  config: ClusterConfig,
): string[] {
  const { addresses, balancers } = partiesOf(state.services.values(), config);
  const context = { config, zones: [], balancers: [...balancers.keys()] };
  const suspects = [...addresses].filter(([key, parties]) => {
    if (!groups.includes(groupOfRef(key))) return false;
    const { outcomes } = planPublicIp(context, ips.get(key), parties);
    return parties.some(({ record, entry }) => {
      const { differences = [], refusal, facts } = outcomes.get(record.name) ?? {};
      if (entry?.backoff?.failure.azure !== undefined) return stateOf(ips.get(key)) === "failed";
      if (refusal !== undefined || entry?.backoff !== undefined) return !equal(refusal, entry?.backoff?.failure);
      return (
        differences.length > 0 ||
        stateOf(ips.get(key)) === "failed" ||
        !equal([facts?.addresses, facts?.owned], [entry?.addresses, entry?.owned])
      );
    });
  });
  return suspects.map(([key]) => key);
}
