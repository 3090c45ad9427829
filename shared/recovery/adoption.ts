// Rebuilds records from what Azure holds: for a takeover, or after the table is lost.
import { readPin } from "../annotations/pin.ts";
import { AnnotationReader } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import { refersTo, refOf } from "../azure/ids.ts";
import { configurationOf, prefixIn, prefixOf, sideOf } from "../azure/names.ts";
import { type ArmRule, type LoadBalancer, named, type PublicIp, stateOf } from "../azure/resources.ts";
import type { ClusterConfig } from "../config/config.ts";
import { ingressOf, nameOf, type Service } from "../kubernetes/objects.ts";
import { poolAddresses } from "../resources/backend-pool/plan.ts";
import {
  frontendsOf,
  heldAddress,
  keyOfFrontend,
  ownedPartsOf,
  privateAddressOf,
  specFoundOn,
} from "../resources/load-balancer/live.ts";
import { managedFor } from "../resources/public-ip/plan.ts";
import { destinationsOf, isManaged, securityRuleName, shapeOf } from "../resources/security-group/rules.ts";
import { distinctRules } from "../rollout/security-rules.ts";
import { addressesOf, isServing } from "../rollout/target.ts";
import { blankClaim } from "../service/claim.ts";
import { mergeParts } from "../state/owned-parts.ts";
import { type AppliedState, SECURITY_GROUP, type ServiceRecord } from "../state/records.ts";
import { type LoadBalancerSpec, type PublicIpSpec, rulesOf, type SecurityRuleSpec } from "../state/specs.ts";
import { sortedSet } from "../util/lists.ts";
import { sameName } from "../util/text.ts";
import { type Family, isPrivate, readAddress } from "../util/values.ts";
import { addressOfIp, type Inventory, prefixOfIp } from "./inventory.ts";

/** The rules for one of the Service's ports that send or probe to the node port which it holds for that. */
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

export class Adoption {
  readonly #config: ClusterConfig;
  readonly #inventory: Inventory;
  readonly #taken: Set<string>;
  readonly #rules: Map<LoadBalancer, Map<string | undefined, ArmRule[]>>;
  readonly #ipsByPrefix: Map<string | undefined, PublicIp[]>;
  readonly #ipsByService: Map<string, { ip: PublicIp }[]>;
  readonly #present: Set<string | undefined>;

