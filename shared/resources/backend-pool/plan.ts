// What a backend pool holds, and what it should.
import { vnetId } from "../../azure/ids.ts";
import { sharedPoolKind, sideOf } from "../../azure/names.ts";
import type { ArmPool, ArmPoolMember } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { knowsNoNode, membersOf } from "../../nodes/backends.ts";
import type { Backends } from "../../state/documents.ts";
import { fingerprint } from "../../util/data.ts";
import { readAddress } from "../../util/values.ts";

export interface PoolContext {
  config: ClusterConfig;
  balancer: string;
  backends: Backends | undefined;
}

export interface PoolMember {
  node: string;
  address: string;
}

/** Azure's limit on a member's name. */
const MAX_NAME_LENGTH = 80;

/** Whether the configuration says that someone else fills this load balancer's pools. */
export function isPreconfigured({ config, balancer }: Omit<PoolContext, "backends">): boolean {
  const types = config.azure.preconfiguredPools;
  return types === "all" || types === (sideOf(balancer) === "internal" ? "internal" : "external");
}

export function isNicBased({ properties }: ArmPool): boolean {
  const members = properties.loadBalancerBackendAddresses ?? [];
  return (
    Boolean(properties.backendIPConfigurations?.length) ||
    members.some((member) => member.properties.networkInterfaceIPConfiguration)
  );
}

export function poolAddresses(pool: ArmPool | undefined): string[] {
  return (pool?.properties.loadBalancerBackendAddresses ?? []).flatMap((member) => addressOfMember(member) ?? []);
}

function addressOfMember({ properties }: ArmPoolMember): string | undefined {
  return readAddress(properties.ipAddress ?? "");
}

/** Undefined leaves the pool as it is. */
export function desiredMembers(context: PoolContext, name: string): PoolMember[] | undefined {
  const { config, balancer, backends } = context;
  const members = isPreconfigured(context) ? undefined : membersOf(backends, config, balancer, name);
  // A shared pool is never emptied, nor is any pool while no node is known: its old members may still be serving.
  const keepsOldMembers = members?.size === 0 && (sharedPoolKind(config, name) !== undefined || knowsNoNode(backends));
  return members === undefined || keepsOldMembers
    ? undefined
    : [...members].map(([address, node]) => ({ node, address }));
}

/** Whether traffic sent to this pool reaches a node, as far as there is one to reach. */
export function isFilled(context: PoolContext, pool: ArmPool): boolean {
  if (isPreconfigured(context)) return true;
  const members = membersOf(context.backends, context.config, context.balancer, pool.name);
  return members !== undefined && (members.size === 0 || poolAddresses(pool).some((address) => members.has(address)));
}

/** Members that stay are sent back exactly as Azure has them. */
export function poolBody(context: PoolContext, name: string, live: ArmPool | undefined): ArmPool {
  const members = desiredMembers(context, name) ?? [];
  const addresses = new Set(members.map(({ address }) => address));
  const before = live?.properties.loadBalancerBackendAddresses ?? [];
  const kept = before.filter((member) => addresses.has(addressOfMember(member) ?? ""));
  const keptAddresses = new Set(kept.map(addressOfMember));
  const keptNames = new Set(kept.map((member) => member.name.toLowerCase()));
  const memberName = ({ node, address }: PoolMember): string =>
    node.length > MAX_NAME_LENGTH || keptNames.has(node) ? `${node.slice(0, 63)}-${fingerprint(address)}` : node;
  // Azure takes the network on the pool or on every member, but not on both.
  const network = { virtualNetwork: live?.properties.virtualNetwork ?? { id: vnetId(context.config.azure) } };
  const isOnMembers = !live?.properties.virtualNetwork && before.some((member) => member.properties.virtualNetwork);
  const added = members
    .filter(({ address }) => !keptAddresses.has(address))
    .map((member) => ({
      name: memberName(member),
      properties: { ipAddress: member.address, ...(isOnMembers && network) },
    }));
  return {
    name,
    ...live,
    properties: {
      ...live?.properties,
      ...(!isOnMembers && network),
      loadBalancerBackendAddresses: [...kept, ...added],
    },
  };
}
