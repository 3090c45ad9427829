// Combining two rules about who may connect.
import { containsCidr, mergeCidr } from "cidr-tools";
import type { Access } from "../state/specs.ts";
import { sortedSet } from "../util/data.ts";
import { readRange } from "../util/values.ts";

export function isRange(source: string): boolean {
  return source.includes("/");
}

/** The ranges that lie within both lists. */
function commonRanges(a: readonly string[], b: readonly string[]): string[] {
  const within = (ranges: readonly string[], others: readonly string[]): string[] => {
    const exact = new Set(others);
    return ranges.filter((range) => exact.has(range) || (others.length > 0 && containsCidr(others, range)));
  };
  const both = [...within(a, b), ...within(b, a)];
  return sortedSet(mergeCidr(both).flatMap((range) => readRange(range) ?? []));
}

/** Admits only those whom both admit. */
export function narrowAccess(a: Access, b: Access): Access {
  if (a.open || b.open) return a.open ? b : a;
  const tags = a.tags.filter((tag) => b.tags.includes(tag));
  return { open: false, ranges: commonRanges(a.ranges, b.ranges), tags, deny: a.deny || b.deny };
}
