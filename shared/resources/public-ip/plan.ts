// What one public IP should be, given everyone who uses it or is leaving it.
import { type Failure, refusal } from "../../azure/failure.ts";
import { balancerId, groupOfRef, lastName } from "../../azure/ids.ts";
import { balancersOf, CLUSTER_TAG, DNS_TAG, SERVICE_TAG } from "../../azure/names.ts";
import type { PublicIp } from "../../azure/resources.ts";
import { mergeTags, tagOf } from "../../azure/tags.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { includesParts, OWNERSHIP_TAGS, UNDELETED_PUBLIC_IP } from "../../state/owned-parts.ts";
import type { PublicIpSpec } from "../../state/specs.ts";
import { equal } from "../../util/json.ts";
import { sameName, startsWithName } from "../../util/text.ts";
import { readAddress, splitList } from "../../util/values.ts";
import type { Difference, Plan, PlanItem, PlanOutcome } from "../../writer/plan.ts";

export interface AddressContext {
  config: ClusterConfig;
  zones: string[];
  /** Load balancers that records still name, beside the configured ones. */
  balancers: readonly string[];
}

type User = PlanItem<PublicIpSpec> & { want: PublicIpSpec };

/** The Services that a public IP is managed for. None means that it is the user's own, or another cluster's. */
export function managedFor(ip: PublicIp, config: ClusterConfig): string[] {
  const cluster = tagOf(ip.tags, CLUSTER_TAG) ?? tagOf(ip.tags, "kubernetes-cluster-name");
  const services = splitList(tagOf(ip.tags, SERVICE_TAG) ?? tagOf(ip.tags, "service") ?? "").filter(
    (name) => name !== "",
  );
  const ours = cluster ? sameName(cluster, config.clusterName) : config.mode === "instead";
  return ours && services.every((name) => name.includes("/")) ? services.map((name) => name.toLowerCase()) : [];
}

export function attachmentOf(ip: PublicIp | undefined): string | undefined {
  return (ip?.properties.ipConfiguration ?? ip?.properties.natGateway)?.id;
}

export function planPublicIp(
  context: AddressContext,
  live: PublicIp | undefined,
  choices: readonly PlanItem<PublicIpSpec>[],
): Plan<PublicIp> {
  const { config } = context;
  const users = choices.filter((choice): choice is User => Boolean(choice.want));
  const maker = users.find(({ want }) => want.generated);
  const leaving = choices.filter(({ want }) => want === null).map(({ record }) => record.name);
  const listed = live === undefined ? [] : managedFor(live, config);
  // Tags that Berth has seen are put back if they go. An address that was found without them is the user's own.
  const managed =
    listed.length > 0 ||
    (maker !== undefined && (live === undefined || includesParts(maker.entry?.owned, OWNERSHIP_TAGS)));
  const staying = [
    ...new Set([
      ...listed.filter((name) => !leaving.includes(name)),
      ...choices.filter(({ want }) => want !== null).map(({ record }) => record.name),
    ]),
  ];
  const abandoned = managed && staying.length === 0;
  const stuck = abandoned && attachmentOf(live) !== undefined;

  const base = live ?? (maker && create(context, maker.want));
  const body =
    base === undefined || abandoned
      ? stuck
        ? live
        : undefined
      : patch(config, base, users, managed ? staying : undefined);
  const all = differencesBetween(live, body);
  const address = readAddress(live?.properties.ipAddress ?? "");
  const outcomes = new Map<string, PlanOutcome>();
  // When one user comes, goes or changes, the others have suffered no drift.
  const isMoving = ({ record, entry, want }: PlanItem<PublicIpSpec>): boolean =>
    want === null
      ? listed.includes(record.name)
      : want !== undefined && (entry?.writing === true || !equal(entry?.spec, want));
  const anyMoving = choices.some(isMoving);
  for (const choice of choices) {
    const { record, want } = choice;
    const differences = isMoving(choice) || (want && !anyMoving) ? all : [];
    if (want === undefined) continue;
    // An address that something foreign still uses stays on record, to be deleted once it is free.
    if (want === null)
      outcomes.set(record.name, {
        differences,
        facts: { owned: stuck ? UNDELETED_PUBLIC_IP : {} },
      });
    else {
      const addresses = address === undefined ? undefined : [{ family: want.family, address }];
      const refused = objection(context, base, { record, want }, users);
      outcomes.set(record.name, {
        differences,
        refusal: refused,
        lost: live === undefined || isTaken(context, live),
        unfilled: address === undefined,
        facts: { owned: managed ? OWNERSHIP_TAGS : {}, addresses, warning: ipTagWarning(body, want) },
      });
    }
  }
  return { body: body ?? null, outcomes, common: [] };
}

function create({ config, zones }: AddressContext, { ref, family, ipPrefix, ipTags }: PublicIpSpec): PublicIp {
  const { location, extendedLocation } = config.azure;
  const properties = {
    publicIPAllocationMethod: "Static",
    publicIPAddressVersion: family,
    ...(ipPrefix !== undefined && { publicIPPrefix: { id: ipPrefix } }),
    ...(ipTags !== undefined && { ipTags: ipTagList(ipTags) }),
  };
  return {
    name: lastName(ref),
    location,
    extendedLocation,
    sku: { name: "Standard" },
    ...(zones.length > 0 && { zones }),
    properties,
  };
}

function ipTagList(tags: Record<string, string>): { ipTagType: string; tag: string }[] {
  return Object.entries(tags).map(([ipTagType, tag]) => ({ ipTagType, tag }));
}

