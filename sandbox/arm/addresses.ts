import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

export type IpVersion = "IPv4" | "IPv6";
export const FAMILIES: readonly IpVersion[] = ["IPv4", "IPv6"];

export interface Range {
  family: IpVersion;
  first: bigint;
  last: bigint;
  /** A CIDR such as 10.0.0.1/8, whose address is not the first of its range. */
  hostBits: boolean;
}

// Cached, because each write of a large resource repeats nearly all the addresses of the previous one.
const parsed = new Map<string, Range | undefined>();
const MAX_REMEMBERED = 50_000;

/** An address or a CIDR, or undefined when the text is neither. */
export function parseRange(value: string): Range | undefined {
  if (!parsed.has(value)) {
    if (parsed.size >= MAX_REMEMBERED) parsed.clear();
    parsed.set(value, readRange(value));
  }
  return parsed.get(value);
}

export function parseAddress(value: string): Range | undefined {
  return value.includes("/") ? undefined : parseRange(value);
}

function readRange(value: string): Range | undefined {
  const [, address = "", length] = /^([^/%]+)(?:\/(0|[1-9]\d{0,2}))?$/.exec(value) ?? [];
  const version = isIP(address);
  const width = version === 4 ? 32 : 128;
  const spare = width - Number(length ?? width);
  if (version === 0 || spare < 0) return undefined;
  const bytes = ipaddr.parse(address).toByteArray();
  const number = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  const mask = (1n << BigInt(spare)) - 1n;
  const first = number & ~mask;
  return { family: version === 4 ? "IPv4" : "IPv6", first, last: first | mask, hostBits: first !== number };
}

export function formatAddress(family: IpVersion, value: bigint): string {
  const width = family === "IPv4" ? 4 : 16;
  const bytes = Array.from({ length: width }, (_, index) => Number((value >> BigInt(8 * (width - 1 - index))) & 255n));
  return ipaddr.fromByteArray(bytes).toString();
}

/** One spelling per address, so that addresses can be compared as text. */
export function canonical(address: string): string {
  const range = address.includes(":") ? parseAddress(address) : undefined;
  return range ? formatAddress(range.family, range.first) : address;
}

export function findOverlap<T extends { first: bigint; last: bigint }>(ranges: T[]): [T, T] | undefined {
  let previous: T | undefined;
  for (const range of ranges.toSorted((a, b) => Number(a.first - b.first))) {
    if (previous && range.first <= previous.last) return [previous, range];
    previous = range;
  }
  return undefined;
}