  /** `taken` are the prefixes of all Services that exist or are on record. */
  constructor(config: ClusterConfig, inventory: Inventory, taken: Iterable<string>) {
    this.#config = config;
    this.#inventory = inventory;
    this.#taken = new Set(taken);
    const { balancers, ips } = inventory;
    this.#rules = new Map(
      balancers.map((live) => [
        live,
        Map.groupBy(live.properties.loadBalancingRules ?? [], ({ name }) => prefixIn(name)),
      ]),
    );
    this.#ipsByPrefix = Map.groupBy(ips.values(), prefixOfIp);
    this.#ipsByService = Map.groupBy(
      [...ips.values()].flatMap((ip) => managedFor(ip, config).map((service) => ({ service, ip }))),
      ({ service }) => service,
    );
    const parts = balancers.flatMap(({ properties }) => [
      ...(properties.loadBalancingRules ?? []),
      ...(properties.frontendIPConfigurations ?? []),
    ]);
    this.#present = new Set([...parts.map(({ name }) => prefixIn(name)), ...this.#ipsByPrefix.keys()]);
  }

  recordFor(service: Service, now: number): ServiceRecord {
    const own = prefixOf(service.metadata.uid);
    const prefix = (this.#present.has(own) ? undefined : this.#inheritedPrefix(service)) ?? own;
    this.#taken.add(prefix);
    const claim = blankClaim(service, now, prefix);
    const balancers = Object.fromEntries(
      this.#inventory.balancers.flatMap((live) => this.#entryOn(live, service, prefix)),
    );
    const addresses = this.#addresses(service, prefix, Object.values(balancers));
    const record: ServiceRecord = {
      name: nameOf(service),
      etag: "",
      claim,
      balancers,
      publicIps: addresses,
      assignment: undefined,
      securityGroups: {},
      report: undefined,
      hold: undefined,
    };

    const side = new AnnotationReader(service).get(ANNOTATIONS.internal) ? "internal" : "public";
    const rank = (name: string): number => 2 * Number(isServing(balancers[name])) + Number(sideOf(name) === side);
    const [home] = Object.keys(balancers).sort((a, b) => rank(b) - rank(a));
    const securityRules = this.#config.securityRules === "managed" ? this.#openings(record, service) : undefined;
    const shown = privateIngressOf(service);
    const reclaim =
      shown.length > 0 && !Object.keys(balancers).some((name) => sideOf(name) === "internal") ? shown : undefined;
    return {
      ...record,
      claim: { ...claim, reclaim },
      balancers: this.#withoutUnproven(record, ingressOf(service)),
      assignment:
        home === undefined
          ? undefined
          : {
              epoch: claim.epoch,
              seen: "",
              uid: claim.uid,
              configuration: configurationOf(home),
              why: "it was found there in Azure",
            },
      securityGroups: securityRules ? { [SECURITY_GROUP]: securityRules } : {},
    };
  }

  /** A Failed or busy load balancer may show a write that Azure rejects. What never got into status can be done without. */
  #withoutUnproven(record: ServiceRecord, ingress: readonly string[]): ServiceRecord["balancers"] {
    const isProven = (name: string, applied: LoadBalancerSpec): boolean =>
      stateOf(named(this.#inventory.balancers, name)) === "settled" ||
      addressesOf(record, name, applied).some((address) => ingress.includes(address));
    return Object.fromEntries(
      Object.entries(record.balancers).map(([name, entry]) => [
        name,
        entry.spec === undefined || isProven(name, entry.spec) ? entry : { ...entry, spec: undefined },
      ]),
    );
  }

  /** A recreated Service goes by its predecessor's names, so it is found by its address, its tag or its node ports. */
  #inheritedPrefix(service: Service): string | undefined {
    const tagged = this.#ipsByService.get(nameOf(service))?.map(({ ip }) => ip) ?? [];
    const additional = new AnnotationReader(service).get(ANNOTATIONS.additional) ?? [];
    const addresses = [
      ...ingressOf(service).filter((address) => !additional.includes(address)),
      ...tagged.map(addressOfIp),
    ];
    const ports = service.spec.ports?.map(({ port }) => port) ?? [];
    const onAddress = this.#inventory.balancers.flatMap(({ properties }) => {
      const frontends = (properties.frontendIPConfigurations ?? []).filter((frontend) => {
        const address =
          privateAddressOf(frontend) ?? addressOfIp(this.#inventory.ips.get(keyOfFrontend(frontend) ?? ""));
        return address !== undefined && addresses.includes(address);
      });
      const rules = (properties.loadBalancingRules ?? []).filter((rule) =>
        frontends.some(({ name }) => frontendsOf(rule).includes(name.toLowerCase())),
      );
      return [{ rules, frontends }];
    });
    const rules = onAddress.flatMap((found) => found.rules);
    const candidates = [
      ...rules.filter(({ properties }) => ports.includes(properties.frontendPort ?? 0)),
      ...rules,
      ...onAddress.flatMap((found) => found.frontends),
    ];
    const leading = this.#inventory.balancers.flatMap((live) => rulesLeadingTo(service, live));
    return [
      ...candidates.map(({ name }) => prefixIn(name)),
      ...tagged.map(prefixOfIp),
      ...leading.map(({ name }) => prefixIn(name)),
    ].find((prefix) => prefix !== undefined && !this.#taken.has(prefix));
  }

  #entryOn(live: LoadBalancer, service: Service, prefix: string): [string, AppliedState<LoadBalancerSpec>][] {
    const familyOfIp = (ref: string): Family =>
      this.#inventory.ips.get(ref.toLowerCase())?.properties.publicIPAddressVersion ?? "IPv4";
    const { spec: holding, frontends } = specFoundOn(live, prefix, this.#rules.get(live)?.get(prefix) ?? [], familyOfIp);
    if (frontends.length === 0) return [];
    const reader = new AnnotationReader(service);
    const addresses = holding.frontends.flatMap((frontend, i) => {
      if (readPin(service, reader, frontend.family) !== undefined) frontend.pinned = privateAddressOf(frontends[i]!);
      return heldAddress(prefix, frontend, frontends[i]!);
    });
    // `writing` has the writer look for itself before anything counts as applied.
    return [
      [
        live.name,
        {
          spec: holding,
          writing: true,
          owned: ownedPartsOf(prefix, holding, frontends),
          addresses: addresses.length > 0 ? addresses : undefined,
        },
      ],
    ];
  }

  #addresses(
    service: Service,
    prefix: string,
    entries: readonly AppliedState<LoadBalancerSpec>[],
  ): Record<string, AppliedState<PublicIpSpec>> {
    const attached = entries
      .flatMap(({ spec: applied }) => applied?.frontends ?? [])
      .flatMap(({ publicIp }) => this.#inventory.ips.get(publicIp?.toLowerCase() ?? "") ?? []);
    // One that lists only this name, under another prefix, may be a predecessor's. That is an orphan, not ours to delete.
    const tagged = (this.#ipsByService.get(nameOf(service)) ?? [])
      .map(({ ip }) => ip)
      .filter((ip) => {
        return (
          prefixOfIp(ip) === prefix ||
          managedFor(ip, this.#config).length > 1 ||
          ingressOf(service).includes(addressOfIp(ip) ?? "")
        );
      });
    return Object.fromEntries(
      [...attached, ...tagged].map((ip) => {
        const ref = refOf(ip.id ?? "");
        const family = ip.properties.publicIPAddressVersion ?? "IPv4";
        const address = addressOfIp(ip);
        const applied = {
          ref,
          family,
          generated: prefixOfIp(ip) === prefix && managedFor(ip, this.#config).length > 0,
        };
        return [
          ref.toLowerCase(),
          {
            spec: applied,
            writing: true,
            owned: {},
            addresses: address === undefined ? undefined : [{ family, address }],
          },
        ];
      }),
    );
  }

  #openings(record: ServiceRecord, service: Service): AppliedState<SecurityRuleSpec[]> | undefined {
    const reader = new AnnotationReader(service);
    const additional = reader.get(ANNOTATIONS.additional) ?? [];
    const managed = (this.#inventory.securityGroup?.properties.securityRules ?? []).filter((rule) =>
      isManaged(this.#config, rule),
    );
    const traces = Object.values(record.publicIps)
      .flatMap(({ addresses }) => addresses ?? [])
      .map(({ address }) => address);
    // Its frontend may be gone already, and a rule left behind would bind whoever gets the address next.
    traces.push(...privateIngressOf(service));
    const openings: SecurityRuleSpec[] = [];
    for (const [balancer, { spec: applied }] of Object.entries(record.balancers)) {
      const own = [...addressesOf(record, balancer, applied), ...additional];
      const ports = new Set(rulesOf(applied).map(({ backendPort }) => String(backendPort)));
      const pools = sortedSet(
        rulesOf(applied).flatMap(({ enableFloatingIP, pool }) => (enableFloatingIP ? [] : (pool ?? []))),
      );
      const livePools =
        this.#inventory.balancers.find(({ name }) => name === balancer)?.properties.backendAddressPools ?? [];
      const members = pools.map((name) => ({
        name,
        nodes: poolAddresses(livePools.find((pool) => sameName(pool.name, name))),
      }));
      traces.push(...own, ...members.flatMap(({ nodes }) => nodes));
      // With its rules gone, nothing says which pool's nodes were opened for it.
      if (ports.size === 0 && reader.get(ANNOTATIONS.noFloatingIp)) traces.push(...livePools.flatMap(poolAddresses));
      for (const rule of managed) {
        const destinations = this.#destinations(rule);
        const addresses = own.filter((address) => destinations.has(address));
        const pool = members.find(({ nodes }) => nodes.some((address) => destinations.has(address)));
        if (addresses.length === 0 && pool === undefined) continue;
        const shape = shapeOf(rule);
        const mine =
          shape.ports.some((port) => port === "*" || ports.has(port)) || (addresses.length > 0 && ports.has("0"));
        // A rule whose content no longer matches its name has been tampered with, and is not kept as applied.
        if (mine && sameName(securityRuleName(this.#config, shape), rule.name))
          openings.push({ ...shape, addresses, pool: pool && { balancer, name: pool.name } });
      }
    }
    return traces.length === 0
      ? undefined
      : {
          spec: openings.length > 0 ? distinctRules(openings) : undefined,
          writing: true,
          owned: mergeParts({ destination: traces }),
        };
  }

  readonly #destinationSets = new WeakMap<object, Set<string>>();

  #destinations(rule: Parameters<typeof destinationsOf>[0]): Set<string> {
    if (!this.#destinationSets.has(rule)) this.#destinationSets.set(rule, new Set(destinationsOf(rule)));
    return this.#destinationSets.get(rule)!;
  }
}

function privateIngressOf(service: Service): string[] {
  return ingressOf(service)
    .flatMap((address) => readAddress(address) ?? [])
    .filter(isPrivate);
}
