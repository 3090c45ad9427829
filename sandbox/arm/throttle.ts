import { ArmError } from "./errors.ts";
import type { LoggedRequest } from "./request-log.ts";

const BUCKETS = {
  reads: { size: 250, perSecond: 25 },
  writes: { size: 200, perSecond: 10 },
  deletes: { size: 200, perSecond: 10 },
};
const NETWORK_LIMITS = { reads: 10_000, writes: 1000 };
const NETWORK_WINDOW_MS = 300_000;

/** ARM's token buckets, per subscription and caller, and behind them Microsoft.Network's five-minute limits. */
export class RateLimiter {
  readonly #buckets = new Map<string, { tokens: number; at: number }>();
  readonly #windows = new Map<string, { used: number; end: number }>();

  /** Counts the request, or throws. Either way `headers` tell what remains. */
  admit(subscription: string, request: LoggedRequest, headers: Record<string, string>): void {
    const kind = bucketOf(request.method);
    const { size, perSecond } = BUCKETS[kind];
    const key = `${subscription.toLowerCase()}|${request.caller}|${kind}`;
    const last = this.#buckets.get(key) ?? { tokens: size, at: request.at };
    const tokens = Math.min(size, last.tokens + ((request.at - last.at) * perSecond) / 1000);
    headers[`x-ms-ratelimit-remaining-subscription-${kind}`] = String(Math.max(0, Math.floor(tokens - 1)));
    if (tokens < 1)
      throw throttled(
        "SubscriptionRequestsThrottled",
        `${kind} for subscription '${subscription}'`,
        (1 - tokens) / perSecond,
      );
    this.#buckets.set(key, { tokens: tokens - 1, at: request.at });
    if (/\/microsoft\.network\//i.test(request.path))
      this.#admitToNetwork(subscription, kind === "reads" ? kind : "writes", request.at);
  }

  clear(): void {
    this.#buckets.clear();
    this.#windows.clear();
  }

  #admitToNetwork(subscription: string, kind: "reads" | "writes", now: number): void {
    const key = `${subscription.toLowerCase()}|${kind}`;
    let window = this.#windows.get(key);
    if (!window || window.end <= now) this.#windows.set(key, (window = { used: 0, end: now + NETWORK_WINDOW_MS }));
    if (++window.used > NETWORK_LIMITS[kind])
      throw throttled("TooManyRequests", `Microsoft.Network ${kind} in five minutes`, (window.end - now) / 1000);
  }
}

function bucketOf(method: string): keyof typeof BUCKETS {
  if (method === "GET") return "reads";
  return method === "DELETE" ? "deletes" : "writes";
}

function throttled(code: string, what: string, seconds: number): ArmError {
  const wait = Math.ceil(seconds);
  return new ArmError(
    429,
    code,
    `The number of ${what} exceeded the limit. Please try again after '${wait}' seconds.`,
    wait,
  );
}
