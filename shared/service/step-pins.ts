// Revises a claim, asking Azure for the name of any public IP that is pinned by its address.
import { failureOf } from "../azure/errors.ts";
import { type Failure, faultOf, httpStatusOf, refusal } from "../azure/failure.ts";
import { publicIpsId } from "../azure/ids.ts";
import type { PublicIp } from "../azure/resources.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Run } from "../ports.ts";
import { backOff } from "../runner/backoff.ts";
import { momentOf } from "../runner/records.ts";
import { flatFault } from "../state/codec/failures.ts";
import type { Claim, ServiceRecord } from "../state/records.ts";
import { readAddress } from "../util/values.ts";
import type { PublicIpLookup } from "./read-service.ts";
import { lookupAttemptOf, readClaim, reviseWithNames } from "./reading.ts";

export async function reviseClaim(run: Run, claim: Claim, service: Service, record?: ServiceRecord): Promise<Claim> {
  const facts = { service, config: run.config, record, now: run.clock.now() };
  const reading = readClaim(claim, facts);
  if (reading.type === "read") return reading.claim;

  const names = new Map<string, string>();
  for (const lookup of reading.lookups) {
    const found = await lookUpName(run, lookup);
    if (typeof found !== "string") {
      const backoff = backOff(claim.lookupBackoff, found, lookupAttemptOf(claim, facts), momentOf(run));
      return reviseWithNames(claim, facts, names, backoff);
    }
    names.set(lookup.address, found);
  }
  return reviseWithNames(claim, facts, names);
}

async function lookUpName(run: Run, { group, address }: PublicIpLookup): Promise<string | Failure> {
  try {
    const ips = await run.cloud.list<PublicIp>(publicIpsId(run.config.azure, group));
    const found = ips.find(({ properties }) => readAddress(properties.ipAddress ?? "") === address);
    const message = `No public IP in resource group ${group} has the address ${address}. Correct the pinned address, or azure-load-balancer-resource-group.`;
    return found?.name ?? refusal("AddressNotFound", message);
  } catch (error) {
    const fault = faultOf(error);
    const kind = httpStatusOf(fault) === 403 ? "rejected" : undefined;
    const failure = failureOf(fault, `the public IPs of resource group ${group}`, kind);
    run.log.warn({ azure: failure.azure && flatFault(failure.azure) }, failure.message);
    return failure;
  }
}
