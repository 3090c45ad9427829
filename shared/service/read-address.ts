// Where a Service's address comes from, for one IP family.
import { type AnnotationReader, readPin } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import { lastName } from "../azure/ids.ts";
import { type NameParts, publicIpName } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { PublicIpSpec } from "../state/specs.ts";
import { type Family, isPrivate } from "../util/values.ts";

/** A public IP known only by its address. Azure must be asked for its name. */
export interface PublicIpLookup {
  group: string;
  address: string;
}

export type FindAddress = (lookup: PublicIpLookup) => string;

export function readPublicIpSpec(
  context: { service: Service; config: ClusterConfig; reader: AnnotationReader; names: NameParts; find: FindAddress },
  family: Family,
): PublicIpSpec {
  const { service, config, reader, names, find } = context;
  const ofFamily = (v4: typeof ANNOTATIONS.pipName, v6: typeof ANNOTATIONS.pipName): string | undefined =>
    family === "IPv4" ? reader.get(v4) : (reader.get(v6) ?? (names.suffix === "" ? reader.get(v4) : undefined));
  const group = reader.get(ANNOTATIONS.group) ?? config.azure.resourceGroup;
  const name = ofFamily(ANNOTATIONS.pipName, ANNOTATIONS.pipNameV6);
  const ipPrefix = ofFamily(ANNOTATIONS.prefix, ANNOTATIONS.prefixV6);
  const settings = {
    family,
    dnsLabel: reader.get(ANNOTATIONS.dnsLabel),
    tags: reader.get(ANNOTATIONS.tags),
    ipTags: reader.get(ANNOTATIONS.ipTags),
  };
  if (name !== undefined) return { ...settings, ref: `${group}/${name}`, generated: false };

  const address = ipPrefix === undefined ? readPin(service, reader, family) : undefined;
  if (address === undefined) {
    return {
      ...settings,
      ref: `${group}/${publicIpName(config.clusterName, names, ipPrefix && lastName(ipPrefix))}`,
      generated: true,
      ipPrefix,
    };
  }
  if (isPrivate(address)) {
    reader.errors.add(
      `the pinned address ${address} is private; set ${ANNOTATIONS.internal.key} to "true", or pin a public IP's address`,
    );
  }
  return { ...settings, ref: `${group}/${find({ group, address })}`, generated: false };
}