function hasIpTags(ip: PublicIp, tags: Record<string, string>): boolean {
  return equal(Object.fromEntries((ip.properties.ipTags ?? []).map(({ ipTagType, tag }) => [ipTagType, tag])), tags);
}

function ipTagWarning(ip: PublicIp | undefined, { ipTags }: PublicIpSpec): string | undefined {
  if (ip === undefined || ipTags === undefined || hasIpTags(ip, ipTags)) return undefined;
  return "azure-pip-ip-tags differs from the public IP's own. Berth never replaces an address for that; recreate the Service to get one with these tags.";
}

/** The holder of the DNS tag while it still asks for a label, else the first who does. */
function labeller(ip: PublicIp, users: readonly User[]): User | undefined {
  const holder = tagOf(ip.tags, DNS_TAG) ?? tagOf(ip.tags, "kubernetes-dns-label-service");
  const asking = users.filter(({ want }) => want.dnsLabel !== undefined);
  const has = ({ want }: User): boolean => sameName(want.dnsLabel, ip.properties.dnsSettings?.domainNameLabel);
  return (
    asking.find(({ record }) => sameName(record.name, holder)) ??
    asking.find(has) ??
    asking.find(({ want }) => want.dnsLabel) ??
    asking[0]
  );
}

/** `services` is undefined for the user's own address, which gets a DNS label and nothing else. */
function patch(
  config: ClusterConfig,
  ip: PublicIp,
  users: readonly User[],
  services: readonly string[] | undefined,
): PublicIp {
  const properties = { ...ip.properties };
  const holder = labeller(ip, users);
  const label = holder?.want.dnsLabel;
  if (label !== undefined && !sameName(label, properties.dnsSettings?.domainNameLabel ?? "")) {
    properties.dnsSettings =
      label === "" ? undefined : { ...properties.dnsSettings, domainNameLabel: label, fqdn: undefined };
  }
  if (services === undefined) return { ...ip, properties };

  const ipTags = users.find(({ want }) => want.ipTags)?.want.ipTags;
  if (config.azure.mutableIpTags && ipTags && !hasIpTags(ip, ipTags)) properties.ipTags = ipTagList(ipTags);
  const wanted: Record<string, string | undefined> = Object.assign(
    {},
    config.azure.tags,
    ...users.map(({ want }) => want.tags),
  );
  // Ownership is read from these, so no annotation may set them.
  for (const key of Object.keys(wanted))
    if (/^(k8s-azure-|berth|kubernetes-(cluster-name|dns-label-service)$)/i.test(key)) delete wanted[key];
  if (!equal(managedFor(ip, config), services))
    Object.assign(wanted, { [SERVICE_TAG]: services.join(","), [CLUSTER_TAG]: config.clusterName });
  const tagged = tagOf(ip.tags, DNS_TAG)?.toLowerCase();
  if (label !== undefined || (tagged !== undefined && !services.includes(tagged)))
    wanted[DNS_TAG] = label ? holder?.record.name : undefined;
  const spared = config.azure.systemTags && [...config.azure.systemTags, "service", "kubernetes-"];
  return { ...ip, tags: mergeTags(ip.tags, wanted, spared), properties };
}

function differencesBetween(live: PublicIp | undefined, body: PublicIp | undefined): Difference[] {
  if (live === undefined) return body === undefined ? [] : [{ action: "add", what: "the address" }];
  if (body === undefined) return [{ action: "remove", what: "the address" }];
  const parts: [string, unknown, unknown][] = [
    ["tags", live.tags ?? {}, body.tags ?? {}],
    ["the DNS label", live.properties.dnsSettings, body.properties.dnsSettings],
    ["IP tags", live.properties.ipTags, body.properties.ipTags],
  ];
  return parts.filter(([, before, after]) => !equal(before, after)).map(([what]) => ({ action: "change", what }));
}

function isTaken({ config, balancers }: AddressContext, ip: PublicIp): boolean {
  const attachment = attachmentOf(ip);
  const isOn = (balancer: string): boolean =>
    startsWithName(attachment ?? "", `${balancerId(config.azure, balancer)}/`);
  return attachment !== undefined && ![...balancersOf(config), ...balancers].some(isOn);
}

function objection(
  context: AddressContext,
  ip: PublicIp | undefined,
  { record, want }: Pick<User, "record" | "want">,
  users: readonly User[],
): Failure | undefined {
  const name = `Public IP ${lastName(want.ref)}`;
  if (ip === undefined) {
    return refusal(
      "AddressNotFound",
      `${name} is not in resource group ${groupOfRef(want.ref)}. Create it, or correct azure-pip-name, the pinned address or azure-load-balancer-resource-group.`,
    );
  }
  if (sameName(ip.sku?.name, "Basic"))
    return refusal("ResourceConflict", `${name} is of the Basic SKU. Upgrade it to Standard.`);
  if (!sameName(ip.properties.publicIPAddressVersion ?? "IPv4", want.family))
    return refusal("ResourceConflict", `${name} is not ${want.family}. Name one that is.`);

  if (isTaken(context, ip)) {
    return refusal(
      "AddressInUse",
      `${name} is attached to ${attachmentOf(ip)?.split("/").slice(7, 9).join("/")}. Berth takes it once it is detached there.`,
    );
  }
  const holder = labeller(ip, users);
  if (
    want.dnsLabel !== undefined &&
    holder !== undefined &&
    holder.record.name !== record.name &&
    holder.want.dnsLabel !== want.dnsLabel
  ) {
    return refusal(
      "AddressInUse",
      `The address's DNS label is set by Service ${holder.record.name}. Remove azure-dns-label-name from one of the two.`,
    );
  }
  return undefined;
}
