// Load balancers, with their frontends, rules and probes. Their backend pools are a kind of their own.
import { balancerId } from "../../azure/ids.ts";
import { balancersOf, prefixIn } from "../../azure/names.ts";
import { mergeParts } from "../../state/owned-parts.ts";
import type { ServiceRecord } from "../../state/records.ts";
import { task } from "../../state/tasks.ts";
import { startsWithName } from "../../util/text.ts";
import type { InventoryFacts, ResourceKind } from "../kind.ts";
import { loadBalancerAdoption } from "./adopt.ts";
import { loadBalancerDescription } from "./describe.ts";
import { balancersIn, LOAD_BALANCER_TYPE, loadBalancerInventory } from "./inventory.ts";
import { loadBalancerPurge } from "./purge.ts";
import { loadBalancerShadow } from "./shadow.ts";
import { loadBalancerWriter } from "./writer.ts";

export const loadBalancerKind: ResourceKind = {
  noun: "load balancer",
  armType: LOAD_BALANCER_TYPE,
  removalOrder: 1,
  writer: loadBalancerWriter,
  inventory: loadBalancerInventory,
  adoption: loadBalancerAdoption,
  drift: { orphans: orphanedParts },
  purge: loadBalancerPurge,
  shadow: loadBalancerShadow,
  describe: loadBalancerDescription,
  tasksForEvent: (id, config) =>
    balancersOf(config)
      .filter((name) => startsWithName(`${id}/`, `${balancerId(config.azure, name)}/`))
      .map((name) => task("balancer", name)),
};

function orphanedParts({ inventory }: InventoryFacts, records: readonly ServiceRecord[]): string[] {
  return balancersIn(inventory).flatMap(({ name: balancer, properties }) => {
    const owned = mergeParts(...records.map((record) => record.balancers[balancer]?.owned));
    const isOrphan = ({ name }: { name: string }): boolean => {
      const prefix = prefixIn(name);
      return prefix !== undefined && !owned.prefix?.includes(prefix) && !owned.frontend?.includes(name.toLowerCase());
    };
    return [
      ...(properties.frontendIPConfigurations ?? []).filter(isOrphan).map(({ name }) => `frontend ${name}`),
      ...(properties.loadBalancingRules ?? []).filter(isOrphan).map(({ name }) => `rule ${name}`),
    ].map((part) => `${part} of load balancer ${balancer}`);
  });
}
