// Rows as Table entities, within the limits that Azure enforces and Azurite does not.
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { type Fields, FORMAT_VERSION } from "../state/rows.ts";
import { sum } from "../util/data.ts";

export type Properties = Record<string, string | number>;

export const MAX_ENTITY_BYTES = 1024 * 1024;
const MAX_STRING_LENGTH = 32_000;
const VERSION = "v";
/** Below this, a field stays readable in a storage browser. */
const PLAIN_LENGTH = 4000;
/** `#<parts>:` starts a compressed field, which goes on in `<field>_1`, `<field>_2` and so on. */
const PACKED = /^#(\d+):/;

export function encodeFields(key: string, fields: Fields): Properties {
  const properties: Properties = { [VERSION]: FORMAT_VERSION };
  for (const [name, value] of Object.entries(fields)) {
    // A Table merge cannot remove a property, so an empty string means that the field is unset.
    const json = value === undefined ? "" : JSON.stringify(value);
    if (json.length <= PLAIN_LENGTH) {
      properties[name] = json;
      continue;
    }
    const packed = brotliCompressSync(json, { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } }).toString("base64");
    const parts = packed.match(new RegExp(`.{1,${MAX_STRING_LENGTH}}`, "g")) ?? [];
    for (const [i, part] of parts.entries())
      properties[i === 0 ? name : `${name}_${i}`] = i === 0 ? `#${parts.length}:${part}` : part;
  }
  if (sizeOf(properties) > MAX_ENTITY_BYTES)
    throw new Error(`Row ${key} would be larger than Table storage's limit of 1 MiB.`);
  return properties;
}

/** As Azure counts it: UTF-16, with some overhead for each property and for the keys. */
export function sizeOf(properties: Readonly<Properties>): number {
  return 2048 + sum(Object.entries(properties).map(([name, value]) => 12 + 2 * (name.length + String(value).length)));
}

export function decodeFields(key: string, properties: Readonly<Record<string, unknown>>): Fields {
  const version = Number(properties[VERSION]);
  if (version !== FORMAT_VERSION) {
    throw new Error(
      `Row ${key} has format version ${version}, but this Berth reads version ${FORMAT_VERSION}. Deploy the release that wrote it, or a later one.`,
    );
  }
  const fields: Fields = {};
  for (const [name, text] of Object.entries(properties)) {
    if (typeof text !== "string" || text === "" || name.includes("_")) continue;
    const [header, count] = PACKED.exec(text) ?? [];
    if (header === undefined) {
      fields[name] = JSON.parse(text);
      continue;
    }
    const rest = Array.from({ length: Number(count) - 1 }, (_, i) => String(properties[`${name}_${i + 1}`]));
    fields[name] = JSON.parse(
      brotliDecompressSync(Buffer.from(text.slice(header.length) + rest.join(""), "base64")).toString(),
    );
  }
  return fields;
}
