import { parseRange, type IpVersion, type Range } from "../addresses.ts";
import { refuse } from "../errors.ts";
import { items, text, withProperties, type StoredChild, type StoredResource } from "../json.ts";
import { readChildren } from "./checks.ts";

function prefixesOf({ properties }: StoredChild): string[] {
  return (properties.addressPrefix ? [properties.addressPrefix] : items(properties.addressPrefixes)).map(text);
}

export function buildNetwork(desired: StoredResource): StoredResource {
  const subnets = readChildren(desired, "subnets");
  for (const subnet of subnets) {
    const prefixes = prefixesOf(subnet);
    if (prefixes.length === 0 || prefixes.some((prefix) => parseRange(prefix)?.hostBits !== false)) {
      refuse(
        "InvalidAddressPrefixFormat",
        `Subnet ${subnet.id} has invalid address prefixes '${prefixes.join(", ")}'.`,
      );
    }
  }
  return withProperties(desired, { subnets });
}

export function subnetRanges(subnet: StoredChild, family: IpVersion): Range[] {
  return prefixesOf(subnet)
    .map(parseRange)
    .filter((range): range is Range => range?.family === family);
}
