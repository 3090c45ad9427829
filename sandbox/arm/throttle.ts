import { ArmError } from "./errors.ts";
import { actionOf, type LoggedRequest } from "./request-log.ts";

const BUCKETS = {
  reads: { size: 250, perSecond: 25 },
  writes: { size: 200, perSecond: 10 },
  deletes: { size: 200, perSecond: 10 },
};

/** ARM's token buckets, per subscription and caller. */
export class RateLimiter {
  readonly #buckets = new Map<string, { tokens: number; at: number }>();

  /** Counts the request, or throws. Either way `headers` tell what remains. */
  admit(subscription: string, request: LoggedRequest, headers: Record<string, string>): void {
    const kind = bucketOf(request.method);
    const { size, perSecond } = BUCKETS[kind];
    const key = `${subscription.toLowerCase()}|${request.caller}|${kind}`;
    const last = this.#buckets.get(key) ?? { tokens: size, at: request.at };
    const tokens = Math.min(size, last.tokens + ((request.at - last.at) * perSecond) / 1000);
    headers[`x-ms-ratelimit-remaining-subscription-${kind}`] = String(Math.max(0, Math.floor(tokens - 1)));
    if (tokens < 1) {
      const retryAfter = Math.ceil((1 - tokens) / perSecond);
      const message = `The number of ${kind} for subscription '${subscription}' exceeded the limit, at operation '${actionOf(request)}'. Please try again after '${retryAfter}' seconds.`;
      throw new ArmError(429, "SubscriptionRequestsThrottled", message, { retryAfter });
    }
    this.#buckets.set(key, { tokens: tokens - 1, at: request.at });
  }

  clear(): void {
    this.#buckets.clear();
  }
}

function bucketOf(method: string): keyof typeof BUCKETS {
  if (method === "GET") return "reads";
  return method === "DELETE" ? "deletes" : "writes";
}
