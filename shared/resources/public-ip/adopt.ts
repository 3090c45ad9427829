// Recognises a Service's public IPs: those on its frontends, and those tagged with its name.
import { refOf } from "../../azure/ids.ts";
import type { PublicIp } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { ingressOf } from "../../kubernetes/objects.ts";
import type { AppliedState } from "../../state/records.ts";
import type { PublicIpSpec } from "../../state/specs.ts";
import type { AdoptionFacet } from "../kind.ts";
import { foundOnBalancers } from "../load-balancer/adopt.ts";
import { addressOfIp, ipsTaggedFor, prefixOfIp, publicIpsIn } from "./inventory.ts";
import { managedFor } from "./plan.ts";

export const publicIpAdoption: AdoptionFacet = {
  prefixes: (inventory) => [...publicIpsIn(inventory).values()].map(prefixOfIp),
  inheritedPrefixes: (facts, service) =>
    ipsTaggedFor(facts, service).map((ip) => ({ prefix: prefixOfIp(ip), by: "tag" })),
  recognise(facts, service, { claim: { prefix } }) {
    const { config, inventory } = facts;
    const attached = Object.values(foundOnBalancers(inventory, service, prefix))
      .flatMap(({ spec }) => spec?.frontends ?? [])
      .flatMap(({ publicIp }) => publicIpsIn(inventory).get(publicIp?.toLowerCase() ?? "") ?? []);
    // An IP tagged for this name alone, under another prefix, may be left from an earlier Service of the same name.
    // Adopting it would have Berth delete it, so it is left to be reported as an orphan.
    const tagged = ipsTaggedFor(facts, service).filter(
      (ip) =>
        prefixOfIp(ip) === prefix ||
        managedFor(ip, config).length > 1 ||
        ingressOf(service).includes(addressOfIp(ip) ?? ""),
    );
    const applied = [...attached, ...tagged].map(
      (ip) => [refOf(ip.id ?? "").toLowerCase(), appliedStateOf(ip, prefix, config)] as const,
    );
    return { publicIps: Object.fromEntries(applied) };
  },
};

function appliedStateOf(ip: PublicIp, prefix: string, config: ClusterConfig): AppliedState<PublicIpSpec> {
  const family = ip.properties.publicIPAddressVersion ?? "IPv4";
  const address = addressOfIp(ip);
  const generated = prefixOfIp(ip) === prefix && managedFor(ip, config).length > 0;
  return {
    spec: { ref: refOf(ip.id ?? ""), family, generated },
    writing: true,
    owned: {},
    addresses: address === undefined ? undefined : [{ family, address }],
  };
}
