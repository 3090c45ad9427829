import { canonical, FAMILIES, formatAddress, parseAddress, parseRange, type IpVersion } from "../addresses.ts";
import { refuse, refuseFormat, refuseReference } from "../errors.ts";
import { refId, refKey, text, withProperties, type Json, type StoredResource } from "../json.ts";
import { index, type ResourceStore } from "../store.ts";
import { array, checkProvisioned, choice, integer, object, readSku, readZones } from "./checks.ts";

// 198.18.0.0/16 and 2001:db8::/32. Single addresses come first, then blocks for prefixes.
const BASE: Record<IpVersion, bigint> = { IPv4: 0xc6120000n, IPv6: 0x20010db8n << 96n };
const SINGLES = 0xf000;
const BLOCK = 16;

export function buildPublicIp(
  store: ResourceStore,
  desired: StoredResource,
  existing: StoredResource | undefined,
): StoredResource {
  const sku = readSku(desired, existing);
  const version = choice(desired, "publicIPAddressVersion", FAMILIES, "IPv4");
  const method = choice(desired, "publicIPAllocationMethod", ["Static", "Dynamic"], "Dynamic");
  if (sku.name === "Standard" && method !== "Static") {
    refuse(
      "StandardAndStandardV2SkuPublicIPAddressesMustBeStatic",
      `Standard sku public IP ${desired.id} must have allocation method Static.`,
    );
  }
  const built = withProperties(
    { ...desired, sku, zones: readZones(desired, existing) },
    {
      publicIPAddressVersion: version,
      publicIPAllocationMethod: method,
      idleTimeoutInMinutes: integer(desired, "idleTimeoutInMinutes", [4, 30], "PublicIPIdleTimeoutIsOutOfRange", 4),
      ipTags: array(desired.properties.ipTags, "ipTags", desired.id),
      dnsSettings: readDnsSettings(store, desired, version),
      ddosSettings: desired.properties.ddosSettings ?? { protectionMode: "VirtualNetworkInherited" },
      ipAddress: existing?.properties.ipAddress,
      ipConfiguration: existing?.properties.ipConfiguration,
    },
  );
  if (existing) checkUnchanged(built, existing);
  else checkRoom(store, built);
  return built;
}

function ipTagsOf({ id, properties }: StoredResource): string {
  const tags = array(properties.ipTags, "ipTags", id).map((tag) => object(tag, "An entry in ipTags", id));
  return tags
    .map((tag) => `${text(tag.ipTagType)}=${text(tag.tag)}`)
    .sort()
    .join();
}

function checkUnchanged(desired: StoredResource, existing: StoredResource): void {
  if (desired.properties.publicIPAddressVersion !== existing.properties.publicIPAddressVersion) {
    refuse("PublicIPAddressVersionCannotBeChanged", `The IP version of public IP ${desired.id} cannot be changed.`);
  }
  if (ipTagsOf(desired) !== ipTagsOf(existing)) {
    refuse("IpTagsCannotBeModified", `The ipTags of public IP ${desired.id} cannot be changed once it is created.`);
  }
  if (refKey(desired.properties.publicIPPrefix) !== refKey(existing.properties.publicIPPrefix)) {
    refuse(
      "PublicIPPrefixCannotBeChanged",
      `The prefix of public IP ${desired.id} cannot be changed once it is created.`,
    );
  }
}

function checkStaticQuota(store: ResourceStore, desired: StoredResource): void {
  const quota = store.limits.staticPublicIps;
  const isStatic = ({ properties }: StoredResource): boolean => properties.publicIPAllocationMethod === "Static";
  if (quota === Infinity || !isStatic(desired) || store.find(index.region(desired)).filter(isStatic).length < quota)
    return;
  refuse(
    "StaticPublicIPCountLimitReached",
    `Cannot create more than ${quota} public IP addresses with static allocation for this subscription in this region.`,
  );
}

function checkRoom(store: ResourceStore, desired: StoredResource): void {
  checkStaticQuota(store, desired);
  if (store.count(index.region(desired)) >= store.limits.publicIps) {
    refuse(
      "PublicIPCountLimitReached",
      `Cannot create more than ${store.limits.publicIps} public IP addresses for this subscription in this region.`,
    );
  }
  if (!desired.properties.publicIPPrefix) return;
  const prefixId = refId(desired.properties.publicIPPrefix);
  const prefix = store.getOfType("publicIPPrefixes", prefixId);
  if (prefix?.location !== desired.location) refuseReference(prefixId, desired.id);
  checkProvisioned(prefix, desired.id);
  if (prefix.properties.publicIPAddressVersion !== desired.properties.publicIPAddressVersion) {
    refuse(
      "PublicIpAndPrefixVersionMismatch",
      `Public IP ${desired.id} and prefix ${prefix.id} have different IP versions.`,
    );
  }
  if (store.count(index.prefix(prefixId)) >= addressesOf(prefix).length) {
    refuse(
      "PublicIpPrefixOutOfIpAddressesForPublicIp",
      `Prefix ${prefix.id} has no address left for public IP ${desired.id}.`,
    );
  }
}

