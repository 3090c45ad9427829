// Which public IPs `berth purge` deletes: those tagged as this cluster's, once nothing is attached to them.
import { publicIpId } from "../../azure/ids.ts";
import type { LoadBalancer } from "../../azure/resources.ts";
import { equal } from "../../util/data.ts";
import { startsWithName } from "../../util/text.ts";
import type { PurgeFacet, Removal, RemovalScope } from "../kind.ts";
import { keyOfFrontend } from "../load-balancer/live.ts";
import { addressOfIp, prefixOfIp, publicIpsIn } from "./inventory.ts";
import { attachmentOf, managedFor } from "./plan.ts";

export const publicIpPurge: PurgeFacet = {
  plan: planIpRemoval,
  isStillRemovable: (live, listed) => attachmentOf(live) === undefined && equal(live.tags, listed?.tags),
  concurrency: 8,
};

function planIpRemoval({ config, inventory, spared }: RemovalScope, earlier: readonly Removal[]): Removal {
  const revised = earlier.flatMap(({ revisions }) => revisions);
  const sparedKeys = new Set(
    spared.records.flatMap(({ publicIps, claim }) => [
      ...Object.keys(publicIps),
      ...(claim.intent?.publicIps ?? []).map(({ ref }) => ref.toLowerCase()),
    ]),
  );
  const removal: Removal = { revisions: [], left: [], addresses: [] };
  for (const [key, ip] of publicIpsIn(inventory)) {
    const address = addressOfIp(ip) ?? "";
    const isSpared = sparedKeys.has(key) || spared.prefixes.has(prefixOfIp(ip) ?? "") || spared.addresses.has(address);
    if (isSpared || managedFor(ip, config).length === 0) continue;
    const attachment = attachmentOf(ip);
    const holder = revised.find(({ id }) => startsWithName(attachment ?? "", `${id}/`));
    const remaining = (holder?.after as LoadBalancer | undefined)?.properties.frontendIPConfigurations ?? [];
    if (attachment === undefined || (holder && !remaining.some((frontend) => keyOfFrontend(frontend) === key))) {
      removal.revisions.push({ id: ip.id ?? publicIpId(config.azure, key), before: ip, after: undefined });
      removal.addresses.push(address);
    } else removal.left.push(`public IP ${ip.name}: it is attached to ${attachment.split("/").slice(7).join("/")}`);
  }
  return removal;
}
