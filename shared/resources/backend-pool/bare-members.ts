// Azure gives each pool member an id, an ETag, a type and a state, which are about four fifths of its size. Sent back
// with those, some 8,000 members across a load balancer's pools exceed ARM's limit of 4 MiB for a request.
import type { ArmPool, ArmPoolMember } from "../../azure/resources.ts";

const READ_ONLY = new Set(["id", "etag", "type", "provisioningState", "inboundNatRulesPortMapping"]);

function writable<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([name]) => !READ_ONLY.has(name))) as T;
}

/** The pool as it goes into a request: its members without their read-only fields. */
export function withBareMembers(pool: ArmPool): ArmPool {
  const members = pool.properties.loadBalancerBackendAddresses;
  if (members === undefined) return pool;
  const bare = members.map((member): ArmPoolMember => writable({ ...member, properties: writable(member.properties) }));
  return { ...pool, properties: { ...pool.properties, loadBalancerBackendAddresses: bare } };
}
