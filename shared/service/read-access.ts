// Who may connect to a Service. It is read even if the Service is invalid, since a refused edit still narrows access.
import { mergeCidr } from "cidr-tools";
import type { AnnotationReader } from "../annotations/reader.ts";
import { type Annotation, ANNOTATIONS } from "../annotations/table.ts";
import type { Service } from "../kubernetes/objects.ts";
import { MAX_RANGES, MAX_SERVICE_TAGS } from "../rollout/access.ts";
import type { Access } from "../state/specs.ts";
import { sortedSet } from "../util/data.ts";
import { quote } from "../util/text.ts";
import { readRange } from "../util/values.ts";

const RANGES = { limit: MAX_RANGES, read: readRange };
const SERVICE_TAGS = {
  limit: MAX_SERVICE_TAGS,
  read: (text: string) => (/^[a-z][\w.-]{0,99}$/i.test(text) ? text : undefined),
};
/** A list past its limit is read this far, so that adding entries to it shuts out none that were admitted. */
const MAX_ENTRIES_READ = 10_000;
const SPEC_RANGES = "spec.loadBalancerSourceRanges";

/** `unreadable` has the values that are neither a CIDR nor a service tag, each with the field that it came from. */
export function readAccess(service: Service, reader: AnnotationReader): { access: Access; unreadable: string[] } {
  const unreadable: string[] = [];
  const readAll = (field: string, values: string[], { limit, read }: typeof RANGES): string[] => {
    if (values.length > limit) reader.errors.add(`${field} has ${values.length} entries; the limit is ${limit}`);
    return values.slice(0, MAX_ENTRIES_READ).flatMap((text) => {
      const value = read(text.trim());
      if (value === undefined) unreadable.push(`${quote(text)} in ${field}`);
      return value ?? [];
    });
  };
  const readAnnotation = (annotation: Annotation<string[]>, entries: typeof RANGES): string[] => {
    if (reader.isUnreadable(annotation)) unreadable.push(annotation.key);
    return readAll(annotation.key, reader.get(annotation) ?? [], entries);
  };

  const inSpec = readAll(SPEC_RANGES, service.spec.loadBalancerSourceRanges ?? [], RANGES);
  const annotated = [ANNOTATIONS.ranges, ANNOTATIONS.sourceRanges].flatMap((one) => readAnnotation(one, RANGES));
  const hasBlankTags = reader.get(ANNOTATIONS.serviceTags)?.join(",") === "";
  const tags = hasBlankTags ? [] : readAnnotation(ANNOTATIONS.serviceTags, SERVICE_TAGS);
  if (inSpec.length > 0 && annotated.length > 0)
    reader.errors.add(`${SPEC_RANGES} and a source range annotation are both set; keep one`);
  if (tags.length > 0 && inSpec.some((range) => !range.endsWith("/0"))) {
    reader.warn(
      `kube-proxy enforces ${SPEC_RANGES} too, and drops the traffic that ${ANNOTATIONS.serviceTags.key} admits from outside those ranges. Move the ranges to ${ANNOTATIONS.ranges.key}.`,
    );
  }

  const ranges = sortedSet(mergeCidr([...inSpec, ...annotated]).flatMap((range) => readRange(range) ?? []));
  const asksToDeny = reader.get(ANNOTATIONS.denyAll) ?? reader.isUnreadable(ANNOTATIONS.denyAll);
  const deny = (asksToDeny && ranges.length > 0) || unreadable.length > 0;
  const open = ranges.length + tags.length + unreadable.length === 0;
  return { access: { open, ranges, tags: sortedSet(tags), deny }, unreadable };
}
