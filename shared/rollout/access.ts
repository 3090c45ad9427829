// Combining two rules about who may connect.
import { excludeCidr } from "cidr-tools";
import type { Access, Intent } from "../state/specs.ts";
import { equal, sortedSet } from "../util/data.ts";
import { readRange } from "../util/values.ts";

/** In each list of ranges. */
export const MAX_RANGES = 2000;
export const MAX_SERVICE_TAGS = 50;

export function isRange(source: string): boolean {
  return source.includes("/");
}

/** The ranges that lie within both lists. */
export function commonRanges(a: string[], b: string[]): string[] {
  return sortedSet(excludeCidr(a, excludeCidr(a, b)).flatMap((range) => readRange(range) ?? []));
}

/** Admits only those whom both admit. */
export function narrowAccess(a: Access, b: Access): Access {
  if (a.open || b.open) return a.open ? b : a;
  const tags = a.tags.filter((tag) => b.tags.includes(tag));
  return { open: false, ranges: commonRanges(a.ranges, b.ranges), tags, deny: a.deny || b.deny };
}

/** Drops the sources past Berth's limits, which a refused edit may have. */
export function withinLimits(access: Access): Access {
  return { ...access, ranges: access.ranges.slice(0, MAX_RANGES), tags: access.tags.slice(0, MAX_SERVICE_TAGS) };
}

/** What stays in force after a refused edit: the last intent, less the sources that the edit no longer asks for. */
export function narrowIntent(last: Intent, asked: Access | undefined): Intent {
  if (last.access === undefined || asked === undefined) return last;
  const access = narrowAccess(last.access, asked);
  return equal(access, last.access) ? last : { ...last, access: withinLimits(access) };
}
