import { setTimeout as delay } from "node:timers/promises";

export interface RetryDelays {
  firstMs: number;
  maxMs: number;
}

/** Waits longer for each failure in a row, with jitter. The signal cuts the wait short. */
export async function backOff(failures: number, { firstMs, maxMs }: RetryDelays, signal: AbortSignal): Promise<void> {
  const ms = Math.min(maxMs, firstMs * 2 ** (failures - 1)) * (0.75 + Math.random() / 4);
  await delay(ms, undefined, { signal }).catch(() => undefined);
}

export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const text = error.message || (error as NodeJS.ErrnoException).code || error.name;
  return error.cause ? `${text}: ${describe(error.cause)}` : text;
}
