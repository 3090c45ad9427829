import { setTimeout as delay } from "node:timers/promises";

/** A trigger that is running. `stop` resolves when its invocations have ended. */
export interface Listener {
  stop(): Promise<void>;
}

/** Runs `loop` until it is stopped. */
export function listen(loop: (stopped: AbortSignal) => Promise<void>): Listener {
  const stopping = new AbortController();
  const done = loop(stopping.signal);
  return {
    stop() {
      stopping.abort();
      return done;
    },
  };
}

/** A wait that the signal cuts short. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await delay(Math.max(0, ms), undefined, { signal }).catch(() => undefined);
}
