// What `berth purge` removes. Unclaimed names are given tombstones, and the real planners do the rest.
import { balancerId, publicIpId, securityGroupId } from "../../azure/ids.ts";
import { prefixIn, prefixOf, SHARED_PROBE } from "../../azure/names.ts";
import type { ArmFrontend, LoadBalancer } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { ingressOf, nameOf, type Service } from "../../kubernetes/objects.ts";
import { Adoption } from "../../recovery/adoption.ts";
import { addressOfIp, type Inventory, prefixOfIp } from "../../recovery/inventory.ts";
import { poolAddresses } from "../../resources/backend-pool/plan.ts";
import { frontendsOf, keyOfFrontend, nameIn, poolsOf, privateAddressOf } from "../../resources/load-balancer/live.ts";
import { planBalancer } from "../../resources/load-balancer/plan.ts";
import { attachmentOf, managedFor } from "../../resources/public-ip/plan.ts";
import { planSecurityGroup } from "../../resources/security-group/plan.ts";
import { destinationsOf, isManaged } from "../../resources/security-group/rules.ts";
import { blankClaim, hasPast, isWanted } from "../../service/claim.ts";
import { ownedNames, type OwnedParts } from "../../state/owned-parts.ts";
import { appliedSecurityRules, blankRecord, type ServiceRecord } from "../../state/records.ts";
import type { LoadBalancerSpec } from "../../state/specs.ts";
import { sortedSet } from "../../util/lists.ts";
import { startsWithName } from "../../util/text.ts";
import { readAddress } from "../../util/values.ts";
import type { PlanItem } from "../../writer/plan.ts";
import { changesOf, type Revision } from "./changes.ts";

export interface PurgeFacts {
  config: ClusterConfig;
  inventory: Inventory;
  records: readonly ServiceRecord[];
  /** What a direct look at the cluster shows. Nothing of theirs is ever removed. */
  services: readonly Service[];
  /** By load balancer, the frontends that carry a Private Link service. */
  linked: ReadonlyMap<string, readonly string[]>;
  /** Whether what is on record stays. */
  orphansOnly: boolean;
}

export interface PurgePlan {
  /** In the order in which Azure lets them go. */
  revisions: Revision[];
  /** What bears Berth's names but stays, and why. */
  left: string[];
}

/** All that must stay. */
interface Spared {
  records: ServiceRecord[];
  prefixes: Set<string>;
  /** Addresses, and the keys of public IPs. */
  addresses: Set<string>;
}

export function planPurge(facts: PurgeFacts): PurgePlan {
  const spared = sparedBy(facts);
  const balancers = facts.inventory.balancers.map((live) => purgeBalancer(live, facts, spared));
  const ips = purgeIps(facts, spared, balancers);
  const firewall = purgeFirewall(
    facts,
    spared,
    [...balancers, ips].flatMap(({ addresses }) => addresses),
  );
  const all = [...balancers, firewall, ips];
  return {
    revisions: all.flatMap(({ revisions }) => revisions).filter((revision) => changesOf([revision]).length > 0),
    left: all.flatMap(({ left }) => left),
  };
}

function sparedBy({ config, inventory, records, services, orphansOnly }: PurgeFacts): Spared {
  const kept = orphansOnly ? records : [];
  const prefixes = [
    ...services.map(({ metadata }) => prefixOf(metadata.uid)),
    ...kept.map(({ claim }) => claim.prefix),
  ];
  // A Service that has lost its record is given the one that Berth would rebuild.
  const adoption = new Adoption(config, inventory, prefixes);
  const known = new Set(kept.map(({ name, claim }) => `${name} ${claim.uid}`));
  const rebuilt = services
    .filter((service) => isWanted(service, config) || hasPast(service, config))
    .filter((service) => !known.has(`${nameOf(service)} ${service.metadata.uid}`))
    .map((service) => adoption.recordFor(service, 0));
  const all = [...kept, ...rebuilt];
  const addresses = all.flatMap((record) => [
    ...Object.keys(record.publicIps),
    ...(record.claim.intent?.publicIps ?? []).map(({ ref }) => ref.toLowerCase()),
    ...ownedNames(appliedSecurityRules(record), "destination"),
  ]);
  return {
    records: all,
    prefixes: new Set([...prefixes, ...rebuilt.map(({ claim }) => claim.prefix)]),
    addresses: new Set([...addresses, ...services.flatMap(ingressOf).map((text) => readAddress(text) ?? text)]),
  };
}

function tombstone(name: string, prefix: string): ServiceRecord {
  const claim = blankClaim({ metadata: { name, uid: "", resourceVersion: "" }, spec: {} }, 0, prefix);
  return blankRecord(name, { ...claim, state: "gone" });
}

/** `addresses` are those that the removed parts served, and so that security rules may name. */
type Part = PurgePlan & { addresses: string[] };

