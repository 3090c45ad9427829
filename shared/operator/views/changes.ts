// What differs between two versions of an Azure resource, in an operator's words.
import { lastName } from "../../azure/ids.ts";
import type { Child, LoadBalancer, PublicIp, Resource, SecurityGroup } from "../../azure/resources.ts";
import { poolAddresses } from "../../resources/backend-pool/plan.ts";
import { nameIn, poolsOf, privateAddressOf, probeSettings, ruleSettings } from "../../resources/load-balancer/live.ts";
import { destinationsOf, shapeOf } from "../../resources/security-group/rules.ts";
import { equal } from "../../util/json.ts";
import { sortedSet } from "../../util/lists.ts";
import { listSome } from "../../util/text.ts";
import type { Difference } from "../../writer/plan.ts";

export interface Revision {
  id: string;
  before: Resource | undefined;
  after: Resource | undefined;
}

export interface ResourceChange {
  id: string;
  /** Such as `load balancer lb1`. */
  what: string;
  action: Difference["action"];
  details: string[];
  parts: (Difference & { details: string[] })[];
}

/** An address that Azure has yet to choose is stood in for by one of a range that is never allocated. */
export function placeholder(family: string | undefined, serial: number): string {
  return family === "IPv6" ? `100::${serial.toString(16)}` : `240.0.${serial >> 8}.${serial & 255}`;
}

const NEW_ADDRESS = "(new address)";

export function shown(address: string): string {
  return /^(240\.0\.\d+\.\d+|100::[\da-f]+)$/.test(address) ? NEW_ADDRESS : address;
}

type Facts = Record<string, string | number | boolean | string[] | undefined>;

/** `headline` names the facts that are worth showing for something that comes or goes as a whole. */
interface PartSummary {
  what: string;
  facts: Facts;
  headline: string[];
}

function read<T extends Child<object>>(
  kind: string,
  children: readonly T[] | undefined,
  headline: string[],
  factsOf: (child: T) => Facts,
): PartSummary[] {
  return (children ?? []).map((child) => ({ what: `${kind} ${child.name}`, facts: factsOf(child), headline }));
}

function partsOf(resource: Resource | undefined): PartSummary[] {
  const parts = (resource as (LoadBalancer & SecurityGroup) | undefined)?.properties;
  return [
    ...read("frontend", parts?.frontendIPConfigurations, ["address"], (frontend) => ({
      address: privateAddressOf(frontend),
      publicIp: nameIn(frontend.properties.publicIPAddress),
      subnet: nameIn(frontend.properties.subnet),
    })),
    ...read("rule", parts?.loadBalancingRules, [], (rule) => ({
      ...ruleSettings(rule),
      frontend: nameIn(rule.properties.frontendIPConfiguration),
      pool: poolsOf(rule)[0],
      probe: nameIn(rule.properties.probe),
    })),
    ...read("probe", parts?.probes, [], (probe) => ({ ...probeSettings(probe) })),
    ...read("pool", parts?.backendAddressPools, ["members"], (pool) => ({ members: sortedSet(poolAddresses(pool)) })),
    ...read("security rule", parts?.securityRules, ["from", "to", "ports"], (rule) => {
      const { access, protocol, sources, ports } = shapeOf(rule);
      const { direction, priority } = rule.properties;
      return { access, protocol, direction, priority, from: sources, to: destinationsOf(rule), ports };
    }),
  ];
}

function wholeOf(resource: Resource | undefined): PartSummary | undefined {
  if (resource === undefined) return undefined;
  const { ipAddress, dnsSettings, ipTags, provisioningState } = (resource as PublicIp).properties;
  const facts = {
    address: ipAddress,
    dnsLabel: dnsSettings?.domainNameLabel,
    ipTags: (ipTags ?? []).map(({ ipTagType, tag }) => `${ipTagType}=${tag}`),
    tags: Object.entries(resource.tags ?? {})
      .map(([key, value]) => `${key}=${value}`)
      .sort(),
    state: provisioningState ?? "Succeeded",
  };
  return { what: resource.name, facts, headline: ["address", "dnsLabel"] };
}

function written(value: Facts[string]): string {
  return Array.isArray(value) ? listSome(value.map(shown)) : shown(String(value ?? "none"));
}

function detailsOf(before: PartSummary | undefined, after: PartSummary | undefined): string[] {
  if (before === undefined || after === undefined) {
    const { facts = {}, headline = [] } = before ?? after ?? {};
    return headline
      .filter((key) => String(facts[key] ?? "") !== "")
      .map((key) => (key === "address" ? "" : `${key} `) + written(facts[key]));
  }
  return Object.keys(after.facts).flatMap((key) => {
    const [was, is] = [before.facts[key], after.facts[key]];
    if (equal(was, is)) return [];
    if (!Array.isArray(was) || !Array.isArray(is)) return `${key} ${written(was)} -> ${written(is)}`;
    const [added, removed] = [is.filter((one) => !was.includes(one)), was.filter((one) => !is.includes(one))];
    return [
      ...(added.length > 0 ? [`${key} + ${written(added)}`] : []),
      ...(removed.length > 0 ? [`${key} - ${written(removed)}`] : []),
    ];
  });
}

function actionOf(before: object | undefined, after: object | undefined): Difference["action"] {
  return before === undefined ? "add" : after === undefined ? "remove" : "change";
}

const KINDS: Record<string, string> = {
  loadbalancers: "load balancer",
  publicipaddresses: "public IP",
  networksecuritygroups: "security group",
};

export function changesOf(revisions: readonly Revision[]): ResourceChange[] {
  return revisions.flatMap(({ id, before, after }): ResourceChange[] => {
    const byName = (resource: Resource | undefined): Map<string, PartSummary> =>
      new Map(partsOf(resource).map((part) => [part.what.toLowerCase(), part]));
    const [old, next] = [byName(before), byName(after)];
    const parts = [...new Set([...old.keys(), ...next.keys()])]
      .map((key) => [old.get(key), next.get(key)] as const)
      .map(([was, is]) => ({ action: actionOf(was, is), what: (is ?? was)!.what, details: detailsOf(was, is) }))
      .filter(({ action, details }) => action !== "change" || details.length > 0);
    const details = detailsOf(wholeOf(before), wholeOf(after));
    if ((before === undefined) === (after === undefined) && parts.length + details.length === 0) return [];
    const what = `${KINDS[id.split("/").at(-2)?.toLowerCase() ?? ""]} ${lastName(id)}`;
    return [{ id, what, action: actionOf(before, after), details, parts }];
  });
}
