import { retryable, type ArmError } from "./errors.ts";
import type { ArmLimits } from "./store.ts";

/** Polls count as reads, and deletes as writes. */
export type CallKind = "reads" | "writes";

export interface NetworkCall {
  subscription: string;
  kind: CallKind;
  at: number;
}

/** Reports of this throttle differ in its outer code. */
export type ThrottleCode = "RetryableError" | "TooManyRequests";

interface CallWindow {
  used: number;
  bytes: number;
  end: number;
  /** Every call is refused until the window ends. */
  closed: boolean;
}

const WINDOW_MS = 300_000;

/** Microsoft.Network's own throttle, behind ARM's token buckets. All callers in a subscription share it. */
export class NetworkThrottle {
  readonly #limits: ArmLimits;
  readonly #windows = new Map<string, CallWindow>();
  readonly #imposed = new Map<CallKind, { until: number; code: ThrottleCode }>();

  constructor(limits: ArmLimits) {
    this.#limits = limits;
  }

  /** Throttles every subscription, as if another caller had used up the limit. */
  impose(kind: CallKind, until: number, code: ThrottleCode): void {
    this.#imposed.set(kind, { until, code });
  }

  checkImposed(call: NetworkCall): void {
    const imposed = this.#imposed.get(call.kind);
    if (imposed && call.at < imposed.until) throw tooManyCalls(call, imposed.until, imposed.code);
  }

  /** Counts the call, or throws. */
  admit(call: NetworkCall): void {
    const window = this.#windowOf(call);
    const limit = call.kind === "reads" ? this.#limits.networkReads : this.#limits.networkWrites;
    if (window.closed || ++window.used > limit) throw tooManyCalls(call, window.end);
    if (window.bytes > this.#limits.networkReadBytes) throw tooMuchRead(call, window.end);
  }

  countBytes(call: NetworkCall, bytes: number): void {
    this.#windowOf(call).bytes += bytes;
  }

  /** One public IP operation too many stops all the subscription's writes for the rest of the window. */
  admitPublicIpOperation(call: NetworkCall, running: number): void {
    if (running < this.#limits.publicIpOperations) return;
    const window = this.#windowOf(call);
    window.closed = true;
    throw tooManyCalls(call, window.end);
  }

  clear(): void {
    this.#windows.clear();
    this.#imposed.clear();
  }

  #windowOf({ subscription, kind, at }: NetworkCall): CallWindow {
    const key = `${subscription.toLowerCase()}|${kind}`;
    let window = this.#windows.get(key);
    if (!window || window.end <= at)
      this.#windows.set(key, (window = { used: 0, bytes: 0, end: at + WINDOW_MS, closed: false }));
    return window;
  }
}

function tooManyCalls({ subscription, at }: NetworkCall, until: number, code?: ThrottleCode): ArmError {
  const wait = Math.ceil((until - at) / 1000);
  const message = `Subscription ${subscription} made too many calls in the last 5 minutes, and exceeds Microsoft.Network's throttling limit. The call can be retried in ${wait} seconds.`;
  return retryable({ code: "RetryableErrorDueToTooManyCalls", message }, wait, code);
}

function tooMuchRead({ subscription, at }: NetworkCall, until: number): ArmError {
  const wait = Math.ceil((until - at) / 1000);
  const message = `Subscription ${subscription} read too much data from Microsoft.Network in the last 5 minutes. The call can be retried in ${wait} seconds.`;
  // The misspelling is Azure's.
  return retryable({ code: "RetryableErrorDueTooHighReadDataSize", message }, wait);
}
