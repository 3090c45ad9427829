// The sole writer of one load balancer and its pools.
import { balancerId, type LoadBalancer, named } from "../model/arm.ts";
import { decideBalancer } from "../model/writing/balancer-write.ts";
import { isSettled, traced } from "../model/holdings.ts";
import type { Holding } from "../model/intent/intent.ts";
import { sideOf } from "../model/naming.ts";
import type { Party } from "../model/parties.ts";
import { balancerField } from "../model/rows.ts";
import { balancerWriter } from "../model/writing/writers.ts";
import type { Step } from "../ports.ts";
import { runBatchStep } from "./batch-step.ts";
import { linkedFrontends } from "./inventory.ts";

export const balancer: Step = (run) => {
  const { config, name } = run;
  const id = balancerId(config.azure, name);
  return runBatchStep<Holding, LoadBalancer>(run, {
    kind: "balancer",
    id,
    writer: balancerWriter(name),
    partiesIn: ({ balancers }) => balancers.get(name) ?? [],
    fieldsFor: (entry) => balancerField(name, entry),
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

function mayLoseFrontend({ entry, want }: Party<Holding>): boolean {
  const frontends = traced(entry, "frontend").length;
  return frontends > (want?.frontends.length ?? 0) || (entry?.applied !== undefined && !isSettled(entry, want));
}
