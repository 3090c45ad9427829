// The latest messages from the poison queue, kept where an operator can see them.
import { retryOnConflict, type Store } from "../ports.ts";
import { decodeValue, encodeValue, NUMBER, storedObject, TEXT } from "../state/codec/fields.ts";
import { replaceValue, type Row } from "../state/rows.ts";
import { parseMessage } from "../state/tasks.ts";
import { clip, messageOf } from "../util/text.ts";

/** No cluster can have this name. */
const PARTITION = "~poison";
const KEY = "latest";
const KEPT = 20;

interface Parked {
  id: string;
  at: number;
  problem: string;
  /** The start of the message, as text. */
  body: string;
}

const STORED_PARKED = storedObject<Parked>({ id: TEXT, at: NUMBER, problem: TEXT, body: TEXT }).array();

function parkedIn(row: Row | undefined): Parked[] {
  return row === undefined ? [] : decodeValue(STORED_PARKED, row.fields.value, "The list of parked messages");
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
  return parkedIn(await store.get(PARTITION, KEY));
}

export async function park(store: Store, parked: Parked): Promise<void> {
  await retryOnConflict(async () => {
    const row = await store.get(PARTITION, KEY);
    const earlier = parkedIn(row).filter(({ id }) => id !== parked.id);
    const value = encodeValue(STORED_PARKED, [parked, ...earlier].slice(0, KEPT));
    await store.write(PARTITION, [replaceValue(KEY, row, value)]);
  });
}
