import { setTimeout as delay } from "node:timers/promises";
import type { Logger } from "pino";
import { subjectOf } from "./objects.ts";
import type { Key } from "./objects.ts";
import { backOff, describe } from "./retry.ts";
import type { RetryDelays } from "./retry.ts";

export type Send = (keys: Key[], signal: AbortSignal) => Promise<void>;

/** Long enough to batch the changes of one `kubectl apply`, and too short to add visible latency. */
const GATHER_MS = 5;
/** With the longest names Kubernetes allows, this many events stay under Event Grid's 1 MB. */
const MAX_BATCH = 500;
const FLUSH_MS = 3000;

/**
 * Sends keys in batches, one batch at a time. A key is queued once however often it changes, and retried until sent.
 */
export class Publisher {
  readonly #send: Send;
  readonly #backoff: RetryDelays;
  readonly #log: Logger;
  readonly #waiting = new Map<string, Key>();
  readonly #closing = new AbortController();
  readonly #abandoned = new AbortController();
  #draining?: Promise<void>;

  constructor(send: Send, backoff: RetryDelays, log: Logger) {
    this.#send = send;
    this.#backoff = backoff;
    this.#log = log;
  }

  add(key: Key): void {
    this.#waiting.set(subjectOf(key), key);
    this.#draining ??= this.#drain();
  }

  /** Tries for up to FLUSH_MS to send the keys that are still queued. */
  async close(): Promise<void> {
    this.#closing.abort();
    const deadline = setTimeout(() => this.#abandoned.abort(), FLUSH_MS);
    await this.#draining;
    clearTimeout(deadline);
    if (this.#waiting.size > 0) this.#log.warn({ keys: this.#waiting.size }, "stopping with keys unpublished");
  }

  async #drain(): Promise<void> {
    await delay(GATHER_MS);
    let failures = 0;
    while (this.#waiting.size > 0) {
      failures = (await this.#sendBatch()) ? 0 : failures + 1;
      if (failures === 0) continue;
      if (this.#closing.signal.aborted) break;
      await backOff(failures, this.#backoff, this.#closing.signal);
    }
    this.#draining = undefined;
  }

  async #sendBatch(): Promise<boolean> {
    // Taken out before the send, so that a change during it is published again.
    const batch: Key[] = [];
    for (const [subject, key] of this.#waiting) {
      this.#waiting.delete(subject);
      if (batch.push(key) === MAX_BATCH) break;
    }
    try {
      await this.#send(batch, this.#abandoned.signal);
      this.#log.debug({ keys: batch.length }, "published");
      return true;
    } catch (error) {
      for (const key of batch) this.#waiting.set(subjectOf(key), key);
      this.#log.warn({ reason: describe(error), keys: this.#waiting.size }, "cannot publish; will retry");
      return false;
    }
  }
}
