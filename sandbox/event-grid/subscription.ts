import { MAX_BODY_BYTES } from "../host/http.ts";
import type { Webhook } from "./webhook.ts";

/** Counts of events, except `batches` and `retries`, which count requests. */
export interface Counters {
  published: number;
  delivered: number;
  /** Waiting, being delivered, or waiting for a retry. */
  pending: number;
  /** Dropped because a test told the topic to lose events. */
  dropped: number;
  /** Given up: refused for good, out of attempts, or published with no room left. */
  failed: number;
  batches: number;
  retries: number;
}

export interface DeliveryLimits {
  maxPendingBytes: number;
  maxAttempts: number;
  firstRetryMs: number;
  maxRetryMs: number;
}

interface EventBatch {
  /** Each as JSON. */
  events: Buffer[];
  attempts: number;
}

const MAX_BATCH_EVENTS = 100;
const MAX_PARALLEL_BATCHES = 4;
const FINAL_STATUSES = [400, 403, 413];

/** Delivers one topic's events to one function, at least once and in no promised order. */
export class EventSubscription {
  readonly counters: Counters = {
    published: 0,
    delivered: 0,
    pending: 0,
    dropped: 0,
    failed: 0,
    batches: 0,
    retries: 0,
  };
  dropping = false;
  readonly #webhook: Webhook;
  readonly #limits: DeliveryLimits;
  readonly #waiting: Buffer[] = [];
  readonly #dueAgain: EventBatch[] = [];
  readonly #timers = new Set<NodeJS.Timeout>();
  #pendingBytes = 0;
  #delivering = 0;
  #closed = false;

  constructor(webhook: Webhook, limits: DeliveryLimits) {
    this.#webhook = webhook;
    this.#limits = limits;
  }

  /** Takes all the events, or none when there is no room for them. */
  offer(events: Buffer[]): boolean {
    const bytes = sizeOf(events);
    if (this.#closed || this.#pendingBytes + bytes > this.#limits.maxPendingBytes) return false;
    this.#pendingBytes += bytes;
    this.counters.published += events.length;
    this.counters.pending += events.length;
    if (this.dropping) {
      this.#settle(events, "dropped");
    } else {
      // Events published in the same turn of the event loop share a batch.
      if (this.#waiting.length === 0) queueMicrotask(() => this.#pump());
      this.#waiting.push(...events);
    }
    return true;
  }

  close(): void {
    this.#closed = true;
    for (const timer of this.#timers) clearTimeout(timer);
    this.#webhook.close();
  }

  #pump(): void {
    while (!this.#closed && this.#delivering < MAX_PARALLEL_BATCHES) {
      const batch = this.#dueAgain.shift() ?? { events: takeBatch(this.#waiting), attempts: 0 };
      if (batch.events.length === 0) return;
      if (this.dropping) this.#settle(batch.events, "dropped");
      else void this.#deliver(batch);
    }
  }

  async #deliver(batch: EventBatch): Promise<void> {
    this.#delivering++;
    const result = await this.#webhook.post(`[${batch.events.join(",")}]`, batch.attempts);
    this.#delivering--;
    if (this.#closed) return;
    // With no host to try, the attempt is not counted, so events outlast a slow start.
    if (result !== "no host") {
      this.counters.batches++;
      if (batch.attempts++ > 0) this.counters.retries++;
    }
    const status = typeof result === "number" ? result : 0;
    if (status >= 200 && status < 300) this.#settle(batch.events, "delivered");
    else if (FINAL_STATUSES.includes(status) || batch.attempts >= this.#limits.maxAttempts) {
      this.#settle(batch.events, "failed");
    } else this.#retry(batch);
    this.#pump();
  }

  #retry(batch: EventBatch): void {
    const { firstRetryMs, maxRetryMs } = this.#limits;
    const timer = setTimeout(
      () => {
        this.#timers.delete(timer);
        this.#dueAgain.push(batch);
        this.#pump();
      },
      Math.min(maxRetryMs, firstRetryMs * 2 ** Math.max(0, batch.attempts - 1)),
    );
    this.#timers.add(timer);
  }

  #settle(events: Buffer[], fate: "delivered" | "dropped" | "failed"): void {
    this.#pendingBytes -= sizeOf(events);
    this.counters.pending -= events.length;
    this.counters[fate] += events.length;
  }
}

function sizeOf(events: Buffer[]): number {
  return events.reduce((sum, event) => sum + event.length, 0);
}

/** Removes as many events from the front as fit in one request. */
function takeBatch(waiting: Buffer[]): Buffer[] {
  let count = 0;
  let bytes = 1;
  for (const event of waiting) {
    bytes += event.length + 1;
    if (count === MAX_BATCH_EVENTS || (count > 0 && bytes > MAX_BODY_BYTES)) break;
    count++;
  }
  return waiting.splice(0, count);
}
