import { mergeCidr } from "cidr-tools";
import type { AnnotationReader } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import type { Service } from "../kubernetes/objects.ts";
import type { Access } from "../state/specs.ts";
import { sortedSet } from "../util/data.ts";
import { quote } from "../util/text.ts";
import { readRange } from "../util/values.ts";

const RANGES = { limit: 2000, read: readRange };
const SERVICE_TAGS = { limit: 50, read: (text: string) => (/^[a-z][\w.-]{0,99}$/i.test(text) ? text : undefined) };

/** `unreadable` has the values that are neither a CIDR nor a service tag, each with the field that it came from. */
export function readAccess(service: Service, reader: AnnotationReader): { access: Access; unreadable: string[] } {
  const unreadable: string[] = [];
  const readAll = (field: string, values: string[] | undefined, { limit, read }: typeof RANGES): string[] => {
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

  const inSpec = readAll("spec.loadBalancerSourceRanges", service.spec.loadBalancerSourceRanges, RANGES);
  const annotated = [ANNOTATIONS.ranges, ANNOTATIONS.sourceRanges].flatMap((annotation) =>
    readAll(annotation.key, reader.get(annotation), RANGES),
  );
  const tagList = reader.get(ANNOTATIONS.serviceTags);
  const isBlank = tagList?.join(",") === "";
  const tags = isBlank ? [] : readAll(ANNOTATIONS.serviceTags.key, tagList, SERVICE_TAGS);
  if (inSpec.length > 0 && annotated.length > 0) {
    reader.errors.add("spec.loadBalancerSourceRanges and a source range annotation are both set; keep one");
  }

  const ranges = sortedSet(mergeCidr([...inSpec, ...annotated]).flatMap((range) => readRange(range) ?? []));
  const deny = (reader.get(ANNOTATIONS.denyAll) === true && ranges.length > 0) || unreadable.length > 0;
  const open = ranges.length + tags.length + unreadable.length === 0;
  return { access: { open, ranges, tags: sortedSet(tags), deny }, unreadable };
}