function purgeBalancer(live: LoadBalancer, facts: PurgeFacts, spared: Spared): Part {
  const { config, inventory } = facts;
  const { frontendIPConfigurations: frontends = [], loadBalancingRules: rules = [], probes = [] } = live.properties;
  const strays = sortedSet([...frontends, ...rules, ...probes].flatMap(({ name }) => prefixIn(name) ?? [])).filter(
    (prefix) => !spared.prefixes.has(prefix),
  );
  const isStray = ({ name }: { name: string }): boolean => strays.includes(prefixIn(name) ?? "");
  const strayRules = rules.filter(isStray);
  const leaving = (name: string, prefix: string, traces: OwnedParts): PlanItem<LoadBalancerSpec> => ({
    record: tombstone(name, prefix),
    entry: { owned: traces },
    want: null,
  });
  const pools = sortedSet(strayRules.flatMap(poolsOf));
  const sharesProbe = strayRules.some(({ properties }) => nameIn(properties.probe) === SHARED_PROBE);
  const choices = [
    ...spared.records.map((record) => ({ record, entry: record.balancers[live.name], want: undefined })),
    ...strays.map((prefix) => leaving(prefix, prefix, { prefix: [prefix], probe: sharesProbe ? [SHARED_PROBE] : [] })),
    // The planner knows a Service's own pool by the Service's name, which the pool's name stands in for.
    ...pools.map((pool) => leaving(pool.replace(/-ipv6$/, ""), strays[0]!, { prefix: [strays[0]!], pool: [pool] })),
  ];
  if (strays.length === 0 && (facts.orphansOnly || frontends.length > 0))
    return { revisions: [], left: [], addresses: [] };

  const linked = new Set(facts.linked.get(live.name));
  const context = { config, balancer: live.name, backends: undefined, zones: [], linked };
  const { body } = planBalancer(context, live, choices);
  const addressOf = (frontend: ArmFrontend): string | undefined =>
    privateAddressOf(frontend) ?? addressOfIp(inventory.ips.get(keyOfFrontend(frontend) ?? ""));
  const used = new Set(strayRules.flatMap(frontendsOf));
  const direct = strayRules.filter(({ properties }) => !properties.enableFloatingIP).flatMap(poolsOf);
  const claimed = new Set(spared.records.flatMap(({ balancers }) => ownedNames(balancers[live.name], "frontend")));
  return {
    revisions: [
      { id: balancerId(config.azure, live.name), before: live, after: body ? { ...body, tags: live.tags } : undefined },
    ],
    left: (body?.properties.frontendIPConfigurations ?? [])
      .filter((frontend) => isStray(frontend) && !claimed.has(frontend.name.toLowerCase()))
      .map(({ name }) => `frontend ${name} of load balancer ${live.name}: something that is not Berth's needs it`),
    addresses: [
      ...frontends
        .filter((one) => isStray(one) || used.has(one.name.toLowerCase()))
        .flatMap((one) => addressOf(one) ?? []),
      ...(live.properties.backendAddressPools ?? [])
        .filter(({ name }) => direct.includes(name.toLowerCase()))
        .flatMap(poolAddresses),
    ],
  };
}

function purgeIps({ config, inventory }: PurgeFacts, spared: Spared, balancers: readonly Part[]): Part {
  const revised = balancers.flatMap(({ revisions }) => revisions);
  const part: Part = { revisions: [], left: [], addresses: [] };
  for (const [key, ip] of inventory.ips) {
    const address = addressOfIp(ip) ?? "";
    const named = spared.prefixes.has(prefixOfIp(ip) ?? "");
    if (managedFor(ip, config).length === 0 || named || spared.addresses.has(key) || spared.addresses.has(address))
      continue;
    const attachment = attachmentOf(ip);
    const holder = revised.find(({ id }) => startsWithName(attachment ?? "", `${id}/`));
    const remaining = (holder?.after as LoadBalancer | undefined)?.properties.frontendIPConfigurations ?? [];
    if (attachment === undefined || (holder && !remaining.some((frontend) => keyOfFrontend(frontend) === key))) {
      part.revisions.push({ id: ip.id ?? publicIpId(config.azure, key), before: ip, after: undefined });
      part.addresses.push(address);
    } else part.left.push(`public IP ${ip.name}: it is attached to ${attachment.split("/").slice(7).join("/")}`);
  }
  return part;
}

function purgeFirewall(facts: PurgeFacts, spared: Spared, served: readonly string[]): PurgePlan {
  const { config, inventory, records } = facts;
  const live = inventory.securityGroup;
  const rules = (live?.properties.securityRules ?? []).filter((rule) => isManaged(config, rule));
  const stray = sortedSet(rules.flatMap(destinationsOf)).filter((address) => !spared.addresses.has(address));
  // In `instead` mode the rules' names say nothing of the cluster, and another may share the group.
  const ours = new Set([
    ...served,
    ...records.flatMap((record) => ownedNames(appliedSecurityRules(record), "destination")),
  ]);
  const traces = stray.filter((address) => config.mode === "beside" || ours.has(address));
  const choice = { record: tombstone("", ""), entry: { owned: { destination: traces } }, want: null };
  const { body } = planSecurityGroup({ config, backends: undefined }, live, [choice]);
  return {
    revisions: body ? [{ id: securityGroupId(config.azure), before: live, after: body }] : [],
    left: stray
      .filter((address) => !traces.includes(address))
      .map((address) => `the security rules for ${address}: nothing shows that the address was this cluster's`),
  };
}
