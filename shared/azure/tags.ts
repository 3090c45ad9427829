// Azure's tags, whose keys ignore case.
import { sameName, startsWithName } from "../util/text.ts";

export function tagOf(tags: Readonly<Record<string, string>> | undefined, key: string): string | undefined {
  return Object.entries(tags ?? {}).find(([name]) => sameName(name, key))?.[1];
}

/** Sets the desired tags, keeping each key's spelling; undefined removes one. With `systemTags`, unlisted tags go. */
export function mergeTags(
  live: Readonly<Record<string, string>> | undefined,
  desired: Readonly<Record<string, string | undefined>>,
  systemTags: readonly string[] | undefined,
): Record<string, string> {
  const spared = systemTags && [...systemTags, "berth", "k8s-azure-"];
  const kept = Object.entries(live ?? {}).filter(
    ([key]) => spared?.some((prefix) => startsWithName(key, prefix)) ?? true,
  );
  const tags = new Map(kept);
  for (const [key, value] of Object.entries(desired)) {
    const spelling = [...Object.keys(live ?? {}), ...tags.keys()].find((name) => sameName(name, key)) ?? key;
    if (value === undefined) tags.delete(spelling);
    else tags.set(spelling, value);
  }
  return Object.fromEntries(tags);
}
