// The building blocks of the codec: objects whose fields are validated, and may be stored under other names.
import * as z from "zod";
import { isRecord } from "../../util/data.ts";

/** One schema for each field of T, so that a field without one does not compile. */
type Shape<T> = { [K in keyof Required<T>]: z.ZodType<T[K]> };

/** `storedNames` gives the released spelling of each field that the code now calls something else. */
export function storedObject<T>(shape: Shape<T>, storedNames: { [K in keyof T]?: string } = {}): z.ZodType<T> {
  const toStored = new Map(Object.entries(storedNames) as [string, string][]);
  const fromStored = new Map([...toStored].map(([name, storedName]) => [storedName, name]));
  const codec = z.codec(z.custom<object>(isRecord, "must be an object"), z.object(shape as z.ZodRawShape), {
    decode: (stored) => renamed(stored, fromStored),
    encode: (value) => renamed(value, toStored),
  });
  return codec as z.ZodType as z.ZodType<T>;
}

/** A null is dropped like an undefined, since values copied from ARM use it for "not set". */
function renamed(object: object, names: ReadonlyMap<string, string>): Record<string, unknown> {
  const result: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(object)) {
    if (value !== undefined && value !== null) result[names.get(name) ?? name] = value;
  }
  return result;
}

/** A value that is stored in another shape. `stored` validates it in both directions. */
export function storedAs<Stored, T>(
  stored: z.ZodType<Stored>,
  convert: { decode: (stored: Stored) => T; encode: (value: T) => Stored },
): z.ZodType<T> {
  return z.codec(stored, z.custom<T>(), convert as never);
}

export function mapOf<T>(value: z.ZodType<T>): z.ZodType<Record<string, T>> {
  return z.record(z.string(), value);
}

export const TEXT = z.string();
export const TEXTS = z.array(TEXT);
export const NUMBER = z.number();
export const FLAG = z.boolean().optional();

export function decodeValue<T>(schema: z.ZodType<T>, stored: unknown, where: string): T {
  const result = schema.safeParse(stored);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Error(`${where} cannot be read: ${issue?.path.join(".") || "it"}: ${issue?.message}.`);
}

export function encodeValue<T>(schema: z.ZodType<T>, value: T | undefined): unknown {
  return value === undefined ? undefined : z.encode(schema, value);
}
