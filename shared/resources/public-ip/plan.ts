// What one public IP should be, given every Service that uses it or is leaving it.
import { type Failure, refusal } from "../../azure/failure.ts";
import { balancerId, groupOfRef, lastName } from "../../azure/ids.ts";
import { balancersOf, CLUSTER_TAG, DNS_TAG, SERVICE_TAG } from "../../azure/names.ts";
import { MAX_TAG_VALUE_LENGTH, mergeTags, type PublicIp, tagOf } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import type { State } from "../../state/documents.ts";
import { includesParts, OWNERSHIP_TAGS, UNDELETED_PUBLIC_IP } from "../../state/owned-parts.ts";
import type { PublicIpSpec } from "../../state/specs.ts";
import { equal, memoize, sortedSet } from "../../util/data.ts";
import { sameName, startsWithName } from "../../util/text.ts";
import type { Observation } from "../../writer/kind.ts";
import type { Difference, Plan, PlanItem, PlanOutcome } from "../../writer/plan.ts";
import { addressOfIp, attachmentOf, managedFor, pathOfAttachment } from "./live.ts";

type IpPlanItem = PlanItem<PublicIpSpec>;

/** A Service that is to use the address. */
interface AddressUser extends IpPlanItem {
  spec: PublicIpSpec;
}

type AddressObservation = Pick<Observation<PublicIp>, "config" | "state" | "live" | "zones">;

export function planPublicIp(observation: AddressObservation, items: readonly IpPlanItem[]): Plan<PublicIp> {
  const { config, live } = observation;
  const users = items.flatMap((item): AddressUser[] =>
    item.goal.type === "apply" ? [{ ...item, spec: item.goal.spec }] : [],
  );
  const creator = users.find(({ spec }) => spec.generated);
  const listed = live === undefined ? [] : managedFor(live, config);
  // Ownership tags that Berth has seen are put back if they go. An address that was found without them is the user's own.
  const wasBerths =
    creator !== undefined && (live === undefined || includesParts(creator.applied?.owned, OWNERSHIP_TAGS));
  const managed = listed.length > 0 || wasBerths;
  const leaving = items.filter(({ goal }) => goal.type === "remove").map(({ record }) => record.name);
  const staying = [...new Set([...listed, ...items.map(({ record }) => record.name)])].filter(
    (name) => !leaving.includes(name),
  );
  const isUnused = managed && staying.length === 0;
  // An address that something foreign has attached cannot be deleted. It stays on record until it is free.
  const mustOutliveServices = isUnused && attachmentOf(live) !== undefined;

  // A Service whose joining is left for a later write is not added to the tag on the others' behalf.
  const waitsToJoin = (name: string): boolean =>
    !listed.includes(name) &&
    items.some(({ record, goal, applied }) => record.name === name && goal.type === "leave" && !applied?.spec);
  const joined = staying.filter((name) => !waitsToJoin(name));
  const toList = joined.length > 0 ? joined : staying;

  const base = live ?? (creator && newPublicIp(observation, creator.spec));
  const patched = isUnused ? undefined : base && patch(config, base, users, managed ? toList : undefined);
  const body = mustOutliveServices ? live : patched;
  const differences = differencesBetween(live, body);
  const isChanging = ({ record, applied, goal }: IpPlanItem): boolean =>
    goal.type === "remove"
      ? listed.includes(record.name) || sameName(tagOf(live?.tags, DNS_TAG), record.name)
      : goal.type === "apply" && (applied?.writing === true || !equal(applied?.spec, goal.spec));
  // When one Service comes, goes or changes, the differences are its own and no drift of the others'.
  const anyChanging = items.some(isChanging);
  const invalidated = invalidatedBy(live, body);

  const outcomes = new Map<string, PlanOutcome>();
  for (const item of items.filter(({ goal }) => goal.type === "remove")) {
    const owned = mustOutliveServices ? UNDELETED_PUBLIC_IP : {};
    outcomes.set(item.record.name, { differences: isChanging(item) ? differences : [], facts: { owned }, invalidated });
  }
  const address = addressOfIp(live);
  for (const user of users) {
    const refusal = refusalFor(observation, base, user, users);
    const isLost = live === undefined || isAttachedElsewhere(observation, live);
    outcomes.set(user.record.name, {
      differences: isChanging(user) || !anyChanging ? differences : [],
      refusal,
      invalidated: isLost ? { addresses: undefined } : undefined,
      incomplete: address === undefined,
      facts: {
        owned: managed ? OWNERSHIP_TAGS : {},
        addresses: address === undefined ? undefined : [{ family: user.spec.family, address }],
        warning: ipTagWarning(body, user.spec),
      },
    });
  }
  return { body, outcomes, common: [] };
}

/** Azure gives a deleted address to someone else, so it must be off the record before the deletion is sent. */
function invalidatedBy(live: PublicIp | undefined, body: PublicIp | undefined): PlanOutcome["invalidated"] {
  if (body === undefined) return { addresses: undefined, spec: undefined };
  return live === undefined ? { addresses: undefined } : undefined;
}

