// The assumptions that Berth's own steps try: three Services are created, read again, edited and deleted.
import { ANNOTATIONS } from "../../../annotations/table.ts";
import { balancersId, publicIpsId, securityGroupId } from "../../../azure/ids.ts";
import { balancersOf } from "../../../azure/names.ts";
import type { PublicIp, SecurityGroup } from "../../../azure/resources.ts";
import type { ClusterConfig } from "../../../config/config.ts";
import { ingressOf, nameOf, readyConditionOf, type Service } from "../../../kubernetes/objects.ts";
import { managedFor } from "../../../resources/public-ip/live.ts";
import { isManaged } from "../../../resources/security-group/rules.ts";
import { equal } from "../../../util/data.ts";
import { sampleNode, sampleService, securityGroupBody, tcpPort } from "../../verify/samples.ts";
import { count } from "../../views/words.ts";
import { type Assumption, check, type Prerequisite, prerequisite } from "./assumption.ts";
import { SampleCluster, type SampleClusterParts } from "./sample-cluster.ts";
import type { ScratchCloud } from "./scratch-cloud.ts";

const INTERNAL = { [ANNOTATIONS.internal.key]: "true" };
const DEPARTING = { taints: [{ key: "ToBeDeletedByClusterAutoscaler" }] };

/** Between them they use each kind of frontend, probe, pool and security rule that Berth writes. */
function sampleServices({ azure }: ClusterConfig): Record<"web" | "local" | "direct", Service> {
  const web = {
    [ANNOTATIONS.dnsLabel.key]: `${azure.resourceGroup}-web`,
    [ANNOTATIONS.tags.key]: "sample=web",
    [ANNOTATIONS.idleTimeout.key]: "30",
    [ANNOTATIONS.serviceTags.key]: "AzureFrontDoor.Backend",
    [ANNOTATIONS.ranges.key]: "192.0.2.0/24,203.0.113.7/32",
    [ANNOTATIONS.denyAll.key]: "true",
  };
  const ports = [tcpPort(80), { ...tcpPort(443), appProtocol: "https" }, { ...tcpPort(53), protocol: "UDP" as const }];
  const local: Partial<Service["spec"]> = {
    ipFamilies: ["IPv4", "IPv6"],
    ports: [tcpPort(81)],
    externalTrafficPolicy: "Local",
    healthCheckNodePort: 32_000,
    loadBalancerSourceRanges: ["10.0.0.0/8", "fd00::/16"],
  };
  const direct = { ...INTERNAL, [ANNOTATIONS.noFloatingIp.key]: "true", [ANNOTATIONS.ranges.key]: "10.0.0.0/8" };
  return {
    web: sampleService("web", web, { ports }),
    local: sampleService("local", INTERNAL, local),
    direct: sampleService("direct", direct, { ports: [tcpPort(82)], sessionAffinity: "ClientIP" }),
  };
}

function whyNotReady(service: Service): string[] {
  const ready = readyConditionOf(service);
  if (ready?.status === "True") return [];
  return [`Service ${nameOf(service)} is not Ready: ${ready?.message ?? "it has no condition."}`];
}

export function serviceAssumptions(
  config: ClusterConfig,
  givenNetwork: Prerequisite<unknown>,
  parts: SampleClusterParts,
): Assumption[] {
  const cluster = new SampleCluster(config, parts);
  const { services } = cluster;
  const samples = sampleServices(config);
  const groupId = securityGroupId(config.azure);
  const givenSecurityGroup = prerequisite("make a security group", (azure) =>
    azure.put(groupId, () => securityGroupBody(config.azure)),
  );
  const notReady = (): string[] => [...services.values()].flatMap(whyNotReady);
  async function create(azure: ScratchCloud): Promise<number> {
    await givenNetwork(azure);
    await givenSecurityGroup(azure);
    cluster.nodes = [sampleNode(1), sampleNode(2)];
    for (const service of Object.values(samples)) services.set(nameOf(service), service);
    return cluster.converge(azure, notReady);
  }
  let served: Promise<number> | undefined;
  const serve = (azure: ScratchCloud): Promise<number> => (served ??= create(azure));
  const givenServed = prerequisite("serve the Services", serve);
  function edit(sample: Service, spec: Partial<Service["spec"]>): void {
    const live = services.get(nameOf(sample))!;
    // Without its condition, it is Ready again only once the new spec is served.
    const status = { ...live.status, conditions: [] };
    services.set(nameOf(sample), { ...live, spec: { ...live.spec, ...spec }, status });
  }
  async function leftovers(azure: ScratchCloud): Promise<string[]> {
    const balancers = await azure.list(balancersId(config.azure));
    const ips = await azure.list<PublicIp>(publicIpsId(config.azure, config.azure.resourceGroup));
    const rules = (await azure.get<SecurityGroup>(groupId))?.properties.securityRules ?? [];
    return [
      ...balancers.filter(({ name }) => balancersOf(config).includes(name)),
      ...ips.filter((ip) => managedFor(ip, config).includes(nameOf(samples.web))),
      ...rules.filter((rule) => isManaged(config, rule)),
    ].map(({ name }) => name);
  }

  return [
    {
      id: "services-served",
      statement: "Azure accepts what Berth writes for a public, an internal and a dual-stack Service",
      async test(azure) {
        return `All were Ready after ${count(await serve(azure), "write")}.`;
      },
    },
    {
      id: "second-pass",
      statement: "A second pass of Berth's planners over Azure's answers writes nothing",
      async test(azure) {
        await givenServed(azure);
        await cluster.checkQuiet(azure, "kept");
        return "Nothing to write.";
      },
    },
    {
      id: "adoption",
      statement: "Without its records, Berth recognises what it made and writes nothing",
      async test(azure) {
        await givenServed(azure);
        await cluster.checkQuiet(azure, "lost");
        return "Nothing to write.";
      },
    },
    {
      id: "services-edited",
      statement: "Azure accepts new ports, a change of pool and a draining node, and the addresses stay",
      async test(azure) {
        await givenServed(azure);
        const addresses = (): string[][] => [...services.values()].map(ingressOf);
        const before = addresses();
        edit(samples.web, { ports: [tcpPort(80), tcpPort(8)] });
        edit(samples.local, { externalTrafficPolicy: "Cluster" });
        cluster.nodes = [sampleNode(1), sampleNode(2, DEPARTING), sampleNode(3)];
        const writes = await cluster.converge(azure, notReady);
        check(equal(addresses(), before), "A Service's address changed.");
        await cluster.checkQuiet(azure, "kept");
        return `All were Ready after ${count(writes, "write")}, with nothing more to write.`;
      },
    },
    {
      id: "services-deleted",
      statement: "Deleting the Services leaves none of their resources or rules",
      async test(azure) {
        await givenServed(azure);
        const deletionTimestamp = new Date(parts.clock.now()).toISOString();
        for (const [name, live] of services)
          services.set(name, { ...live, metadata: { ...live.metadata, deletionTimestamp } });
        const remaining = (): string[] => [...services.keys()].map((name) => `Service ${name} keeps its finalizer.`);
        const writes = await cluster.converge(azure, remaining);
        const left = await leftovers(azure);
        check(left.length === 0, `Azure still has ${left.join(", ")}.`);
        return `Nothing was left after ${count(writes, "write")}.`;
      },
    },
  ];
}
