// Recognises a Service's frontends and rules, and from them which configuration it lives on.
import { AnnotationReader, readPin } from "../../annotations/reader.ts";
import { ANNOTATIONS } from "../../annotations/table.ts";
import { refersTo, refOf } from "../../azure/ids.ts";
import { configurationOf, prefixIn, sideOf } from "../../azure/names.ts";
import { type ArmFrontend, type ArmRule, type LoadBalancer, named, stateOf } from "../../azure/resources.ts";
import { ingressOf, type Service } from "../../kubernetes/objects.ts";
import { addressesOf, isServing } from "../../rollout/target.ts";
import { putWriterRow } from "../../state/codec/writer-rows.ts";
import { mergeParts } from "../../state/owned-parts.ts";
import type { Assignment, Claim, ServiceRecord } from "../../state/records.ts";
import type { Frontend, LoadBalancerSpec, Rule } from "../../state/specs.ts";
import { IDLE } from "../../state/writer-state.ts";
import { memoize, sortedSet } from "../../util/data.ts";
import { isPrivate, readAddress } from "../../util/values.ts";
import type { AdoptionFacet, Inventory, InventoryFacts, PrefixMatch } from "../kind.ts";
import { addressOfFrontend, addressOfIp, ipsTaggedFor, publicIpsIn } from "../public-ip/live.ts";
import {
  balancersIn,
  foreignUsageOf,
  frontendsOf,
  heldAddress,
  nameIn,
  ownedPartsOf,
  privateAddressOf,
  privateFamilyOf,
  probeSettings,
  ruleSettings,
} from "./live.ts";

export const loadBalancerAdoption: AdoptionFacet = {
  prefixes: (inventory) =>
    balancersIn(inventory)
      .flatMap(({ properties }) => [
        ...(properties.loadBalancingRules ?? []),
        ...(properties.frontendIPConfigurations ?? []),
      ])
      .map(({ name }) => prefixIn(name)),
  inheritedPrefixes(facts, service) {
    const leading = balancersIn(facts.inventory).flatMap((live) => rulesLeadingTo(service, live));
    return [
      ...partsOnAddressesOf(facts, service).map(({ name }): PrefixMatch => ({ prefix: prefixIn(name), by: "address" })),
      ...leading.map(({ name }): PrefixMatch => ({ prefix: prefixIn(name), by: "nodePort" })),
    ];
  },
  recognise({ inventory }, service, record) {
    const balancers = foundOnBalancers(inventory, service, record.claim.prefix);
    const shown = privateIngressOf(service);
    const lostFrontend = shown.length > 0 && !Object.keys(balancers).some((name) => sideOf(name) === "internal");
    return {
      claim: { ...record.claim, reclaim: lostFrontend ? shown : undefined },
      assignment: assignmentFound(service, record.claim, balancers),
      balancers: withoutUnproven(inventory, service, { ...record, balancers }),
    };
  },
  documents: ({ config, inventory }, records) =>
    balancersIn(inventory).map((live) => {
      const owned = mergeParts(...records.map(({ balancers }) => balancers[live.name]?.owned));
      const state = { ...IDLE, foreignUsage: foreignUsageOf(live, config, owned) };
      return putWriterRow("balancers", live.name, { states: new Map([[live.name, state]]), wave: {} });
    }),
};

const rulesByPrefix = memoize((live: LoadBalancer) =>
  Map.groupBy(live.properties.loadBalancingRules ?? [], ({ name }) => prefixIn(name)),
);

/** What each load balancer shows under the prefix, whether or not Azure accepted the write that put it there. */
export function foundOnBalancers(inventory: Inventory, service: Service, prefix: string): ServiceRecord["balancers"] {
  const reader = new AnnotationReader(service);
  const found: ServiceRecord["balancers"] = {};
  for (const live of balancersIn(inventory)) {
    const { spec, frontends } = specFoundOn(inventory, live, prefix);
    if (frontends.length === 0) continue;
    const addresses = spec.frontends.flatMap((frontend, i) => {
      if (readPin(service, reader, frontend.family) !== undefined) frontend.pinned = privateAddressOf(frontends[i]!);
      return heldAddress(prefix, frontend, frontends[i]!);
    });
    found[live.name] = {
      spec,
      // This makes the writer read the load balancer itself before the spec counts as applied.
      writing: true,
      owned: ownedPartsOf(prefix, spec, frontends),
      addresses: addresses.length > 0 ? addresses : undefined,
    };
  }
  return found;
}

export function privateIngressOf(service: Service): string[] {
  return ingressOf(service)
    .flatMap((address) => readAddress(address) ?? [])
    .filter(isPrivate);
}

/** A Service caught in a move or a flip is on two. The one with its rules wins, and then the side that it asks for. */
function assignmentFound(service: Service, claim: Claim, found: ServiceRecord["balancers"]): Assignment | undefined {
  const side = new AnnotationReader(service).get(ANNOTATIONS.internal) ? "internal" : "public";
  const rank = (name: string): number => 2 * Number(isServing(found[name])) + Number(sideOf(name) === side);
  const [balancer] = Object.keys(found).sort((a, b) => rank(b) - rank(a));
  if (balancer === undefined) return undefined;
  const configuration = configurationOf(balancer);
  return { epoch: claim.epoch, seen: "", uid: claim.uid, configuration, why: "it was found there in Azure" };
}