function newPublicIp({ config, zones }: AddressObservation, { ref, family, ipPrefix, ipTags }: PublicIpSpec): PublicIp {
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

/** Who decides the DNS label: the Service that the DNS tag names while it still asks for one, else the first that asks. */
function labelOwner(ip: PublicIp, users: readonly AddressUser[]): AddressUser | undefined {
  const tagged = tagOf(ip.tags, DNS_TAG) ?? tagOf(ip.tags, "kubernetes-dns-label-service");
  const asking = users.filter(({ spec }) => spec.dnsLabel !== undefined);
  return (
    asking.find(({ record }) => sameName(record.name, tagged)) ??
    asking.find(({ spec }) => sameName(spec.dnsLabel, ip.properties.dnsSettings?.domainNameLabel)) ??
    asking.find(({ spec }) => spec.dnsLabel !== "") ??
    asking[0]
  );
}

/** `services` is undefined for the user's own address, which gets a DNS label and nothing else. */
function patch(
  config: ClusterConfig,
  ip: PublicIp,
  users: readonly AddressUser[],
  services: readonly string[] | undefined,
): PublicIp {
  const properties = { ...ip.properties };
  const owner = labelOwner(ip, users);
  const label = owner?.spec.dnsLabel;
  if (label !== undefined && !sameName(label, properties.dnsSettings?.domainNameLabel ?? "")) {
    properties.dnsSettings =
      label === "" ? undefined : { ...properties.dnsSettings, domainNameLabel: label, fqdn: undefined };
  }
  if (services === undefined) return { ...ip, properties };

  const ipTags = users.find(({ spec }) => spec.ipTags)?.spec.ipTags;
  if (config.azure.mutableIpTags && ipTags && !hasIpTags(ip, ipTags)) properties.ipTags = ipTagList(ipTags);
  const asked = [config.azure.tags, ...users.map(({ spec }) => spec.tags)].flatMap((tags) =>
    Object.entries(tags ?? {}),
  );
  // Ownership is read from these tags, so no annotation may set them.
  const isReserved = (key: string): boolean =>
    /^(k8s-azure-|berth|kubernetes-(cluster-name|dns-label-service)$)/i.test(key);
  const tags: Record<string, string | undefined> = Object.fromEntries(asked.filter(([key]) => !isReserved(key)));
  const listed = namesThatFit(services);
  if (!equal(managedFor(ip, config), listed))
    Object.assign(tags, { [SERVICE_TAG]: listed.join(","), [CLUSTER_TAG]: config.clusterName });
  const tagged = tagOf(ip.tags, DNS_TAG)?.toLowerCase();
  if (label !== undefined || (tagged !== undefined && !services.includes(tagged)))
    tags[DNS_TAG] = label ? owner?.record.name : undefined;
  const spared = config.azure.systemTags && [...config.azure.systemTags, "service", "kubernetes-"];
  return { ...ip, tags: mergeTags(ip.tags, tags, spared), properties };
}

/** The tag lists as many Services as Azure's limit allows. The records and the load balancer's rules show the rest. */
function namesThatFit(services: readonly string[]): readonly string[] {
  const fitting: string[] = [];
  for (const name of services) if ([...fitting, name].join(",").length <= MAX_TAG_VALUE_LENGTH) fitting.push(name);
  return fitting;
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

/** Records may name load balancers that have left the configuration. */
const balancersOnRecord = memoize((services: State["services"]) =>
  sortedSet([...services.values()].flatMap(({ balancers }) => Object.keys(balancers))),
);

function isAttachedElsewhere({ config, state }: AddressObservation, ip: PublicIp): boolean {
  const attachment = attachmentOf(ip);
  if (attachment === undefined) return false;
  const isOn = (balancer: string): boolean => startsWithName(attachment, `${balancerId(config.azure, balancer)}/`);
  return !balancersOf(config).some(isOn) && !balancersOnRecord(state.services).some(isOn);
}

function refusalFor(
  observation: AddressObservation,
  ip: PublicIp | undefined,
  user: AddressUser,
  users: readonly AddressUser[],
): Failure | undefined {
  const { ref, family, dnsLabel } = user.spec;
  const name = `Public IP ${lastName(ref)}`;
  if (ip === undefined) {
    return refusal(
      "AddressNotFound",
      `${name} is not in resource group ${groupOfRef(ref)}. Create it, or correct azure-pip-name, the pinned address or azure-load-balancer-resource-group.`,
    );
  }
  if (sameName(ip.sku?.name, "Basic"))
    return refusal("ResourceConflict", `${name} is of the Basic SKU. Upgrade it to Standard.`);
  if (!sameName(ip.properties.publicIPAddressVersion ?? "IPv4", family))
    return refusal("ResourceConflict", `${name} is not ${family}. Name one that is.`);
  if (isAttachedElsewhere(observation, ip)) {
    const holder = pathOfAttachment(attachmentOf(ip) ?? "")
      .slice(0, 2)
      .join("/");
    return refusal("AddressInUse", `${name} is attached to ${holder}. Berth takes it once it is detached there.`);
  }
  const owner = labelOwner(ip, users);
  if (dnsLabel === undefined || owner === undefined || owner.spec.dnsLabel === dnsLabel) return undefined;
  return refusal(
    "AddressInUse",
    `The address's DNS label is set by Service ${owner.record.name}. Remove azure-dns-label-name from one of the two.`,
  );
}
