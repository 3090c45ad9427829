// Recognises a Service's security rules by their destinations, since their names say nothing of the Service.
import { AnnotationReader } from "../../annotations/reader.ts";
import { ANNOTATIONS } from "../../annotations/table.ts";
import { named, type SecurityRule } from "../../azure/resources.ts";
import type { Service } from "../../kubernetes/objects.ts";
import { distinctRules } from "../../rollout/security-rules.ts";
import { addressesOf } from "../../rollout/target.ts";
import { mergeParts } from "../../state/owned-parts.ts";
import { SECURITY_GROUP, type ServiceRecord } from "../../state/records.ts";
import { type LoadBalancerSpec, rulesOf, type SecurityRuleSpec } from "../../state/specs.ts";
import { memoize, sortedSet } from "../../util/data.ts";
import { sameName } from "../../util/text.ts";
import { poolAddresses } from "../backend-pool/plan.ts";
import type { AdoptionFacet, InventoryFacts } from "../kind.ts";
import { foundOnBalancers, privateIngressOf } from "../load-balancer/adopt.ts";
import { balancersIn } from "../load-balancer/inventory.ts";
import { managedRulesIn } from "./inventory.ts";
import { destinationsOf, securityRuleName, shapeOf } from "./rules.ts";

export const securityGroupAdoption: AdoptionFacet = {
  recognise(facts, service, record) {
    if (facts.config.securityRules !== "managed") return {};
    const balancers = Object.entries(foundOnBalancers(facts.inventory, service, record.claim.prefix));
    const found = balancers.map(([balancer, { spec }]) => rulesFoundFor(facts, service, record, balancer, spec));
    const destination = [
      ...Object.values(record.publicIps).flatMap(({ addresses = [] }) => addresses.map(({ address }) => address)),
      // The frontend may be gone already, and a rule left behind would apply to whoever gets the address next.
      ...privateIngressOf(service),
      ...found.flatMap(({ destinations }) => destinations),
    ];
    if (destination.length === 0) return {};
    const rules = found.flatMap((one) => one.rules);
    const spec = rules.length > 0 ? distinctRules(rules) : undefined;
    return { securityGroups: { [SECURITY_GROUP]: { spec, writing: true, owned: mergeParts({ destination }) } } };
  },
};

const destinationSetOf = memoize((rule: SecurityRule) => new Set(destinationsOf(rule)));

/** The rules that admit the Service's traffic through one load balancer, and every address that such a rule may name. */
function rulesFoundFor(
  facts: InventoryFacts,
  service: Service,
  record: ServiceRecord,
  balancer: string,
  spec: LoadBalancerSpec | undefined,
): { rules: SecurityRuleSpec[]; destinations: string[] } {
  const reader = new AnnotationReader(service);
  const own = [...addressesOf(record, balancer, spec), ...(reader.get(ANNOTATIONS.additional) ?? [])];
  const ports = new Set(rulesOf(spec).map(({ backendPort }) => String(backendPort)));
  const livePools = named(balancersIn(facts.inventory), balancer)?.properties.backendAddressPools ?? [];
  // Without floating IP, packets are addressed to the nodes, so the rules name the pool's members.
  const poolNames = rulesOf(spec).flatMap(({ enableFloatingIP, pool }) => (enableFloatingIP ? [] : (pool ?? [])));
  const pools = sortedSet(poolNames).map((name) => ({ name, nodes: poolAddresses(named(livePools, name)) }));

  const rules = managedRulesIn(facts).flatMap((rule) => {
    const destinations = destinationSetOf(rule);
    const addresses = own.filter((address) => destinations.has(address));
    const pool = pools.find(({ nodes }) => nodes.some((address) => destinations.has(address)));
    if (addresses.length === 0 && pool === undefined) return [];
    const shape = shapeOf(rule);
    const onItsPorts =
      shape.ports.some((port) => port === "*" || ports.has(port)) || (addresses.length > 0 && ports.has("0"));
    // A rule's name is a hash of its content. If they no longer match, someone edited it, so it is not applied state.
    if (!onItsPorts || !sameName(securityRuleName(facts.config, shape), rule.name)) return [];
    return { ...shape, addresses, pool: pool && { balancer, name: pool.name } };
  });

  const destinations = [...own, ...pools.flatMap(({ nodes }) => nodes)];
  // With its load-balancing rules gone, nothing says which pool it used, so any pool's nodes may be named for it.
  if (ports.size === 0 && reader.get(ANNOTATIONS.noFloatingIp)) destinations.push(...livePools.flatMap(poolAddresses));
  return { rules, destinations };
}