function readDnsSettings(store: ResourceStore, desired: StoredResource, version: IpVersion): Json | undefined {
  if (!desired.properties.dnsSettings) return undefined;
  const settings = object(desired.properties.dnsSettings, "dnsSettings", desired.id);
  const label = text(settings.domainNameLabel);
  const syntax = /^[a-z][a-z0-9-]{1,61}[a-z0-9]$/;
  if (!syntax.test(label)) {
    refuse(
      "InvalidDomainNameLabel",
      `The domain name label '${label}' of ${desired.id} is invalid. It must conform to the following regular expression: ${syntax.source}.`,
    );
  }
  const fqdn = `${label}.${desired.location}.cloudapp.azure.com`;
  const holders = store.find(index.dnsName(fqdn));
  if (holders.some((other) => other.id !== desired.id && other.properties.publicIPAddressVersion === version)) {
    refuse("DnsRecordInUse", `DNS record ${fqdn} requested by ${desired.id} is already used by another public IP.`);
  }
  return { ...settings, fqdn };
}

/** Only a test may choose an address; ARM ignores the field. */
export function withChosenAddress(store: ResourceStore, publicIp: StoredResource, chosen: string): StoredResource {
  if (parseAddress(chosen)?.family !== publicIp.properties.publicIPAddressVersion) {
    refuseFormat(`'${chosen}' is not an address of the IP version of ${publicIp.id}.`);
  }
  const ipAddress = canonical(chosen);
  const holder = store.find(index.publicAddress(ipAddress)).find((other) => other.id !== publicIp.id);
  if (holder) refuse("PublicIPAddressInUse", `Address ${ipAddress} already belongs to ${holder.id}.`);
  return withProperties(publicIp, { ipAddress });
}

export function withAllocatedAddress(store: ResourceStore, publicIp: StoredResource): StoredResource {
  if (publicIp.properties.ipAddress) return publicIp;
  const isFree = (address: string): boolean => store.count(index.publicAddress(address)) === 0;
  const prefix = store.get(refId(publicIp.properties.publicIPPrefix));
  if (prefix) return withProperties(publicIp, { ipAddress: addressesOf(prefix).find(isFree) });

  // The counter only goes up, so that a test cannot pass by getting a released address back by luck.
  const family = publicIp.properties.publicIPAddressVersion as IpVersion;
  for (let tries = 0; tries < SINGLES; tries++) {
    const ipAddress = formatAddress(family, BASE[family] + BigInt(++store.counters[family] % SINGLES));
    if (isFree(ipAddress)) return withProperties(publicIp, { ipAddress });
  }
  throw new Error(`The simulator has run out of public ${family} addresses.`);
}

export function checkPublicIpDeletable(publicIp: StoredResource): void {
  const user = refId(publicIp.properties.ipConfiguration);
  if (!user) return;
  refuse(
    "PublicIPAddressCannotBeDeleted",
    `Public IP address ${publicIp.id} can not be deleted since it is still allocated to resource ${user}. In order to delete the public IP, disassociate/detach the Public IP address from the resource.`,
  );
}

function addressesOf(prefix: StoredResource): string[] {
  const range = parseRange(text(prefix.properties.ipPrefix));
  if (!range) return [];
  const length = Number(range.last - range.first) + 1;
  return Array.from({ length }, (_, offset) => formatAddress(range.family, range.first + BigInt(offset)));
}

export function buildPrefix(
  store: ResourceStore,
  desired: StoredResource,
  existing: StoredResource | undefined,
): StoredResource {
  const family = choice(desired, "publicIPAddressVersion", FAMILIES, "IPv4");
  const length = integer(
    desired,
    "prefixLength",
    family === "IPv4" ? [28, 31] : [124, 127],
    "PublicIpPrefixLengthIsOutOfRange",
  );
  const zones = readZones(desired, existing);
  if (existing && existing.properties.prefixLength !== length) {
    refuse("PublicIpPrefixLengthCannotBeChanged", `The length of prefix ${desired.id} cannot be changed.`);
  }
  const ipPrefix = existing?.properties.ipPrefix ?? `${freeBlock(store, family)}/${length}`;
  return withProperties({ ...desired, zones }, { publicIPAddressVersion: family, ipPrefix });
}

function freeBlock(store: ResourceStore, family: IpVersion): string {
  const taken = new Set(store.ofType("publicIPPrefixes").map((prefix) => addressesOf(prefix)[0]));
  for (let offset = SINGLES; offset <= 0xffff; offset += BLOCK) {
    const first = formatAddress(family, BASE[family] + BigInt(offset));
    if (!taken.has(first)) return first;
  }
  refuse("PublicIpPrefixCountLimitReached", "Cannot create more public IP prefixes in this region.");
}

export function checkPrefixDeletable(store: ResourceStore, prefix: StoredResource): void {
  const [user] = store.find(index.prefix(prefix.id));
  if (user)
    refuse("InUsePublicIpPrefixCannotBeDeleted", `Prefix ${prefix.id} is in use by ${user.id} and cannot be deleted.`);
}
