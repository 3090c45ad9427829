export type FailureKind = "invalid" | "rejected" | "unavailable" | "throttled" | "contended";

/** Every reason that the LoadBalancerReady condition can carry. */
export const REASONS = [
  "Ready",
  "Provisioning",
  "Deleting",
  "Paused",
  "InvalidSpec",
  "InvalidSource",
  "PolicyViolation",
  "Unplaceable",
  "PortConflict",
  "AddressNotFound",
  "AddressInUse",
  "ResourceConflict",
  "AzureRejected",
  "AzureUnavailable",
  "AzureThrottled",
  "AzureBusy",
] as const;

export type Reason = (typeof REASONS)[number];

export interface Failure {
  kind: FailureKind;
  reason: Reason;
  /** The same for the same cause: it reaches status and Events. */
  message: string;
  /** Azure's own words, for the log and `berth explain`. Absent when Berth refused without asking. */
  azure?: AzureFault;
}

export interface AzureFault {
  /** 0 when no answer came; 200 when an accepted operation failed later. */
  status: number;
  code: string;
  text: string;
  requestId?: string | undefined;
  retryAt?: number | undefined;
}

export class CloudError extends Error {
  readonly fault: AzureFault;

  constructor(fault: AzureFault) {
    super(`${fault.code}: ${fault.text}`);
    this.name = "CloudError";
    this.fault = fault;
  }
}

/** Azure's fault. Anything else that was thrown is not this caller's to handle. */
export function faultOf(error: unknown): AzureFault {
  if (error instanceof CloudError) return error.fault;
  throw error;
}

/** Berth's own verdict that a write cannot work as things stand. */
export function refusal(reason: Reason, message: string): Failure {
  return { kind: "rejected", reason, message };
}

export function invalid(reason: Reason, message: string): Failure {
  return { kind: "invalid", reason, message };
}
