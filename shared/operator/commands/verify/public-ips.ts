// The assumptions about public IPs, and about the load balancers that refer to them.
import { ANNOTATIONS } from "../../../annotations/table.ts";
import { isBrokenReference, failureOf } from "../../../azure/errors.ts";
import type { AzureFault } from "../../../azure/failure.ts";
import { balancerId, lastName, publicIpId, publicIpsId } from "../../../azure/ids.ts";
import type { LoadBalancer, PublicIp } from "../../../azure/resources.ts";
import type { ClusterConfig } from "../../../config/config.ts";
import type { Service } from "../../../kubernetes/objects.ts";
import { addressOfIp, attachmentOf } from "../../../resources/public-ip/live.ts";
import { startsWithName } from "../../../util/text.ts";
import { describeFault } from "../../verify/report.ts";
import { balancerBody, intentOf, publicIpBody, sampleService } from "../../verify/samples.ts";
import {
  type Assumption,
  check,
  checkMeaning,
  checkNames,
  planningFacts,
  type Prerequisite,
  prerequisite,
  refusalOf,
  refusalToCreate,
  refusedWith,
} from "./assumption.ts";
import { etagChanges, ifMatch, ifNoneMatch, staysDeleted, withAnotherTag } from "./conditions.ts";
import type { ScratchCloud } from "./scratch-cloud.ts";

const FIRST = "public-1";
const SECOND = "public-2";

export function publicIpAssumptions(config: ClusterConfig, givenNetwork: Prerequisite<unknown>): Assumption[] {
  // The group's name is random, so nobody else has this label.
  const label = { [ANNOTATIONS.dnsLabel.key]: `${config.azure.resourceGroup}-ip` };
  const [owner, rival] = [sampleService("owner", label), sampleService("rival", label)];
  const ipOf = (service: Service): string => publicIpId(config.azure, intentOf(config, service).publicIps[0]!.ref);
  const id = ipOf(owner);
  const firstId = balancerId(config.azure, FIRST);

  const givenIp = prerequisite("make a public IP", async (azure) => {
    const facts = await planningFacts(azure);
    return (await azure.get<PublicIp>(id)) ?? azure.put<PublicIp>(id, (live) => publicIpBody(facts, live, owner));
  });
  const givenAttached = prerequisite("attach the public IP to a load balancer", async (azure) => {
    // Even a public load balancer's pool names the virtual network.
    await givenNetwork(azure);
    await givenIp(azure);
    const facts = await planningFacts(azure);
    if ((await azure.get(firstId)) === undefined)
      await azure.put<LoadBalancer>(firstId, (live) => balancerBody(facts, FIRST, live, owner));
    return givenIp(azure);
  });
  const refusalOfSecond = async (azure: ScratchCloud, what: string, service: Service): Promise<AzureFault> => {
    await givenNetwork(azure);
    const body = balancerBody(await planningFacts(azure), SECOND, undefined, service);
    return refusalToCreate(azure, what, { id: balancerId(config.azure, SECOND), body });
  };
  const given = prerequisite("detach the public IP", async (azure) => {
    await azure.delete(firstId);
    return givenIp(azure);
  });
  const subject = { key: "public-ip", noun: "public IP", id, given, changed: withAnotherTag };

  return [
    {
      id: "not-found",
      statement: "A missing resource or resource group gives a 404 that Berth reads as absence",
      async test(azure) {
        const inNoGroup = publicIpsId(config.azure, `${config.azure.resourceGroup}-absent`);
        check((await azure.peek(ipOf(rival))) === undefined, "Azure returned a public IP that was never made.");
        check((await azure.list(inNoGroup)).length === 0, "Azure listed public IPs in a group that was never made.");
        return "Both were read as absent.";
      },
    },
    {
      id: "public-ip-address",
      statement: "A public IP has its address when its creation ends, and keeps it through an update",
      async test(azure) {
        const address = addressOfIp(await givenIp(azure));
        check(address !== undefined, "It has no address.");
        const updated = await azure.put<PublicIp>(id, (live) => withAnotherTag(live!));
        check(addressOfIp(updated) === address, "Its address changed with its tags.");
        return "The address stayed.";
      },
    },
    {
      id: "error-dns-label-taken",
      statement: "A DNS label that is taken is refused with a code that Berth knows",
      async test(azure) {
        await givenIp(azure);
        const body = publicIpBody(await planningFacts(azure), undefined, rival);
        const fault = await refusalToCreate(azure, "one DNS label on two public IPs", { id: ipOf(rival), body });
        checkMeaning(fault, "DnsRecordInUse");
        return refusedWith(fault);
      },
    },
    {
      id: "error-missing-reference",
      statement: "A frontend on a missing public IP is refused as a broken reference, by name",
      async test(azure) {
        const stray = sampleService("stray", {});
        const fault = await refusalOfSecond(azure, "a frontend on a public IP that does not exist", stray);
        const isKnown = isBrokenReference(failureOf(fault, SECOND));
        check(isKnown, `Berth does not take this for a broken reference: ${describeFault(fault)}`);
        checkNames(fault, lastName(ipOf(stray)));
        return refusedWith(fault);
      },
    },
    {
      id: "public-ip-attachment",
      statement: "A public IP names the frontend that uses it, and cannot be deleted meanwhile",
      async test(azure) {
        const attachment = attachmentOf(await givenAttached(azure));
        check(startsWithName(attachment ?? "", `${firstId}/`), `It names ${attachment ?? "no frontend"}.`);
        return refusedWith(await refusalOf("the deletion of a public IP that is in use", azure.delete(id)));
      },
    },
    {
      id: "error-public-ip-in-use",
      statement: "A public IP that another load balancer uses is refused with a code that Berth knows, by name",
      async test(azure) {
        await givenAttached(azure);
        const fault = await refusalOfSecond(azure, "one public IP on two load balancers", owner);
        checkMeaning(fault, "PublicIPReferencedByMultipleIPConfigs");
        checkNames(fault, lastName(id));
        return refusedWith(fault);
      },
    },
    {
      id: "public-ip-released",
      statement: "A public IP is free, with the same address, once its load balancer is deleted",
      async test(azure) {
        const before = await givenAttached(azure);
        await azure.delete(firstId);
        const after = await azure.get<PublicIp>(id);
        check(attachmentOf(after) === undefined, `It still names ${attachmentOf(after)}.`);
        check(addressOfIp(after) === addressOfIp(before), "Its address changed.");
        return "It was free at the next read.";
      },
    },
    etagChanges(subject),
    ifNoneMatch(subject),
    ifMatch(subject),
    staysDeleted(subject),
  ];
}
