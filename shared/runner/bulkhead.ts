// Limits one cluster's concurrent tasks, so that a cluster that hangs cannot take all of a host's invocations.
import type { Clock } from "../ports.ts";

/** Several clusters' worth fit under host.json's `newBatchThreshold`, above which the host stops fetching. */
const MAX_RUNNING = 12;
const MAX_WAIT_MS = 1500;

export class Bulkhead {
  readonly #clock: Clock;
  readonly #waiting = new Set<() => void>();
  #running = 0;
  #lastStartedAt = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Waits for as long as other tasks keep finishing. If they stop, returns false without running `work`. */
  async run(work: () => Promise<void>): Promise<boolean> {
    if (this.#running < MAX_RUNNING) this.#running++;
    else if (!(await this.#turn())) return false;
    this.#lastStartedAt = this.#clock.now();
    try {
      await work();
      return true;
    } finally {
      const [next] = this.#waiting;
      if (next === undefined) this.#running--;
      else if (this.#waiting.delete(next)) next();
    }
  }

  async #turn(): Promise<boolean> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#waiting.add(resolve);
    while (this.#waiting.has(resolve) && this.#clock.now() - this.#lastStartedAt < MAX_WAIT_MS) {
      await Promise.race([promise, this.#clock.sleep(MAX_WAIT_MS / 3)]);
    }
    return !this.#waiting.delete(resolve);
  }
}
