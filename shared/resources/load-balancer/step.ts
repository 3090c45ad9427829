// The sole writer of one load balancer and its pools.
import { balancerId } from "../../azure/ids.ts";
import { sideOf } from "../../azure/names.ts";
import { type LoadBalancer, named } from "../../azure/resources.ts";
import type { Step } from "../../ports.ts";
import { linkedFrontends } from "../../recovery/step-inventory.ts";
import { isSettled } from "../../rollout/target.ts";
import { mergeApplied } from "../../state/codec/service-row.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import type { LoadBalancerSpec } from "../../state/specs.ts";
import { runBatchStep } from "../../writer/driver.ts";
import type { BatchItem } from "../../writer/items.ts";
import { decideBalancer } from "../backend-pool/write.ts";
import { balancerWriter } from "../writers.ts";

export const balancerStep: Step = (run) => {
  const { config, name } = run;
  const id = balancerId(config.azure, name);
  return runBatchStep<LoadBalancerSpec, LoadBalancer>(run, {
    kind: "balancer",
    id,
    writer: balancerWriter(name),
    partiesIn: ({ balancers }) => balancers.get(name) ?? [],
    change: (service, entry) => mergeApplied(service, "balancers", entry ? { [name]: entry } : {}, [name]),
    async decide(ledger, { backends }, live) {
      const [zones, linked] = await Promise.all([
        sideOf(name) === "internal" && ledger.parties.length > 0 ? run.cloud.zones() : [],
        live !== undefined && ledger.parties.some(mayLoseFrontend) ? linkedFrontends(run, id) : [],
      ]);
      const write = decideBalancer(ledger, { config, balancer: name, backends, zones, linked: new Set(linked) }, live);
      if (write === undefined || !("pool" in write)) return write;
      const pool = named(live?.properties.backendAddressPools, write.pool);
      return {
        ...write,
        id: `${id}/backendAddressPools/${write.pool}`,
        etag: pool && (pool.etag ?? live?.etag),
      };
    },
  });
};

function mayLoseFrontend({ entry, want }: BatchItem<LoadBalancerSpec>): boolean {
  const frontends = ownedNames(entry, "frontend").length;
  return frontends > (want?.frontends.length ?? 0) || (entry?.spec !== undefined && !isSettled(entry, want));
}
