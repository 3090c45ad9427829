// The made-up cluster of `berth verify`: its configuration, network, Services and nodes, and the bodies that Berth's
// planners make for them.
import { hash } from "node:crypto";
import { prefixOf } from "../../azure/names.ts";
import type { LoadBalancer, PublicIp } from "../../azure/resources.ts";
import { type AzureConfig, type ClusterConfig, type Config, parseConfig } from "../../config/config.ts";
import { LOAD_BALANCER_CLASS, nameOf, type Node, type Service } from "../../kubernetes/objects.ts";
import { planBalancer } from "../../resources/load-balancer/plan.ts";
import { planPublicIp } from "../../resources/public-ip/plan.ts";
import { blankClaim } from "../../service/claim.ts";
import { readService } from "../../service/read-service.ts";
import { stateFrom } from "../../state/codec/state.ts";
import { blankRecord } from "../../state/records.ts";
import type { Intent } from "../../state/specs.ts";
import type { PlanItem } from "../../writer/plan.ts";

/** Where to verify. Nothing else of a real cluster's configuration is used, so that none of its resources is named. */
export type VerifyTarget = Pick<
  AzureConfig,
  "subscriptionId" | "resourceManagerEndpoint" | "location" | "zones" | "extendedLocation" | "tags"
>;

/** Only one trial takes addresses from this subnet, so that one which it frees stays free. */
export const QUIET_SUBNET = { name: "addresses", range: "10.224.1.0/24", reserved: "10.224.1.1" };

export function scratchConfig({ extendedLocation, tags, ...target }: VerifyTarget, group: string): Config {
  const azure = {
    subscriptionId: target.subscriptionId,
    resourceManagerEndpoint: target.resourceManagerEndpoint,
    location: target.location,
    zones: target.zones,
    extendedLocationName: extendedLocation?.name,
    extendedLocationType: extendedLocation?.type,
    tagsMap: tags,
    resourceGroup: group,
    vnetName: "network",
    subnetName: "nodes",
    securityGroupName: "services",
    loadBalancerName: "services",
  };
  return parseConfig(JSON.stringify({ clusters: [{ name: "verify", localPools: "endpoints", azure }] }));
}

export function networkBody({ location, extendedLocation, tags, subnetName }: AzureConfig): object {
  const subnets = [
    { name: subnetName, properties: { addressPrefixes: ["10.224.0.0/24", "fd00:224::/64"] } },
    { name: QUIET_SUBNET.name, properties: { addressPrefix: QUIET_SUBNET.range } },
  ];
  const addressSpace = { addressPrefixes: ["10.224.0.0/16", "fd00:224::/48"] };
  return { location, extendedLocation, tags, properties: { addressSpace, subnets } };
}

export function securityGroupBody({ location, tags }: AzureConfig): object {
  return { location, tags, properties: { securityRules: [] } };
}

export function sampleService(
  name: string,
  annotations: Record<string, string>,
  spec: Partial<Service["spec"]> = {},
): Service {
  return {
    metadata: { namespace: "verify", name, uid: hash("md5", name), resourceVersion: "1", annotations },
    spec: {
      type: "LoadBalancer",
      loadBalancerClass: LOAD_BALANCER_CLASS,
      ipFamilies: ["IPv4"],
      ports: [tcpPort(80)],
      ...spec,
    },
  };
}

export function tcpPort(port: number): { port: number; protocol: "TCP"; nodePort: number } {
  return { port, protocol: "TCP", nodePort: 30_000 + port };
}

/** No machine has these addresses. */
export function sampleNode(number: number, spec: Node["spec"] = {}): Node {
  const addresses = [`10.224.0.${100 + number}`, `fd00:224::${100 + number}`];
  return {
    metadata: { name: `node-${number}`, uid: `node-${number}`, resourceVersion: "1" },
    spec,
    status: {
      addresses: addresses.map((address) => ({ type: "InternalIP", address })),
      conditions: [{ type: "Ready", status: "True" }],
    },
  };
}

export function intentOf(config: ClusterConfig, service: Service): Intent {
  const reading = readService({ service, config, find: () => "" }, prefixOf(service.metadata.uid));
  if (reading.kind === "invalid") throw new Error(reading.problem.message);
  return reading.intent;
}

export interface PlanningFacts {
  config: ClusterConfig;
  zones: string[];
}

const NO_RECORDS = stateFrom([]);

function itemFor<Spec>(service: Service, spec: Spec): PlanItem<Spec> {
  const record = blankRecord(nameOf(service), blankClaim(service, 0));
  return { record, applied: undefined, goal: { type: "apply", spec } };
}

/** What Berth would send to make this load balancer serve the Service. */
export function balancerBody(
  { config, zones }: PlanningFacts,
  name: string,
  live: LoadBalancer | undefined,
  service: Service,
): LoadBalancer {
  const item = itemFor(service, intentOf(config, service).loadBalancer);
  return planBalancer({ config, zones, key: name, live, state: NO_RECORDS, related: [] }, [item]).body!;
}

/** What Berth would send for the Service's public IP. */
export function publicIpBody({ config, zones }: PlanningFacts, live: PublicIp | undefined, service: Service): PublicIp {
  const item = itemFor(service, intentOf(config, service).publicIps[0]!);
  return planPublicIp({ config, zones, live, state: NO_RECORDS }, [item]).body!;
}
