import type { ClusterConfig, Configuration } from "../config/config.ts";
import { type Labels, matches } from "../kubernetes/selector.ts";
import type { Claim } from "../state/records.ts";

export interface EligibilityFacts {
  claim: Claim;
  namespaceLabels: Labels;
  current: string | undefined;
}

/** For each configuration, in order, why it is not eligible for the Service, or undefined if it is. */
export type Objections = Map<string, string | undefined>;

export function objections(config: ClusterConfig, facts: EligibilityFacts): Objections {
  const own = config.configurations.map((one) => [one, objection(one, facts)] as const);
  const hasSelector = (one: Configuration): boolean =>
    one.serviceLabelSelector !== undefined || one.serviceNamespaceSelector !== undefined;
  const selected = own.some(([one, reason]) => reason === undefined && hasSelector(one));
  return new Map(
    own.map(([one, reason]) => [
      one.name,
      reason ?? (selected && !hasSelector(one) ? "another configuration's selector matches" : undefined),
    ]),
  );
}

function objection(one: Configuration, { claim, namespaceLabels, current }: EligibilityFacts): string | undefined {
  if (claim.allowed?.includes(one.name.toLowerCase()) === false)
    return "not named in azure-load-balancer-configurations";
  if (!one.allowServicePlacement && one.name !== current) return "allowServicePlacement is false";
  if (!matches(one.serviceLabelSelector ?? {}, claim.labels ?? {})) return "serviceLabelSelector does not match";
  if (!matches(one.serviceNamespaceSelector ?? {}, namespaceLabels)) return "serviceNamespaceSelector does not match";
  return undefined;
}
