import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../shared/util/text.ts";
import type { StackProcess } from "./children.ts";

export interface Supervision {
  launch(): { child: StackProcess; ready: Promise<unknown> };
  warn(message: string): void;
  onChange?(): void;
}

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 2000;

/** A process that is started again whenever it dies, until it is stopped. */
export class Supervised {
  readonly #supervision: Supervision;
  #child: StackProcess | undefined;
  #ready: Promise<unknown> = Promise.resolve();
  #restarts: Promise<void> = Promise.resolve();
  #stopped = false;

  constructor(supervision: Supervision) {
    this.#supervision = supervision;
  }

  get pid(): number | undefined {
    return this.#child?.ending ? undefined : this.#child?.pid;
  }

  /** Rejects if the first launch does not become ready. */
  async start(): Promise<void> {
    await this.#launch();
    this.#restarts = this.#keepRunning();
  }

  /** Kills the process, and resolves when its successor is ready. */
  async crash(): Promise<void> {
    const victim = this.#child;
    await victim?.stop(0);
    while (this.#child === victim && !this.#stopped) await sleep(20);
    await this.#ready;
  }

  async stop(graceMs?: number): Promise<void> {
    this.#stopped = true;
    await this.#child?.stop(graceMs);
    await this.#restarts;
  }

  async #launch(): Promise<void> {
    const { child, ready } = this.#supervision.launch();
    this.#child = child;
    this.#ready = ready;
    this.#supervision.onChange?.();
    void child.exited.then(() => this.#supervision.onChange?.());
    await ready;
  }

  async #keepRunning(): Promise<void> {
    let delay = FIRST_DELAY_MS;
    while (this.#child) {
      const ending = await this.#child.exited;
      if (this.#stopped) return;
      this.#supervision.warn(`${this.#child.name} ${ending}; starting it again.`);
      await sleep(delay);
      if (this.#stopped) return;
      try {
        await this.#launch();
        delay = FIRST_DELAY_MS;
      } catch (error) {
        if (!this.#stopped) this.#supervision.warn(messageOf(error));
        await this.#child.stop(0);
        delay = Math.min(delay * 2, LONGEST_DELAY_MS);
      }
    }
  }
}
