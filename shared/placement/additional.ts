// An additional address gets the security rules of the Service that lists it. Listing another Service's address would
// therefore change who can reach that Service.
import { type Failure, refusal } from "../azure/failure.ts";
import type { ClusterConfig } from "../config/config.ts";
import { heldAddressesOf, targetOf } from "../rollout/target.ts";
import type { State } from "../state/documents.ts";
import type { ServiceRecord } from "../state/records.ts";
import type { Frontend, Intent } from "../state/specs.ts";
import { memoize } from "../util/data.ts";
import { isPrivate } from "../util/values.ts";
import type { Placeable } from "./capacity.ts";
import { CROSSES_NAMESPACES, inDifferentNamespaces } from "./sharing.ts";

const holdersOf = memoize((services: State["services"]) =>
  Map.groupBy(
    [...services.values()].flatMap((record) => heldAddressesOf(record).map((address) => ({ address, record }))),
    ({ address }) => address,
  ),
);

/** The intent's additional addresses that the Service may not list, each with the reason. */
export function forbiddenAdditional(
  services: State["services"],
  config: ClusterConfig,
  { record, intent }: Placeable,
): Map<string, Failure> {
  const forbidden = new Map<string, Failure>();
  for (const address of intent.additional) {
    const holders = holdersOf(services).get(address) ?? [];
    const others = holders.map((holder) => holder.record).filter(({ name }) => name !== record.name);
    // A private one is only shown in status. On an address that it shares, the Service has ports of its own.
    const isHarmless = isPrivate(address) || intent.loadBalancer.frontends.some((one) => joins(one, address, others));
    if (!config.policy.shareAcrossNamespaces && others.some((other) => inDifferentNamespaces(record, other))) {
      forbidden.set(address, CROSSES_NAMESPACES);
    } else if (others[0] !== undefined && !isHarmless) {
      const message = `The address ${address} belongs to Service ${others[0].name}. Take it out of azure-additional-public-ips.`;
      forbidden.set(address, refusal("AddressInUse", message));
    }
  }
  return forbidden;
}

function joins({ pinned, publicIp }: Frontend, address: string, holders: readonly ServiceRecord[]): boolean {
  if (publicIp === undefined) return pinned === address;
  return holders.some(({ publicIps }) => publicIps[publicIp.toLowerCase()]?.addresses?.[0]?.address === address);
}

export function withoutAdditional(intent: Intent, forbidden: ReadonlyMap<string, Failure>): Intent {
  if (forbidden.size === 0) return intent;
  return { ...intent, additional: intent.additional.filter((address) => !forbidden.has(address)) };
}

/** Whether an address that was admitted as additional has since been given to another Service. */
export function hasForbiddenAdditional(services: State["services"], config: ClusterConfig): boolean {
  return [...services.values()].some((record) => {
    const intent = targetOf(record)?.intent;
    return intent !== undefined && forbiddenAdditional(services, config, { record, intent }).size > 0;
  });
}
