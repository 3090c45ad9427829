// What a simulated user wants of a Service, its manifest, and who should get in.
import { AZURE_PREFIX } from "../../shared/annotations/table.ts";
import { LOAD_BALANCER_CLASS, type Service, splitName } from "../../shared/kubernetes/objects.ts";
import type { Dice } from "../memory/dice.ts";
import type { Draft } from "../memory/objects.ts";
import { covers, type Packet, type PacketSource } from "./traffic.ts";

/** The simulated Azure rejects any load balancer with a rule on this port. */
export const POISON_PORT = 666;

export interface Wish {
  internal?: boolean | undefined;
  /** Negative for UDP. */
  ports: number[];
  local?: boolean | undefined;
  dual?: boolean | undefined;
  nodePorts?: boolean | undefined;
  subnet?: boolean | undefined;
  ranges?: boolean | undefined;
  tag?: boolean | undefined;
  deny?: boolean | undefined;
  pin?: string | undefined;
  label?: string | undefined;
  configuration?: string | undefined;
  gold?: boolean | undefined;
  timeout?: number | undefined;
  retain?: boolean | undefined;
  paused?: boolean | undefined;
  retry?: number | undefined;
  clusterIp?: boolean | undefined;
  mistake?: "timeout" | "internal" | "port" | "subnet" | "range" | "tag" | undefined;
}

const OFFICE = ["203.0.113.0/24", "2001:db8:aaaa::/48"];

export function somePorts(dice: Dice): number[] {
  return [...new Set(Array.from({ length: dice.between(1, 3) }, () => dice.pick([80, 443, 8080, 53, -53, 9000])))];
}

export function manifestOf(name: string, wish: Wish, withClass: boolean): Draft<Service> {
  const { mistake } = wish;
  const tags = [...(wish.tag ? ["AzureFrontDoor.Backend"] : []), ...(mistake === "tag" ? ["NoSuchTag"] : [])];
  const ranges = [...(wish.ranges ? OFFICE : []), ...(mistake === "range" ? ["192.0.2.1/24"] : [])];
  const azure = {
    "azure-load-balancer-internal": mistake === "internal" ? "yes" : wish.internal && "true",
    "azure-load-balancer-internal-subnet": mistake === "subnet" ? "nowhere" : wish.subnet && "frontends",
    "azure-disable-load-balancer-floating-ip": wish.nodePorts && "true",
    "azure-allowed-ip-ranges": ranges.join(","),
    "azure-allowed-service-tags": tags.join(","),
    "azure-deny-all-except-load-balancer-source-ranges": wish.deny && "true",
    "azure-load-balancer-ipv4": wish.pin,
    "azure-dns-label-name": wish.label,
    "azure-load-balancer-configurations": wish.configuration,
    "azure-load-balancer-tcp-idle-timeout": mistake === "timeout" ? 3 : wish.timeout,
  };
  const own = {
    "berth.dev/retain-address": wish.retain && "45s",
    "berth.dev/paused": wish.paused && "true",
    "berth.dev/retry": wish.retry,
  };
  const entries = [
    ...Object.entries(azure).map(([key, value]) => [AZURE_PREFIX + key, value] as const),
    ...Object.entries(own),
  ];
  const ports = [...wish.ports, ...(mistake === "port" ? [POISON_PORT] : [])];
  return {
    metadata: {
      ...splitName(name),
      labels: wish.gold ? { tier: "gold" } : {},
      annotations: Object.fromEntries(entries.filter(([, value]) => value).map(([key, value]) => [key, String(value)])),
    },
    spec: {
      type: wish.clusterIp ? "ClusterIP" : "LoadBalancer",
      ...(withClass && !wish.clusterIp && { loadBalancerClass: LOAD_BALANCER_CLASS }),
      ports: ports.map((port) => ({
        name: port < 0 ? `u${-port}` : `t${port}`,
        port: Math.abs(port),
        protocol: port < 0 ? "UDP" : "TCP",
      })),
      ipFamilies: wish.dual ? ["IPv4", "IPv6"] : ["IPv4"],
      ...(!wish.clusterIp && { externalTrafficPolicy: wish.local ? "Local" : "Cluster" }),
    },
  };
}

export function packetsTo(addresses: readonly string[], { ports }: Wish): Packet[] {
  return addresses.flatMap((address) =>
    ports.map((port): Packet => ({ address, protocol: port < 0 ? "Udp" : "Tcp", port: Math.abs(port) })),
  );
}

export function isRestricted({ ranges, tag, mistake }: Wish): boolean {
  return Boolean(ranges) || Boolean(tag) || mistake === "range" || mistake === "tag";
}

export function denies({ ranges, deny, mistake }: Wish): boolean {
  return Boolean(ranges && deny) || mistake === "range" || mistake === "tag";
}

/** Undefined where the Service does not say: without a deny rule, the virtual network is left to other rules. */
export function shouldAdmit(wish: Wish, source: PacketSource): boolean | undefined {
  const named =
    (wish.ranges && OFFICE.some((range) => covers(range, source))) ||
    (wish.tag && source.tags.includes("AzureFrontDoor.Backend"));
  if (named) return true;
  if (!source.tags.includes("VirtualNetwork")) return !isRestricted(wish) && !wish.internal;
  return denies(wish) ? false : wish.internal && !isRestricted(wish) ? true : undefined;
}
