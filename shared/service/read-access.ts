import { mergeCidr } from "cidr-tools";
import type { AnnotationReader } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Access } from "../state/specs.ts";
import { sortedSet } from "../util/data.ts";
import { quote } from "../util/text.ts";
import { readRange } from "../util/values.ts";

const MAX_RANGES = 2000;
const MAX_SERVICE_TAGS = 50;

export interface AccessReading {
  access: Access;
  /** Values that are neither a CIDR nor a service tag, each with the field that it came from. */
  unreadable: string[];
}

export function readAccess(service: Service, reader: AnnotationReader): AccessReading {
  const unreadable: string[] = [];
  const readAll = (
    field: string,
    values: string[] | undefined,
    limit: number,
    read: (text: string) => string | undefined,
  ): string[] => {
    if (values !== undefined && values.length > limit) {
      reader.errors.add(`${field} has ${values.length} entries; the limit is ${limit}`);
      return [];
    }
    return (values ?? []).flatMap((text) => {
      const value = read(text.trim());
      if (value === undefined) unreadable.push(`${quote(text)} in ${field}`);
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

function unlessBlank(values: string[] | undefined): string[] | undefined {
  return values?.join(",") === "" ? undefined : values;
}

function readTag(text: string): string | undefined {
  return /^[a-z][\w.-]{0,99}$/i.test(text) ? text : undefined;
}
