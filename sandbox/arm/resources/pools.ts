import { canonical, parseAddress } from "../addresses.ts";
import { refuse, refuseReference } from "../errors.ts";
import { backReference } from "../ids.ts";
import {
  byId,
  children,
  refId,
  refKey,
  same,
  text,
  withProperties,
  type StoredChild,
  type StoredResource,
} from "../json.ts";
import type { ResourceStore } from "../store.ts";
import { checkLimit, readChildren } from "./checks.ts";

export const POOLS = "backendAddressPools";
export const MEMBERS = "loadBalancerBackendAddresses";
const NIC_MEMBERS = "backendIPConfigurations";
const ADMIN_STATES = ["None", "Up", "Down"];
const RULE_LISTS = ["loadBalancingRules", "inboundNatRules", "outboundRules"] as const;

/** A pool as sent inside its load balancer, where its members cannot be changed. */
export function buildInlinePool(store: ResourceStore, pool: StoredChild, before: StoredChild | undefined): StoredChild {
  checkNetwork(store, pool, pool.id);
  const members = children(before, MEMBERS);
  return withProperties(pool, {
    virtualNetwork: members.length > 0 ? before?.properties.virtualNetwork : pool.properties.virtualNetwork,
    [MEMBERS]: members,
    [NIC_MEMBERS]: before?.properties[NIC_MEMBERS],
  });
}

/** A pool as sent to its own URL. */
export function buildPool(
  store: ResourceStore,
  balancer: StoredResource,
  pool: StoredChild,
  before: StoredChild | undefined,
): StoredChild {
  checkNetwork(store, pool, pool.id);
  const sent = readChildren(pool, MEMBERS);
  checkNicMembersUnchanged(pool, sent, before);
  const members = sent
    .filter((member) => !nicOf(member))
    .map((member) => withProperties(member, { inboundNatRulesPortMapping: [] }));
  checkLimit(members.length, store.limits.poolMembers, "BackendAddressPoolSizeLimitReached", "members", pool.id);
  if (members.length > 0 && balancer.sku?.name !== "Standard") {
    refuse(
      "IpBasedBackendPoolRequiresStandardSku",
      `Pool ${pool.id} has IP addresses, which need a Standard sku load balancer.`,
    );
  }
  const addresses = new Set<string>();
  for (const member of members) {
    checkMember(store, pool, member);
    const address = canonical(text(member.properties.ipAddress));
    if (addresses.has(address))
      refuse("DuplicateBackendAddressInPool", `Pool ${pool.id} has IP address ${address} twice.`);
    addresses.add(address);
  }
  const built = withProperties(pool, {
    [MEMBERS]: [...children(before, MEMBERS).filter(nicOf), ...members],
    [NIC_MEMBERS]: before?.properties[NIC_MEMBERS],
  });
  checkOneKindOfMember(built);
  return built;
}

function nicOf({ properties }: StoredChild): string {
  return refKey(properties.networkInterfaceIPConfiguration);
}

/** The members that are given by IP address, and not by network interface. */
export function ipMembers(pool: StoredChild | undefined): StoredChild[] {
  return children(pool, MEMBERS).filter((member) => !nicOf(member));
}

/** A Standard load balancer also lists each network interface as a member, without an address. */
export function withNicMembers(balancer: StoredResource, pool: StoredChild, ipConfigurationIds: string[]): StoredChild {
  const references = ipConfigurationIds.map(backReference);
  const listed = balancer.sku?.name === "Standard" ? references : [];
  const members = listed.map((networkInterfaceIPConfiguration, position) => ({
    name: `nic-${position}`,
    properties: { networkInterfaceIPConfiguration },
  }));
  const built = withProperties(pool, {
    [MEMBERS]: [...ipMembers(pool), ...readChildren(withProperties(pool, { [MEMBERS]: members }), MEMBERS)],
    [NIC_MEMBERS]: references.length > 0 ? references : undefined,
  });
  checkOneKindOfMember(built);
  return built;
}

function checkNicMembersUnchanged(pool: StoredChild, sent: StoredChild[], before: StoredChild | undefined): void {
  const nics = (members: StoredChild[]): string => members.map(nicOf).filter(Boolean).sort().join();
  if (nics(sent) === nics(children(before, MEMBERS))) return;
  refuse(
    "ModificationOfNICIpConfigBackendPoolNotSupported",
    `The write of pool ${pool.id} adds, changes or removes members that are network interfaces. Write those interfaces instead.`,
  );
}

export function checkNoFilledPoolLeftOut(before: StoredResource | undefined, after: StoredResource): void {
  const kept = byId(children(after, POOLS));
  const leftOut = children(before, POOLS).filter(({ id }) => !kept.has(id.toLowerCase()));
  for (const pool of leftOut) {
    const [member] = ipMembers(pool);
    if (member) refuseInUse(pool, member);
  }
}

