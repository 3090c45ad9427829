export interface ErrorDetail {
  code: string;
  message: string;
}

export interface ErrorExtras {
  /** In seconds. */
  retryAfter?: number;
  details?: ErrorDetail[];
}

/**
 * An ARM error. `ArmSimulator.handle` turns it into a response, while helpers such as `put` throw it to their caller.
 */
export class ArmError extends Error {
  readonly status: number;
  readonly code: string;
  readonly retryAfter: number | undefined;
  readonly details: ErrorDetail[];

  constructor(status: number, code: string, message: string, { retryAfter, details = [] }: ErrorExtras = {}) {
    super(message);
    this.name = "ArmError";
    this.status = status;
    this.code = code;
    this.retryAfter = retryAfter;
    this.details = details;
  }
}

/** Microsoft.Network wraps several causes in this one code, and only the detail tells them apart. */
export function retryable(detail: ErrorDetail, retryAfter?: number): ArmError {
  return new ArmError(429, "RetryableError", "A retryable error occurred.", { retryAfter, details: [detail] });
}

export function refuse(code: string, message: string): never {
  throw new ArmError(400, code, message);
}

export function refuseReference(target: string, from: string): never {
  refuse(
    "InvalidResourceReference",
    `Resource ${target} referenced by resource ${from} was not found. Please make sure that the referenced resource exists, and that both resources are in the same region.`,
  );
}

export function refuseFormat(detail: string): never {
  refuse("InvalidRequestFormat", `Cannot parse the request. ${detail}`);
}
