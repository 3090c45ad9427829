// Small operations on plain data: comparing, fingerprinting, copying and counting.
import { hash } from "node:crypto";

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** JSON with sorted keys and no undefined members, so equal values give equal text. */
export function canonical(value: unknown): string {
  return JSON.stringify(sorted(value)) ?? "null";
}

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isRecord(value)) return value;
  const copy: Record<string, unknown> = {};
  for (const key of Object.keys(value).sort()) copy[key] = sorted(value[key]);
  return copy;
}

export function fingerprint(value: unknown): string {
  return hash("sha1", canonical(value)).slice(0, 16);
}

/** Deep equality in which a missing member, undefined and null are all the same. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (!isRecord(a) || !isRecord(b)) return (a ?? null) === (b ?? null);
  for (const key in a) if (!equal(a[key], b[key])) return false;
  for (const key in b) if (a[key] === undefined && (b[key] ?? null) !== null) return false;
  return true;
}

/** Looks up a user-supplied key without finding inherited properties such as `constructor`. */
export function own<T>(map: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return map !== undefined && Object.hasOwn(map, key) ? map[key] : undefined;
}

/** A copy with the key set, or without it if the value is undefined. */
export function withKey<T>(map: Readonly<Record<string, T>>, key: string, value: T | undefined): Record<string, T> {
  const { [key]: _old, ...others } = map;
  return value === undefined ? others : { ...map, [key]: value };
}

export function sortedSet(values: Iterable<string>): string[] {
  return [...new Set(values)].sort();
}

export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

export function chunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}

export function earliest(times: Iterable<number | undefined>): number | undefined {
  let first: number | undefined;
  for (const time of times) if (time !== undefined && (first === undefined || time < first)) first = time;
  return first;
}

/**
 * Remembers a pure function's result for as long as its arguments live. Records are never changed in
 * place, and a row that has not changed is read back as the same object, so most of a list costs nothing.
 */
export function memoize<A extends object, R, B = void>(compute: (a: A, b: B) => R): (a: A, b: B) => R {
  const results = new WeakMap<A, { b: B; result: R }>();
  return (a, b) => {
    let known = results.get(a);
    if (known === undefined || known.b !== b) results.set(a, (known = { b, result: compute(a, b) }));
    return known.result;
  };
}
