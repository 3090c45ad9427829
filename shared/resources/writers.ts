// How the three writers differ when something goes wrong. ledger.ts and batch.ts do the rest.
import { failureKindOf, failureOf, isAddressTaken } from "../azure/errors.ts";
import { type AzureFault, type Failure, httpStatusOf } from "../azure/failure.ts";
import { lastName } from "../azure/ids.ts";
import type { ClusterConfig } from "../config/config.ts";
import { addressToKeep } from "../rollout/target.ts";
import type { LoadBalancerSpec, PublicIpSpec, SecurityRuleSpec } from "../state/specs.ts";
import { sameName } from "../util/text.ts";
import type { BatchItem } from "../writer/items.ts";
import { closedFallbacks, sourcesBlamed } from "./security-group/plan.ts";
import { securityRuleName } from "./security-group/rules.ts";

export interface Writer<T> {
  /** Such as `load balancer lb1`. */
  resource: string;
  failureOf(fault: AzureFault): Failure;
  /** Text by which an error points at this Service. */
  clues(party: BatchItem<T>): string[];
  /** What to hold for a culprit, in order of preference, before falling back to what was last applied. */
  fallbacks?(party: BatchItem<T>): T[];
  /** What a culprit should do without from now on. */
  forsakes?(party: BatchItem<T>, failure: Failure, attempts: number): string[];
  /** Making or deleting the resource changes the Service's address. */
  isTheAddress?: boolean;
}

/** A missing resource group is the configuration's fault, not that of any Service in the batch. */
function sharedFailure(fault: AzureFault, resource: string): Failure {
  return failureOf(
    fault,
    resource,
    /^(ResourceGroup|Subscription)NotFound$/i.test(fault.code) ? "unavailable" : undefined,
  );
}

export function balancerWriter(balancer: string): Writer<LoadBalancerSpec> {
  const resource = `load balancer ${balancer}`;
  const kept = ({ record, want }: BatchItem<LoadBalancerSpec>): string[] =>
    want?.frontends
      .filter(({ subnet, pinned }) => subnet && !pinned)
      .flatMap((frontend) => addressToKeep(record, balancer, frontend) ?? []) ?? [];
  return {
    resource,
    failureOf: (fault) => sharedFailure(fault, resource),
    clues: (party) => [
      party.record.claim.prefix,
      ...kept(party),
      ...(party.want?.frontends ?? []).flatMap(({ publicIp, pinned, subnet }) =>
        [publicIp && `/${lastName(publicIp)}`, pinned, subnet].flatMap((clue) => clue ?? []),
      ),
    ],
    // A pinned address is waited for. One that was only remembered is not worth an outage without end.
    forsakes(party, failure, attempts) {
      const { azure } = failure;
      const hopeless =
        /NotInSubnet|ReservedRange/i.test(azure?.code ?? "") || (attempts >= 4 && isAddressTaken(failure));
      const named = kept(party).filter((address) => azure?.text.includes(address));
      return hopeless ? (named.length > 0 ? named : kept(party)) : [];
    },
  };
}

export function firewallWriter(config: ClusterConfig): Writer<SecurityRuleSpec[]> {
  const resource = `security group ${config.azure.securityGroupName}`;
  return {
    resource,
    failureOf: (fault) => sharedFailure(fault, resource),
    clues: ({ want }) => (want ?? []).flatMap((opening) => [securityRuleName(config, opening), ...opening.addresses]),
    fallbacks: closedFallbacks,
    forsakes: sourcesBlamed,
  };
}

export function addressWriter(
  config: ClusterConfig,
  key: string,
  parties: readonly BatchItem<PublicIpSpec>[],
): Writer<PublicIpSpec> {
  const use = parties.map(({ want, entry }) => want ?? entry?.spec).find((one) => one !== undefined);
  const resource = `public IP ${lastName(use?.ref ?? key)}`;
  const named = use?.generated === false || !sameName(key.split("/")[0], config.azure.resourceGroup);
  return {
    resource,
    failureOf: (fault) =>
      failureOf(fault, resource, httpStatusOf(fault) === 403 && named ? "rejected" : failureKindOf(fault)),
    clues: () => [],
    isTheAddress: true,
  };
}
