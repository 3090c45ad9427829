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

  /** Waits while other tasks keep finishing. If they stop, or at `deadline`, returns false without running `work`. */
  async run(deadline: number, work: () => Promise<void>): Promise<boolean> {
    if (this.#running < MAX_RUNNING) this.#running++;
    else if (!(await this.#turn(deadline))) return false;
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

  async #turn(deadline: number): Promise<boolean> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#waiting.add(resolve);
    while (this.#waiting.has(resolve) && this.#clock.now() < Math.min(this.#lastStartedAt + MAX_WAIT_MS, deadline)) {
      await Promise.race([promise, this.#clock.sleep(MAX_WAIT_MS / 3)]);
    }
    return !this.#waiting.delete(resolve);
  }
}
