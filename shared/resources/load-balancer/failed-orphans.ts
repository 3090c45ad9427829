// A Failed public IP blocks every write to the load balancer that it is attached to. If it is an orphan, no Service's
// record has it written again, so the load balancer's writer sends it back to Azure unchanged.
import { isBrokenReference } from "../../azure/errors.ts";
import { prefixIn } from "../../azure/names.ts";
import { type LoadBalancer, type PublicIp, stateOf } from "../../azure/resources.ts";
import { fingerprint } from "../../util/data.ts";
import { sameName } from "../../util/text.ts";
import type { BatchItem, Observation } from "../../writer/kind.ts";
import type { ChildPlan } from "../../writer/plan.ts";
import { managedFor } from "../public-ip/live.ts";
import { keyOfFrontend } from "./live.ts";

/** The ids of the public IPs that no Service here has on record. None unless Azure has refused a reference. */
export function suspectedOrphans(live: LoadBalancer | undefined, items: readonly BatchItem[]): string[] {
  const failures = items.flatMap(({ applied }) => [applied?.backoff, applied?.resourceError]);
  if (!failures.some((one) => one !== undefined && isBrokenReference(one.failure))) return [];
  const onRecord = new Set<string | undefined>(items.flatMap(({ record }) => Object.keys(record.publicIps)));
  return (live?.properties.frontendIPConfigurations ?? [])
    .filter((frontend) => prefixIn(frontend.name) !== undefined && !onRecord.has(keyOfFrontend(frontend)))
    .flatMap(({ properties }) => properties.publicIPAddress?.id ?? []);
}

export function planFailedOrphans(
  { config, live, related }: Observation<LoadBalancer>,
  items: readonly BatchItem[],
): ChildPlan[] {
  return suspectedOrphans(live, items).flatMap((id): ChildPlan[] => {
    const ip = related.find((one) => sameName(one.id, id)) as PublicIp | undefined;
    if (ip === undefined || stateOf(ip) !== "failed" || managedFor(ip, config).length === 0) return [];
    return [
      {
        // Azure allows no pool this name.
        name: `(${ip.name.toLowerCase()})`,
        what: `the Failed state of public IP ${ip.name}`,
        inputs: fingerprint(id),
        state: "differs",
        urgency: "routine",
        summary: undefined,
        request: { id, body: ip, etag: ip.etag },
        awaitedBy: [],
      },
    ];
  });
}
