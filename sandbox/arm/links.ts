// The signature on an operation's link. It has the length and the four parameters of Azure's, but is no secret.
import { createHash } from "node:crypto";
import { ArmError } from "./errors.ts";

/** .NET counts time in ticks of 100 ns from the year 1. */
const TICKS_AT_UNIX_EPOCH = 621_355_968_000_000_000n;

function digest(text: string, bytes: number): string {
  return createHash("shake256", { outputLength: bytes }).update(text).digest("base64url");
}

const CERTIFICATE = digest("certificate", 1796);

function signatureOf(operationId: string, ticks: string): Record<"t" | "c" | "s" | "h", string> {
  const signed = `${operationId}|${ticks}`;
  return { t: ticks, c: CERTIFICATE, s: digest(`s|${signed}`, 256), h: digest(`h|${signed}`, 32) };
}

/** The part of the query that follows `api-version`. */
export function signLink(operationId: string, now: number): string {
  const ticks = TICKS_AT_UNIX_EPOCH + BigInt(Math.floor(now)) * 10_000n;
  return Object.entries(signatureOf(operationId, String(ticks)))
    .map(([name, value]) => `&${name}=${value}`)
    .join("");
}

export function checkSignature(operationId: string, query: URLSearchParams): void {
  const expected = signatureOf(operationId, query.get("t") ?? "");
  if (Object.entries(expected).every(([name, value]) => query.get(name) === value)) return;
  const message = `The link to operation ${operationId} has no valid signature. Use it exactly as it was given.`;
  throw new ArmError(400, "InvalidOperationSignature", message);
}
