// Where a body that Berth would send differs from what Azure returned, field by field.
import { equal, isRecord } from "../../util/data.ts";
import { listSome } from "../../util/text.ts";

export function describeWrite(live: object | undefined, body: object | undefined): string {
  if (body === undefined) return "to delete it";
  if (live === undefined) return "to create it";
  const fields = differingFields(live, body, []);
  // Berth leaves read-only fields out of some bodies, so what it omits is the less likely reason for a write.
  const stated = fields.filter((field) => !field.endsWith(" to absent"));
  return listSome(stated.length > 0 ? stated : fields, 3) || "with no change";
}

function differingFields(live: unknown, sent: unknown, path: readonly string[]): string[] {
  if (equal(live, sent)) return [];
  const [before, after] = [fieldsOf(live), fieldsOf(sent)];
  if (before === undefined || after === undefined)
    return [`${path.filter((key) => key !== "properties").join(".")} from ${brief(live)} to ${brief(sent)}`];
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => differingFields(before[key], after[key], [...path, key]));
}

/** A list of child resources is compared by their names. */
function fieldsOf(value: unknown): Record<string, unknown> | undefined {
  if (isRecord(value)) return value;
  const isNamed = (child: unknown): child is { name: string } => isRecord(child) && typeof child.name === "string";
  if (!Array.isArray(value) || !value.every(isNamed)) return undefined;
  return Object.fromEntries(value.map((child) => [child.name, child]));
}

function brief(value: unknown): string {
  if (value === undefined || value === null) return "absent";
  return isRecord(value) ? "present" : JSON.stringify(value);
}
