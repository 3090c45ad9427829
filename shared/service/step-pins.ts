// Revises a claim, asking Azure for the name of any public IP that is pinned by its address.
import { failureOf } from "../azure/errors.ts";
import { type Failure, faultOf, httpStatusOf, refusal } from "../azure/failure.ts";
import { groupOfRef, lastName, publicIpsId } from "../azure/ids.ts";
import type { PublicIp } from "../azure/resources.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Run } from "../ports.ts";
import { backOff, mayAttempt } from "../runner/backoff.ts";
import { momentOf } from "../runner/records.ts";
import { flatFault } from "../state/codec/failures.ts";
import type { Claim, ServiceRecord } from "../state/records.ts";
import { sameName } from "../util/text.ts";
import { readAddress } from "../util/values.ts";
import { inputsOf, retryRequestOf, revise } from "./claim.ts";
import type { PublicIpLookup } from "./read-service.ts";

export async function reviseClaim(run: Run, claim: Claim, service: Service, record?: ServiceRecord): Promise<Claim> {
  const { config } = run;
  const now = run.clock.now();
  const attempt = {
    inputs: inputsOf(service, config),
    retryRequestedAt: retryRequestOf(claim, service, now).retryRequestedAt,
  };
  const mayLookUp = mayAttempt(claim.lookupBackoff, attempt, now);
  if (attempt.inputs === claim.inputs && !(claim.lookupBackoff && mayLookUp)) return claim;

  const names = new Map<string, string>();
  const missing: PublicIpLookup[] = [];
  const find = (lookup: PublicIpLookup): string => {
    const name = names.get(lookup.address) ?? knownName(record, lookup);
    if (name === undefined) missing.push(lookup);
    return name ?? "";
  };
  const source = { service, config, record, find, now };
  const draft = revise(claim, source);
  // Azure is not asked about an invalid Service, since its claim would be refused whatever the answer.
  if (missing.length === 0 || draft.problem !== undefined) return draft;
  if (!mayLookUp) return revise(claim, source, claim.lookupBackoff);

  for (const lookup of missing.splice(0)) {
    const found = await lookUpName(run, lookup);
    if (typeof found !== "string")
      return revise(claim, source, backOff(claim.lookupBackoff, found, attempt, momentOf(run)));
    names.set(lookup.address, found);
  }
  return revise(claim, source);
}

function knownName(record: ServiceRecord | undefined, { group, address }: PublicIpLookup): string | undefined {
  const states = Object.values(record?.publicIps ?? {});
  const ref = states.find(
    ({ addresses, spec }) => addresses?.[0]?.address === address && sameName(groupOfRef(spec?.ref ?? ""), group),
  )?.spec?.ref;
  return ref && lastName(ref);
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
