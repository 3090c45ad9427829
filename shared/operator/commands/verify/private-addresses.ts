// The assumptions about the private addresses of internal load balancers.
import { ANNOTATIONS } from "../../../annotations/table.ts";
import { failureOf, isAddressTaken } from "../../../azure/errors.ts";
import type { AzureFault } from "../../../azure/failure.ts";
import { balancerId } from "../../../azure/ids.ts";
import type { LoadBalancer } from "../../../azure/resources.ts";
import type { ClusterConfig } from "../../../config/config.ts";
import type { Service } from "../../../kubernetes/objects.ts";
import { privateAddressOf } from "../../../resources/load-balancer/live.ts";
import { describeFault } from "../../verify/report.ts";
import { balancerBody, QUIET_SUBNET, sampleService, tcpPort } from "../../verify/samples.ts";
import {
  type Assumption,
  check,
  checkMeaning,
  checkNames,
  planningFacts,
  type Prerequisite,
  prerequisite,
  refusalToCreate,
  refusedWith,
} from "./assumption.ts";
import { staysDeleted, withAnotherTag } from "./conditions.ts";
import type { ScratchCloud } from "./scratch-cloud.ts";

const FIRST = "private-1-internal";
const SECOND = "private-2-internal";
const OUTSIDE_THE_NETWORK = "10.99.0.10";

function internalService(pinned: string | undefined, port = 80): Service {
  const annotations = {
    [ANNOTATIONS.internal.key]: "true",
    [ANNOTATIONS.subnet.key]: QUIET_SUBNET.name,
    ...(pinned !== undefined && { [ANNOTATIONS.ipv4.key]: pinned }),
  };
  return sampleService("private", annotations, { ports: [tcpPort(port)] });
}

function addressIn({ properties }: LoadBalancer): string | undefined {
  return properties.frontendIPConfigurations?.map(privateAddressOf)[0];
}

export function privateAddressAssumptions(config: ClusterConfig, givenNetwork: Prerequisite<unknown>): Assumption[] {
  const idOf = (name: string): string => balancerId(config.azure, name);
  async function serve(azure: ScratchCloud, name: string, service: Service): Promise<LoadBalancer> {
    const facts = await planningFacts(azure);
    return azure.put<LoadBalancer>(idOf(name), (live) => balancerBody(facts, name, live, service));
  }
  const givenBalancer = (name: string): Prerequisite<LoadBalancer> =>
    prerequisite("make an internal load balancer", async (azure) => {
      await givenNetwork(azure);
      return (await azure.get<LoadBalancer>(idOf(name))) ?? serve(azure, name, internalService(undefined));
    });
  const givenFirst = givenBalancer(FIRST);
  const givenAddress = prerequisite("get a private address", async (azure) => {
    const address = addressIn(await givenFirst(azure));
    check(address !== undefined, "The frontend has none.");
    return address;
  });
  async function refusalToPin(azure: ScratchCloud, what: string, address: string): Promise<AzureFault> {
    await givenNetwork(azure);
    const body = balancerBody(await planningFacts(azure), SECOND, undefined, internalService(address));
    return refusalToCreate(azure, what, { id: idOf(SECOND), body });
  }

  return [
    {
      id: "private-address-stays",
      statement: "A dynamic frontend has its address when its creation ends, and keeps it through an update",
      async test(azure) {
        const address = addressIn(await givenFirst(azure));
        check(address !== undefined, "The frontend has no address.");
        const after = addressIn(await serve(azure, FIRST, internalService(undefined, 81)));
        check(after === address, `The address changed from ${address} to ${after}.`);
        return `It kept ${address}.`;
      },
    },
    {
      id: "error-address-taken",
      statement: "A private address that is taken is refused with a code that Berth knows, by name",
      async test(azure) {
        const address = await givenAddress(azure);
        const fault = await refusalToPin(azure, "one private address on two load balancers", address);
        const isKnown = isAddressTaken(failureOf(fault, SECOND));
        check(isKnown, `Berth does not take this for an address in use: ${describeFault(fault)}`);
        checkNames(fault, address);
        return refusedWith(fault);
      },
    },
    {
      id: "error-address-unusable",
      statement: "A private address that is reserved, or outside its subnet, is refused with a code that Berth knows",
      async test(azure) {
        const outside = await refusalToPin(azure, "an address outside the subnet", OUTSIDE_THE_NETWORK);
        checkMeaning(outside, "PrivateIPAddressNotInSubnet");
        const reserved = await refusalToPin(azure, "an address that Azure reserves", QUIET_SUBNET.reserved);
        checkMeaning(reserved, "PrivateIPAddressInReservedRange");
        return refusedWith(outside, reserved);
      },
    },
    {
      id: "private-address-moves",
      statement: "A private address that one load balancer gave up can be had statically on another at once",
      async test(azure) {
        const address = await givenAddress(azure);
        await azure.delete(idOf(FIRST));
        const after = addressIn(await serve(azure, SECOND, internalService(address)));
        check(after === address, `Berth asked for ${address}, and the frontend has ${after}.`);
        return `It kept ${address}.`;
      },
    },
    staysDeleted({
      key: "load-balancer",
      noun: "load balancer",
      id: idOf(SECOND),
      given: givenBalancer(SECOND),
      changed: withAnotherTag,
    }),
  ];
}
