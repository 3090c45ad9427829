// Refuses to take a frontend from a Service while something else depends on it, or may.
// Placement knows only what an earlier read showed, so this is checked again on the read that the write is made from.
import { failureOf } from "../../azure/errors.ts";
import { type Failure, refusal } from "../../azure/failure.ts";
import { prefixIn } from "../../azure/names.ts";
import type { LoadBalancer } from "../../azure/resources.ts";
import { addressKeys, targetOf } from "../../rollout/target.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import type { Observation } from "../../writer/kind.ts";
import { specOf } from "../../writer/plan.ts";
import type { BalancerEdit, PlannedService } from "./draft.ts";
import { keyOfFrontend } from "./live.ts";

/** Call it once the draft is complete. `prefixes` are those of all Services on this load balancer. */
export function refusalToDetach(
  { relatedFault }: Observation<LoadBalancer>,
  { draft, linked, balancer }: BalancerEdit,
  service: PlannedService,
  prefixes: ReadonlySet<string>,
): Failure | undefined {
  const { record, applied, goal, outcome } = service;
  const names = [...draft.namesUnder(service.prefixes), ...ownedNames(applied, "frontend")];
  const frontends = names.flatMap((name) => draft.liveFrontends.get(name) ?? []);
  const startsMove = specOf(goal)?.frontends.length === 0 && outcome.differences.length > 0;
  const losesOne = frontends.some((frontend) => draft.frontends.get(frontend.name.toLowerCase()) !== frontend);
  if (relatedFault !== undefined && (startsMove || losesOne)) {
    const message = `Azure did not list the Private Link services, so no frontend of load balancer ${balancer} is removed or changed. Berth keeps trying.`;
    // As a rejection it is this Service's alone, and an edit that needs no such change is tried at once.
    return { ...failureOf(relatedFault, balancer, "unavailable"), kind: "rejected", message };
  }
  const target = targetOf(record);
  if (!startsMove || target === undefined) return undefined;

  const stays = (user: string): Failure =>
    refusal(
      "AddressInUse",
      `The address cannot leave load balancer ${balancer} while ${user} uses it. Remove that first.`,
    );
  const inUse = frontends.filter(({ name }) => ownedNames(applied, "frontend").includes(name.toLowerCase()));
  if (inUse.some(({ name }) => linked.has(name.toLowerCase()))) return stays("a Private Link service");
  const moving = addressKeys(record, target.balancer, target.intent.loadBalancer);
  const foreign = inUse
    .filter((frontend) => moving.includes(keyOfFrontend(frontend) ?? ""))
    .flatMap(({ name }) => draft.rulesOn(name))
    .find(({ name }) => !prefixes.has(prefixIn(name) ?? ""));
  return foreign && stays(`rule ${foreign.name}`);
}
