// A configuration that is too long for one app setting: its base64, cut into BERTH_CONFIG_1, BERTH_CONFIG_2 and so on.
// Base64 survives a cut anywhere, which a character of several bytes or a space at the end of a setting may not.
import { quote } from "../util/text.ts";
import { ConfigError, decodeText } from "./document.ts";

/** `count` is the value of BERTH_CONFIG_PARTS. */
export function joinConfigParts(count: string, settings: Readonly<Record<string, string | undefined>>): string {
  if (!/^[1-9]\d{0,2}$/.test(count.trim()))
    throw new ConfigError([`BERTH_CONFIG_PARTS: must be a whole number from 1 to 999, not ${quote(count)}`]);
  const parts = Array.from({ length: Number(count) }, (_, i) => {
    const name = `BERTH_CONFIG_${i + 1}`;
    const part = settings[name]?.replace(/\s/g, "");
    if (!part) throw new ConfigError([`${name}: is not set, although BERTH_CONFIG_PARTS is ${Number(count)}`]);
    if (!/^[A-Za-z\d+/]*={0,2}$/.test(part)) throw new ConfigError([`${name}: is not base64`]);
    return part;
  });
  const joined = parts.join("");
  const bytes = Buffer.from(joined, "base64");
  // Node's decoder stops at the first padding and ignores a stray last character, without an error.
  if (bytes.toString("base64") !== joined)
    throw new ConfigError([`BERTH_CONFIG_1 to BERTH_CONFIG_${parts.length}: are not the parts of one base64 text`]);
  return decodeText(bytes);
}
