// Facts read off a record: where a Service is headed, and which addresses it holds.
import { balancerName } from "../azure/names.ts";
import { type AppliedState, assignmentOf, type ServiceRecord } from "../state/records.ts";
import { countRules, type Frontend, type Intent, type LoadBalancerSpec } from "../state/specs.ts";
import { equal } from "../util/json.ts";
import { sameName } from "../util/text.ts";
import { familyOf } from "../util/values.ts";

export interface Target {
  balancer: string;
  intent: Intent;
}

/** What placement has let in for the Service that exists now. */
export function targetOf(record: ServiceRecord): Target | undefined {
  const { configuration, intent } = assignmentOf(record) ?? {};
  if (configuration === undefined || intent === undefined || isDormant(record)) return undefined;
  return { balancer: balancerName(configuration, intent.side), intent };
}

/** Its addresses are kept for a successor that has not come, or has not been let in. */
export function isDormant(record: ServiceRecord): boolean {
  const uid = assignmentOf(record)?.uid;
  return record.claim.state === "held" || (uid !== undefined && uid !== record.claim.uid);
}

export function isAttached(entry: AppliedState<LoadBalancerSpec> | undefined): boolean {
  return entry?.writing === true || (entry?.spec?.frontends.length ?? 0) > 0;
}

export function isServing(entry: AppliedState<LoadBalancerSpec> | undefined): boolean {
  return countRules(entry?.spec) > 0;
}

/** The address that Azure has confirmed for a frontend, here or on the load balancer that it is leaving. */
export function addressOf(record: ServiceRecord, balancer: string, frontend: Frontend): string | undefined {
  if (frontend.publicIp !== undefined)
    return record.publicIps[frontend.publicIp.toLowerCase()]?.addresses?.[0]?.address;
  const here = record.balancers[balancer];
  return [here, ...Object.values(record.balancers)]
    .flatMap((entry) => entry?.addresses ?? [])
    .find(({ family, address, subnet, borrowed }) => {
      const wanted =
        frontend.pinned === undefined ? !borrowed && !here?.abandoned?.includes(address) : address === frontend.pinned;
      return wanted && family === frontend.family && sameName(subnet, frontend.subnet);
    })?.address;
}

/** The private address to ask for when a frontend has to be made again. */
export function addressToKeep(record: ServiceRecord, balancer: string, frontend: Frontend): string | undefined {
  const abandoned = record.balancers[balancer]?.abandoned ?? [];
  const reclaim = record.claim.reclaim?.find(
    (address) => familyOf(address) === frontend.family && !abandoned.includes(address),
  );
  return addressOf(record, balancer, frontend) ?? reclaim;
}

export function addressesOf(record: ServiceRecord, balancer: string, holding: LoadBalancerSpec | undefined): string[] {
  return holding?.frontends.flatMap((frontend) => addressOf(record, balancer, frontend) ?? []) ?? [];
}

export function knowsAddresses(record: ServiceRecord, { balancer, intent }: Target): boolean {
  return addressesOf(record, balancer, intent.loadBalancer).length === intent.loadBalancer.frontends.length;
}

export function isAtTarget(record: ServiceRecord, target: Target): boolean {
  return equal(record.balancers[target.balancer]?.spec, target.intent.loadBalancer) && knowsAddresses(record, target);
}

/** What two Services have in common when they share a frontend. */
export function addressKeys(record: ServiceRecord, balancer: string, holding: LoadBalancerSpec | undefined): string[] {
  return holding?.frontends.flatMap((frontend) => addressKey(record, balancer, frontend) ?? []) ?? [];
}

export function addressKey(record: ServiceRecord, balancer: string, frontend: Frontend): string | undefined {
  return frontend.publicIp?.toLowerCase() ?? frontend.pinned ?? addressOf(record, balancer, frontend);
}

export function isSettled<T>(entry: AppliedState<T> | undefined, want: T | null): boolean {
  return !entry?.writing && !entry?.backoff && !entry?.resourceError && equal(entry?.spec ?? null, want);
}
