// A load balancer in an operator's words.
import type { LoadBalancer } from "../../azure/resources.ts";
import { rulesOf } from "../../state/specs.ts";
import { sortedSet } from "../../util/data.ts";
import { type DescribeFacet, summariseParts } from "../kind.ts";
import { nameIn, poolsOf, privateAddressOf, probeSettings, ruleSettings } from "./live.ts";

export const loadBalancerDescription: DescribeFacet = {
  parts: ({ properties }: LoadBalancer) => [
    ...summariseParts("frontend", properties.frontendIPConfigurations, ["address"], (frontend) => ({
      address: privateAddressOf(frontend),
      publicIp: nameIn(frontend.properties.publicIPAddress),
      subnet: nameIn(frontend.properties.subnet),
    })),
    ...summariseParts("rule", properties.loadBalancingRules, [], (rule) => ({
      ...ruleSettings(rule),
      frontend: nameIn(rule.properties.frontendIPConfiguration),
      pool: poolsOf(rule)[0],
      probe: nameIn(rule.properties.probe),
    })),
    ...summariseParts("probe", properties.probes, [], (probe) => ({ ...probeSettings(probe) })),
  ],
  applied: ({ balancers }) =>
    Object.entries(balancers).flatMap(([balancer, { spec }]) =>
      [
        ...(spec?.frontends ?? []).map(({ name }) => `frontend ${name}`),
        ...rulesOf(spec).map(({ name }) => `rule ${name}`),
        ...sortedSet(rulesOf(spec).flatMap(({ pool }) => (pool ? `pool ${pool}` : []))),
      ].map((part) => `${part} of ${balancer}`),
    ),
  name: (_, key) => `load balancer ${key}`,
  awaited: (name) => `load balancer ${name}`,
  listsFailures: true,
};
