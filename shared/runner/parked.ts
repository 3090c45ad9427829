// The latest messages from the poison queue, kept where an operator can see them.
import { Conflict, type Store } from "../ports.ts";
import { parseMessage } from "../state/tasks.ts";
import { clip, messageOf } from "../util/text.ts";

/** No cluster can have this name. */
const PARTITION = "~poison";
const KEY = "latest";
const KEPT = 20;

export interface Parked {
  id: string;
  at: number;
  problem: string;
  /** Its start, as text. */
  body: string;
}

export function parkedFrom(body: unknown, id: string, at: number): Parked {
  let problem = "it is readable, but the host could not deliver it";
  let text = "(nested too deeply to show)";
  try {
    parseMessage(body);
  } catch (error) {
    problem = messageOf(error);
  }
  try {
    text = typeof body === "string" ? body : (JSON.stringify(body) ?? "");
  } catch {}
  return { id, at, problem, body: clip(text, 300) };
}

export async function listParked(store: Store): Promise<Parked[]> {
  return ((await store.get(PARTITION, KEY))?.fields.value as Parked[] | undefined) ?? [];
}

export async function park(store: Store, parked: Parked): Promise<void> {
  for (;;) {
    const row = await store.get(PARTITION, KEY);
    const earlier = ((row?.fields.value as Parked[] | undefined) ?? []).filter(({ id }) => id !== parked.id);
    try {
      await store.write(PARTITION, [
        {
          op: row ? "replace" : "insert",
          key: KEY,
          etag: row?.etag,
          fields: { value: [parked, ...earlier].slice(0, KEPT) },
        },
      ]);
      return;
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
    }
  }
}
