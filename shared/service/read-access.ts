import { mergeCidr } from "cidr-tools";
import type { AnnotationReader } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Access } from "../state/specs.ts";
import { sortedSet } from "../util/lists.ts";
import { quote } from "../util/text.ts";
import { readRange } from "../util/values.ts";

const MAX_RANGES = 2000;
const MAX_SERVICE_TAGS = 50;

export interface ReadAccess {
  access: Access;
  /** Entries that match nothing, each with its field. */
  unreadable: string[];
}

export function readAccess(service: Service, reader: AnnotationReader): ReadAccess {
  const unreadable: string[] = [];
  const readAll = (
    field: string,
    entries: string[] | undefined,
    most: number,
    read: (text: string) => string | undefined,
  ): string[] => {
    if (entries !== undefined && entries.length > most) {
      reader.errors.add(`${field} has ${entries.length} entries; the limit is ${most}`);
      return [];
    }
    return (entries ?? []).flatMap((entry) => {
      const value = read(entry.trim());
      if (value === undefined) unreadable.push(`${quote(entry)} in ${field}`);
      return value ?? [];
    });
  };

  const inSpec = readAll("spec.loadBalancerSourceRanges", service.spec.loadBalancerSourceRanges, MAX_RANGES, readRange);
  const annotated = [ANNOTATIONS.ranges, ANNOTATIONS.sourceRanges].flatMap((annotation) =>
    readAll(annotation.key, reader.get(annotation), MAX_RANGES, readRange),
  );
  const tags = readAll(
    ANNOTATIONS.serviceTags.key,
    unlessBlank(reader.get(ANNOTATIONS.serviceTags)),
    MAX_SERVICE_TAGS,
    readTag,
  );
  if (inSpec.length > 0 && annotated.length > 0) {
    reader.errors.add("spec.loadBalancerSourceRanges and a source range annotation are both set; keep one");
  }

  const ranges = sortedSet(mergeCidr([...inSpec, ...annotated]).flatMap((range) => readRange(range) ?? []));
  const deny = (reader.get(ANNOTATIONS.denyAll) === true && ranges.length > 0) || unreadable.length > 0;
  const open = ranges.length + tags.length + unreadable.length === 0;
  return { access: { open, ranges, tags: sortedSet(tags), deny }, unreadable };
}

function unlessBlank(entries: string[] | undefined): string[] | undefined {
  return entries?.join(",") === "" ? undefined : entries;
}

function readTag(text: string): string | undefined {
  return /^[a-z][\w.-]{0,99}$/i.test(text) ? text : undefined;
}
