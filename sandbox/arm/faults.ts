import { ArmError, type ErrorDetail } from "./errors.ts";
import type { OperationError } from "./operations.ts";
import type { LoggedRequest } from "./request-log.ts";

interface FaultText {
  code?: string;
  message?: string | ((request: LoggedRequest) => string);
}

export interface Fault {
  when: (request: LoggedRequest) => boolean;
  /** How often it fires. Default: until removed. */
  times?: number;
  /** Answer with this error and change nothing. `retryAfter` is in seconds. */
  refuse?: FaultText & { status: number; retryAfter?: number; details?: ErrorDetail[] };
  /** Accept a valid write, and fail its operation when that ends. */
  fail?: FaultText;
  /** Carry out a valid request, and lose the reply. */
  loseReply?: boolean;
}

export interface InjectedFault {
  readonly fired: number;
  remove: () => void;
}

const DEFAULT_CODES: Record<number, string> = {
  400: "BadRequest",
  403: "AuthorizationFailed",
  404: "ResourceNotFound",
  409: "AnotherOperationInProgress",
  412: "PreconditionFailed",
  429: "TooManyRequests",
  503: "ServiceUnavailable",
};

function describe(
  { code, message }: FaultText,
  request: LoggedRequest,
  defaultCode = "InternalServerError",
): OperationError {
  const written = typeof message === "function" ? message(request) : message;
  return { code: code ?? defaultCode, message: written ?? "An error occurred." };
}

export class Faults {
  readonly #active = new Map<{ fired: number }, Fault>();

  add(fault: Fault): InjectedFault {
    if ([fault.refuse, fault.fail, fault.loseReply].filter(Boolean).length !== 1) {
      throw new Error("A fault needs exactly one of refuse, fail and loseReply.");
    }
    const handle = { fired: 0, remove: (): void => void this.#active.delete(handle) };
    if (fault.times !== 0) this.#active.set(handle, fault);
    return handle;
  }

  clear(): void {
    this.#active.clear();
  }

  refusal(request: LoggedRequest): ArmError | undefined {
    const refusal = this.#fire("refuse", request);
    if (!refusal) return undefined;
    const { code, message } = describe(refusal, request, DEFAULT_CODES[refusal.status]);
    return new ArmError(refusal.status, code, message, { retryAfter: refusal.retryAfter, details: refusal.details });
  }

  failure(request: LoggedRequest): OperationError | undefined {
    const failure = this.#fire("fail", request);
    return failure && describe(failure, request);
  }

  losesReply(request: LoggedRequest): boolean {
    return this.#fire("loseReply", request) ?? false;
  }

  #fire<Effect extends "refuse" | "fail" | "loseReply">(
    effect: Effect,
    request: LoggedRequest,
  ): Fault[Effect] | undefined {
    for (const [handle, fault] of this.#active) {
      if (!fault[effect] || !fault.when(request)) continue;
      if (++handle.fired >= (fault.times ?? Infinity)) this.#active.delete(handle);
      return fault[effect];
    }
    return undefined;
  }
}
