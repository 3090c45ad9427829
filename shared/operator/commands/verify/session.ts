// Sends requests at Azure's pace: it waits as long as Retry-After asks, follows operations to their end, and times them.
import { failureKindOf } from "../../../azure/errors.ts";
import { type AzureFault, CloudError, faultOf, httpStatusOf } from "../../../azure/failure.ts";
import type { Operation } from "../../../azure/resources.ts";
import type { Clock, Cloud } from "../../../ports.ts";
import { codeOf, redact, secondsOf, type TimedOperation } from "../../verify/report.ts";

const OPERATION_MS = 30 * 60_000;
/** With the waits doubling from a second, these come to about four minutes and to 15 seconds. */
const TRIES_WHILE_BUSY = 9;
const TRIES_IN_OUTAGE = 5;

export type OperationLabel = Pick<TimedOperation, "assumption" | "method" | "resource">;

/** What all the requests of one run share. */
export interface VerifyProgress {
  operations: TimedOperation[];
  /** A 429 may be about the whole subscription, so it holds back every request and not only the one that met it. */
  throttledUntil: number;
  tell: (text: string) => void;
}

export function isThrottle(fault: AzureFault): boolean {
  return failureKindOf(fault) === "throttled";
}

function isOutage(fault: AzureFault): boolean {
  return fault.type === "noAnswer" || (httpStatusOf(fault) ?? 0) >= 500;
}

/** A new resource group may be unknown to some of ARM's regions for a while. */
function isTransient(fault: AzureFault): boolean {
  const isBusy = failureKindOf(fault) === "contended" && httpStatusOf(fault) !== 412;
  return isThrottle(fault) || isBusy || isOutage(fault) || fault.code === "ResourceGroupNotFound";
}

/** Once `signal` aborts, every wait and every new request throws. A request that is under way is left to finish. */
export class ArmSession {
  readonly clock: Clock;
  readonly #cloud: Pick<Cloud, "poll">;
  readonly #progress: VerifyProgress;
  readonly #signal: AbortSignal;

  constructor(cloud: Pick<Cloud, "poll">, clock: Clock, progress: VerifyProgress, signal: AbortSignal) {
    this.clock = clock;
    this.#cloud = cloud;
    this.#progress = progress;
    this.#signal = signal;
  }

  async sleep(ms: number): Promise<void> {
    if (ms > 0 && !this.#signal.aborted) await this.clock.sleep(ms, this.#signal);
    this.#signal.throwIfAborted();
  }

  /** Repeats a request for as long as its fault is likely to pass. */
  async request<T>(send: () => Promise<T>, mayRepeat = isTransient): Promise<T> {
    let unanswered: unknown;
    for (let tries = 1; ; tries++) {
      do await this.sleep(this.#progress.throttledUntil - this.clock.now());
      while (this.#progress.throttledUntil > this.clock.now());
      try {
        return await send();
      } catch (error) {
        const fault = faultOf(error);
        // The attempt that got no proper answer may have arrived, and be the very thing that changed the ETag.
        if (httpStatusOf(fault) === 412) throw unanswered ?? error;
        if (isOutage(fault)) unanswered = error;
        const retryAt = fault.retryAt ?? this.clock.now() + 1000 * 2 ** (tries - 1);
        if (httpStatusOf(fault) === 429)
          this.#progress.throttledUntil = Math.max(this.#progress.throttledUntil, retryAt);
        const isLast = tries >= (isOutage(fault) ? TRIES_IN_OUTAGE : TRIES_WHILE_BUSY);
        if (fault.type === "operationFailed" || !mayRepeat(fault) || isLast) throw error;
        this.#progress.tell(`${codeOf(fault)}: trying again in ${secondsOf(retryAt - this.clock.now())}s`);
        await this.sleep(retryAt - this.clock.now());
      }
    }
  }

  /** Resolves once Azure has accepted the write, to a function that waits for its end. */
  start(
    label: OperationLabel,
    send: () => Promise<Operation | undefined>,
    mayRepeat = isTransient,
  ): Promise<() => Promise<void>> {
    return this.request(async () => {
      const sentAt = this.clock.now();
      const fail = (error: unknown): never => {
        const fault = error instanceof CloudError ? error.fault : undefined;
        this.#record(label, sentAt, fault?.code ?? "Unfinished", fault && httpStatusOf(fault));
        throw error;
      };
      const operation = await send().catch(fail);
      return () => this.#follow(operation).then(() => this.#record(label, sentAt, "Succeeded", undefined), fail);
    }, mayRepeat);
  }

  async #follow(first: Operation | undefined): Promise<void> {
    for (let operation = first; operation !== undefined;) {
      const running: Operation = operation;
      if (this.clock.now() - running.startedAt > OPERATION_MS) {
        const text = `The operation is still running after ${OPERATION_MS / 60_000} minutes.`;
        throw new CloudError({ type: "noAnswer", code: "OperationTimedOut", text });
      }
      await this.sleep(running.pollAt - this.clock.now());
      operation = await this.request(() => this.#cloud.poll(running));
    }
  }

  #record(label: OperationLabel, sentAt: number, outcome: string, status: number | undefined): void {
    const seconds = secondsOf(this.clock.now() - sentAt);
    this.#progress.operations.push({ ...label, outcome: redact(outcome), status, seconds });
  }
}
