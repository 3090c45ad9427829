// What Azure does when a load balancer is written: it allocates private addresses, and attaches public IPs.
import { type LoadBalancer, named, type PublicIp } from "../../azure/resources.ts";
import { sameName, startsWithName } from "../../util/text.ts";
import type { ShadowFacet } from "../kind.ts";

export const loadBalancerShadow: ShadowFacet = {
  fillIn(sent: LoadBalancer, earlier: LoadBalancer | undefined, newAddress) {
    const filled = structuredClone(sent);
    for (const { name, properties: frontend } of filled.properties.frontendIPConfigurations ?? []) {
      if (frontend.subnet === undefined) continue;
      const was = named(earlier?.properties.frontendIPConfigurations, name)?.properties;
      const keepsAddress =
        sameName(was?.subnet?.id, frontend.subnet.id) &&
        was?.privateIPAddressVersion === frontend.privateIPAddressVersion;
      frontend.privateIPAddress ??=
        (keepsAddress ? was?.privateIPAddress : undefined) ?? newAddress(frontend.privateIPAddressVersion);
    }
    return filled;
  },
  sideEffects({ id: balancer, after: written }, all) {
    const frontends = (written as LoadBalancer | undefined)?.properties.frontendIPConfigurations ?? [];
    const frontendByIp = new Map(
      frontends.map(({ name, properties }) => [properties.publicIPAddress?.id.toLowerCase(), name]),
    );
    return all.flatMap((revision) => {
      const ip = revision.after as PublicIp | undefined;
      if (ip === undefined) return [];
      const { ipConfiguration, ...properties } = ip.properties;
      const frontend = frontendByIp.get(revision.id.toLowerCase());
      if (frontend === undefined && !startsWithName(ipConfiguration?.id ?? "", `${balancer}/`)) return [];
      const attached = frontend && { ipConfiguration: { id: `${balancer}/frontendIPConfigurations/${frontend}` } };
      return { ...revision, after: { ...ip, properties: { ...properties, ...attached } } };
    });
  },
};
