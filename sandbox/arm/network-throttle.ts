import { retryable, type ArmError } from "./errors.ts";
import type { ArmLimits } from "./store.ts";

/** Polls count as reads, and deletes as writes. */
export type CallKind = "reads" | "writes";

export interface NetworkCall {
  subscription: string;
  kind: CallKind;
  at: number;
}

interface Window {
  used: number;
  end: number;
  /** Every call is refused until the window ends. */
  closed: boolean;
}

const WINDOW_MS = 300_000;

/** Microsoft.Network's own throttle, behind ARM's token buckets. All callers in a subscription share it. */
export class NetworkThrottle {
  readonly #limits: ArmLimits;
  readonly #windows = new Map<string, Window>();
  #imposedUntil = { reads: -Infinity, writes: -Infinity };

  constructor(limits: ArmLimits) {
    this.#limits = limits;
  }

  /** Throttles every subscription, as if another caller had used up the limit. */
  impose(kind: CallKind, until: number): void {
    this.#imposedUntil[kind] = until;
  }

  checkImposed(call: NetworkCall): void {
    const until = this.#imposedUntil[call.kind];
    if (call.at < until) throw tooManyCalls(call, until);
  }

  /** Counts the call, or throws. */
  admit(call: NetworkCall): void {
    const window = this.#windowOf(call);
    const limit = call.kind === "reads" ? this.#limits.networkReads : this.#limits.networkWrites;
    if (window.closed || ++window.used > limit) throw tooManyCalls(call, window.end);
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
    this.#imposedUntil = { reads: -Infinity, writes: -Infinity };
  }

  #windowOf({ subscription, kind, at }: NetworkCall): Window {
    const key = `${subscription.toLowerCase()}|${kind}`;
    let window = this.#windows.get(key);
    if (!window || window.end <= at) this.#windows.set(key, (window = { used: 0, end: at + WINDOW_MS, closed: false }));
    return window;
  }
}

function tooManyCalls({ subscription, at }: NetworkCall, until: number): ArmError {
  const wait = Math.ceil((until - at) / 1000);
  const message = `Subscription ${subscription} made too many calls in the last 5 minutes, and exceeds Microsoft.Network's throttling limit. The call can be retried in ${wait} seconds.`;
  return retryable({ code: "RetryableErrorDueToTooManyCalls", message }, wait);
}