function checkOneKindOfMember(pool: StoredChild): void {
  if (ipMembers(pool).length === 0 || children(pool, NIC_MEMBERS).length === 0) return;
  refuse(
    "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool",
    `Pool ${pool.id} cannot hold both network interfaces and IP addresses.`,
  );
}

function checkNetwork(store: ResourceStore, { properties }: StoredChild, from: string): void {
  const network = refId(properties.virtualNetwork);
  if (properties.virtualNetwork && !store.getOfType("virtualNetworks", network)) refuseReference(network, from);
  const subnet = refId(properties.subnet);
  if (properties.subnet && !store.getChild(subnet, "subnets")) refuseReference(subnet, from);
}

function checkMember(store: ResourceStore, pool: StoredChild, member: StoredChild): void {
  const { ipAddress, virtualNetwork, subnet, adminState } = member.properties;
  if (!parseAddress(text(ipAddress))) {
    refuse("InvalidIPAddressFormat", `Backend address ${member.id} has invalid IP address '${text(ipAddress)}'.`);
  }
  if (adminState !== undefined && adminState !== null && !ADMIN_STATES.some((one) => same(one, text(adminState)))) {
    refuse("InvalidRequestFormat", `The admin state of ${member.id} must be one of ${ADMIN_STATES.join(", ")}.`);
  }
  checkNetwork(store, member, member.id);
  if (pool.properties.virtualNetwork ? virtualNetwork : !virtualNetwork && !subnet) {
    refuse(
      "IpBasedLbShouldHaveVnetPropertyEitherOnPoolOrBackendAddressLevel",
      `The virtual network of ${member.id} must be set either on the pool or on the backend address, and not on both.`,
    );
  }
}

export function checkPoolRemovable(pool: StoredChild): void {
  const [nic] = children(pool, NIC_MEMBERS);
  if (nic) refuseInUse(pool, nic);
}

export function checkPoolDeletable(pool: StoredChild): void {
  checkPoolRemovable(pool);
  const [rule] = RULE_LISTS.flatMap((list) => children(pool, list));
  if (rule) refuseInUse(pool, rule);
}

function refuseInUse(pool: StoredChild, user: StoredChild): never {
  refuse(
    "LoadBalancerBackendAddressPoolInUse",
    `Backend address pool ${pool.id} is in use by ${user.id} and cannot be deleted.`,
  );
}

// Stored load balancers never change, so each is counted once.
const loads = new WeakMap<StoredResource, Map<string, number>>();

/** How many rules reach each backend, keyed by `network|address`, or by its id for a NIC member. */
function loadOf(balancer: StoredResource): Map<string, number> {
  let load = loads.get(balancer);
  if (load) return load;
  loads.set(balancer, (load = new Map()));
  for (const pool of children(balancer, POOLS)) {
    const rules = RULE_LISTS.reduce((sum, list) => sum + children(pool, list).length, 0);
    const poolNetwork = refKey(pool.properties.virtualNetwork);
    for (const { properties } of ipMembers(pool)) {
      const network =
        poolNetwork || refKey(properties.virtualNetwork) || refKey(properties.subnet).replace(/\/subnets\/.*/, "");
      const key = `${network}|${canonical(text(properties.ipAddress))}`;
      load.set(key, (load.get(key) ?? 0) + rules);
    }
    for (const key of children(pool, NIC_MEMBERS).map(refKey)) load.set(key, (load.get(key) ?? 0) + rules);
  }
  return load;
}

export function isPoolMember(store: ResourceStore, networkId: string, address: string): boolean {
  const key = `${networkId.toLowerCase()}|${address}`;
  return store.ofType("loadBalancers").some((balancer) => loadOf(balancer).has(key));
}

export function checkRulesPerBackend(store: ResourceStore, balancer: StoredResource): void {
  const others = store
    .ofType("loadBalancers")
    .filter((other) => other.id !== balancer.id)
    .map(loadOf);
  const limit = store.limits.rulesPerBackend;
  for (const [key, own] of loadOf(balancer)) {
    const nic = store.nics.get(key) ?? "";
    const total = others.reduce((sum, load) => sum + (load.get(key) ?? 0) + (load.get(nic) ?? 0), own);
    if (own === 0 || total <= limit) continue;
    refuse(
      "LoadBalancerRuleCountLimitReachedForNic",
      `With load balancer ${balancer.id}, backend ${key.split("|").at(-1)} would have ${total} rules across all load balancers, which exceeds the limit of ${limit}.`,
    );
  }
}