/**
 * A Failed or busy load balancer may show a write that Azure rejects. A spec found there counts as applied only if
 * the Service's status has its address, since clients may then depend on it.
 */
function withoutUnproven(inventory: Inventory, service: Service, record: ServiceRecord): ServiceRecord["balancers"] {
  const isProven = (name: string, spec: LoadBalancerSpec | undefined): boolean =>
    stateOf(named(balancersIn(inventory), name)) === "settled" ||
    addressesOf(record, name, spec).some((address) => ingressOf(service).includes(address));
  return Object.fromEntries(
    Object.entries(record.balancers).map(([name, applied]) => [
      name,
      isProven(name, applied.spec) ? applied : { ...applied, spec: undefined },
    ]),
  );
}

/** The rules and frontends on the Service's addresses. Others may share those, so rules for its own ports come first. */
function partsOnAddressesOf(facts: InventoryFacts, service: Service): { name: string }[] {
  const additional = new AnnotationReader(service).get(ANNOTATIONS.additional) ?? [];
  const addresses = [
    ...ingressOf(service).filter((address) => !additional.includes(address)),
    ...ipsTaggedFor(facts, service).flatMap((ip) => addressOfIp(ip) ?? []),
  ];
  const found = balancersIn(facts.inventory).map(({ properties }) => {
    const frontends = (properties.frontendIPConfigurations ?? []).filter((frontend) => {
      const address = addressOfFrontend(facts.inventory, frontend);
      return address !== undefined && addresses.includes(address);
    });
    const rules = (properties.loadBalancingRules ?? []).filter((rule) =>
      frontends.some(({ name }) => frontendsOf(rule).includes(name.toLowerCase())),
    );
    return { rules, frontends };
  });
  const ports = service.spec.ports?.map(({ port }) => port) ?? [];
  const rules = found.flatMap((one) => one.rules);
  return [
    ...rules.filter(({ properties }) => ports.includes(properties.frontendPort ?? 0)),
    ...rules,
    ...found.flatMap((one) => one.frontends),
  ];
}

/** The rules for one of the Service's ports whose probe or backend port is one of the Service's node ports. */
function rulesLeadingTo({ spec }: Service, { properties: live }: LoadBalancer): ArmRule[] {
  return (live.loadBalancingRules ?? []).filter(({ properties: rule }) => {
    const own = spec.ports?.filter(({ port }) => port === rule.frontendPort) ?? [];
    if (own.length === 0) return false;
    const probed = live.probes?.find(({ name }) => refersTo(rule.probe, name))?.properties.port;
    const reached = [probed, rule.enableFloatingIP ? undefined : rule.backendPort];
    const held = [spec.healthCheckNodePort, ...own.map(({ nodePort }) => nodePort)];
    return held.some((port) => port !== undefined && reached.includes(port));
  });
}

/** The spec that a load balancer's rules under one prefix amount to, and the frontends that they are on. */
function specFoundOn(
  inventory: Inventory,
  live: LoadBalancer,
  prefix: string,
): { spec: LoadBalancerSpec; frontends: ArmFrontend[] } {
  const rules = rulesByPrefix(live).get(prefix) ?? [];
  const all = live.properties.frontendIPConfigurations ?? [];
  const used = new Set(rules.flatMap(frontendsOf));
  // A frontend that has the Service's name but none of its rules was left to Services that share its old address.
  const frontends = all.filter(({ name }) =>
    rules.length > 0 ? used.has(name.toLowerCase()) : prefixIn(name) === prefix,
  );
  const asRule = (rule: ArmRule): Rule => ({
    name: rule.name,
    pool: nameIn(rule.properties.backendAddressPool ?? rule.properties.backendAddressPools?.[0]),
    probe: nameIn(rule.properties.probe),
    ...ruleSettings(rule),
  });
  const asFrontend = (frontend: ArmFrontend): Frontend => {
    const { name, properties } = frontend;
    const own = rules.filter((rule) => refersTo(rule.properties.frontendIPConfiguration, name)).map(asRule);
    const publicIp = properties.publicIPAddress && refOf(properties.publicIPAddress.id);
    if (!publicIp) return { name, family: privateFamilyOf(frontend), subnet: properties.subnet?.id, rules: own };
    const family = publicIpsIn(inventory).get(publicIp.toLowerCase())?.properties.publicIPAddressVersion ?? "IPv4";
    return { name, family, publicIp, rules: own };
  };
  const probes = sortedSet(rules.flatMap((rule) => nameIn(rule.properties.probe) ?? [])).flatMap(
    (name) => named(live.properties.probes, name) ?? [],
  );
  return {
    frontends,
    spec: {
      frontends: frontends.map(asFrontend),
      probes: probes.map((probe) => ({ name: probe.name, ...probeSettings(probe) })),
    },
  };
}
