export type Json = Record<string, unknown>;

/** A child resource, such as a frontend or a security rule. */
export interface StoredChild extends Json {
  id: string;
  name: string;
  etag?: string;
  zones?: string[];
  properties: Json;
}

export interface StoredResource extends StoredChild {
  type: string;
  location: string;
  sku?: Json;
  tags?: Record<string, string>;
}

export function isObject(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function items(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function same(a: unknown, b: unknown): boolean {
  return text(a).toLowerCase() === text(b).toLowerCase();
}

/** The id in a reference such as `{ id }`, or "" when there is none. */
export function refId(reference: unknown): string {
  return isObject(reference) ? text(reference.id) : "";
}

export function refKey(reference: unknown): string {
  return refId(reference).toLowerCase();
}

export function children(parent: StoredChild | undefined, list: string): StoredChild[] {
  return items(parent?.properties[list]) as StoredChild[];
}

export function byId(list: StoredChild[]): Map<string, StoredChild> {
  return new Map(list.map((child) => [child.id.toLowerCase(), child]));
}

export function withProperties<T extends StoredChild>(target: T, properties: Json): T {
  return { ...target, properties: { ...target.properties, ...properties } };
}

export function jsonBytes(body: unknown): number {
  return Buffer.byteLength(JSON.stringify(body) ?? "");
}

/** A deep copy without undefined fields, as if sent over the wire. */
export function clone<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(clone) as T;
  const copy: Json = {};
  for (const key of Object.keys(value)) {
    const field = (value as Json)[key];
    if (field !== undefined && key !== "__proto__") copy[key] = clone(field);
  }
  return copy as T;
}
