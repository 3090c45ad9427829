import { refuse } from "../errors.ts";
import { items, refKey, text, withProperties, type StoredChild, type StoredResource } from "../json.ts";
import { choice, flag, integer } from "./checks.ts";

const PROTOCOLS = ["Tcp", "Udp", "All"];

export function buildProbe(probe: StoredChild): StoredChild {
  const protocol = choice(probe, "protocol", ["Tcp", "Http", "Https"]);
  const path = text(probe.properties.requestPath);
  if (protocol === "Tcp" && path) {
    refuse("ProbeRequestPathMustBeNullForTcp", `Probe ${probe.id} has protocol Tcp, so its request path must be null.`);
  }
  if (protocol !== "Tcp" && !/^\S+$/.test(path)) {
    refuse(
      "ProbeRequestPathIsNotValid",
      `Probe ${probe.id} has protocol ${protocol}, and '${path}' is not a valid request path.`,
    );
  }
  return withProperties(probe, {
    protocol,
    port: integer(probe, "port", [1, 65535], "PortValueIsOutOfRange"),
    intervalInSeconds: integer(probe, "intervalInSeconds", [5, 2 ** 31 - 2], "ProbeIntervalIsOutOfRange", 15),
    numberOfProbes: integer(probe, "numberOfProbes", [1, 2 ** 31 - 1], "NumberOfProbesIsOutOfRange", 2),
    probeThreshold: integer(probe, "probeThreshold", [1, 100], "ProbeThresholdIsOutOfRange", 1),
  });
}

export function buildRule(rule: StoredChild): StoredChild {
  const { frontendPort, backendAddressPool, backendAddressPools } = rule.properties;
  const protocol = choice(rule, "protocol", PROTOCOLS);
  const ports: [number, number] = protocol === "All" && frontendPort === 0 ? [0, 0] : [1, 65535];
  // Azure returns both backendAddressPool and backendAddressPools. The singular wins, as the plural may be a stale
  // echo.
  const pools = backendAddressPool ? [backendAddressPool] : items(backendAddressPools);
  const port = integer(rule, "frontendPort", [ports[0], Math.min(ports[1], 65534)], "PortValueIsOutOfRange");
  return withProperties(rule, {
    protocol,
    backendPort: integer(rule, "backendPort", ports, "PortValueIsOutOfRange", port),
    idleTimeoutInMinutes: integer(rule, "idleTimeoutInMinutes", [4, 100], "LoadBalancerRuleIdleTimeoutIsOutOfRange", 4),
    loadDistribution: choice(rule, "loadDistribution", ["Default", "SourceIP", "SourceIPProtocol"], "Default"),
    enableFloatingIP: flag(rule, "enableFloatingIP"),
    enableTcpReset: flag(rule, "enableTcpReset"),
    disableOutboundSnat: flag(rule, "disableOutboundSnat"),
    allowBackendPortConflict: flag(rule, "allowBackendPortConflict"),
    enableDestinationServiceEndpoint: flag(rule, "enableDestinationServiceEndpoint"),
    backendAddressPool: pools[0],
    backendAddressPools: pools.length > 0 ? pools : undefined,
  });
}

/** An inbound NAT rule or NAT pool: one frontend port, or a range of them. */
export function buildNatRule(rule: StoredChild): StoredChild {
  const ranged = rule.properties.frontendPortRangeStart !== undefined;
  const fields = ranged ? ["frontendPortRangeStart", "frontendPortRangeEnd"] : ["frontendPort"];
  for (const field of [...fields, "backendPort"]) integer(rule, field, [1, 65535], "PortValueIsOutOfRange");
  return withProperties(rule, {
    protocol: choice(rule, "protocol", PROTOCOLS),
    idleTimeoutInMinutes: integer(rule, "idleTimeoutInMinutes", [4, 100], "LoadBalancerRuleIdleTimeoutIsOutOfRange", 4),
    enableFloatingIP: flag(rule, "enableFloatingIP"),
    enableTcpReset: flag(rule, "enableTcpReset"),
  });
}

export function buildOutboundRule(rule: StoredChild): StoredChild {
  return withProperties(rule, {
    protocol: choice(rule, "protocol", PROTOCOLS, "All"),
    idleTimeoutInMinutes: integer(rule, "idleTimeoutInMinutes", [4, 120], "OutboundRuleIdleTimeoutIsOutOfRange", 4),
    enableTcpReset: flag(rule, "enableTcpReset"),
  });
}

function transports({ properties }: StoredChild): string[] {
  return properties.protocol === "All" ? ["Tcp", "Udp"] : [text(properties.protocol)];
}

function frontendPorts(rule: StoredChild): { rule: StoredChild; first: number; last: number } {
  const { frontendPort, frontendPortRangeStart, frontendPortRangeEnd } = rule.properties;
  if (frontendPortRangeStart)
    return { rule, first: Number(frontendPortRangeStart), last: Number(frontendPortRangeEnd) };
  // Port 0 marks an HA ports rule, which uses every port.
  return { rule, first: Number(frontendPort), last: Number(frontendPort) || 65535 };
}

/** `rules` are all that listen on one frontend. */
export function checkFrontendPorts(frontend: StoredChild, rules: StoredChild[]): void {
  if (rules.length < 2) return;
  const sorted = rules.map(frontendPorts).sort((a, b) => a.first - b.first);
  const latest = new Map<string, (typeof sorted)[number]>();
  for (const ports of sorted) {
    for (const protocol of transports(ports.rule)) {
      const other = latest.get(protocol);
      if (other && other.last >= ports.first) {
        refuse(
          "RulesUseSameFrontendPortAndProtocol",
          `Rules ${other.rule.id} and ${ports.rule.id} use the same protocol ${protocol} and port ${ports.first} on frontend ${frontend.id}.`,
        );
      }
      latest.set(protocol, ports);
    }
  }
}

export function checkBackendPorts(balancer: StoredResource, rules: StoredChild[]): void {
  const users = new Map<string, StoredChild>();
  for (const rule of rules) {
    const { enableFloatingIP, backendAddressPool, backendPort } = rule.properties;
    if (enableFloatingIP || !backendAddressPool) continue;
    for (const protocol of transports(rule)) {
      const key = `${refKey(backendAddressPool)}|${protocol}|${Number(backendPort)}`;
      const other = users.get(key);
      if (other) {
        refuse(
          "RulesOfSameLoadBalancerTypeUseSameBackendPortProtocolAndIPConfig",
          `Rules ${other.id} and ${rule.id} of ${balancer.name} have floating IP disabled and use the same pool, protocol ${protocol} and backend port ${Number(backendPort)}.`,
        );
      }
      users.set(key, rule);
    }
  }
}
