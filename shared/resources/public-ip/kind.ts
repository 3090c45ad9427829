// Public IPs, which Berth creates for Services or borrows from the user.
import type { PublicIp } from "../../azure/resources.ts";
import { task } from "../../state/tasks.ts";
import { startsWithName } from "../../util/text.ts";
import type { ResourceKind } from "../kind.ts";
import { publicIpAdoption } from "./adopt.ts";
import { publicIpDrift } from "./drift.ts";
import { PUBLIC_IP_TYPE, publicIpInventory } from "./inventory.ts";
import { publicIpPurge } from "./purge.ts";
import { publicIpWriter } from "./writer.ts";

export const publicIpKind: ResourceKind = {
  noun: "public IP",
  armType: PUBLIC_IP_TYPE,
  // Last, so that no security rule is left open to an address that Azure gives to someone else.
  removalOrder: 3,
  writer: publicIpWriter,
  inventory: publicIpInventory,
  adoption: publicIpAdoption,
  drift: publicIpDrift,
  purge: publicIpPurge,
  shadow: {
    fillIn(sent: PublicIp, _earlier, newAddress) {
      const ipAddress = sent.properties.ipAddress ?? newAddress(sent.properties.publicIPAddressVersion);
      return { ...sent, properties: { ...sent.properties, ipAddress } };
    },
  },
  describe: {
    settings: ({ properties: { ipAddress, dnsSettings, ipTags } }: PublicIp) => ({
      facts: {
        address: ipAddress,
        dnsLabel: dnsSettings?.domainNameLabel,
        ipTags: (ipTags ?? []).map(({ ipTagType, tag }) => `${ipTagType}=${tag}`),
      },
      headline: ["address", "dnsLabel"],
    }),
    applied: ({ publicIps }) => Object.values(publicIps).flatMap(({ spec }) => (spec ? `public IP ${spec.ref}` : [])),
    name: ({ publicIps }, key) => `public IP ${publicIps[key]?.spec?.ref}`,
    awaited: () => "its public IP",
  },
  // A Service may use a public IP in any resource group, so only `drift` can tell whether this one matters.
  tasksForEvent(id, { azure }) {
    const inSubscription = startsWithName(id, `/subscriptions/${azure.subscriptionId}/`);
    return inSubscription && /\/providers\/Microsoft\.Network\/publicIPAddresses\//i.test(id) ? [task("drift")] : [];
  },
};
