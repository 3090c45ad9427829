// The requests that every writer makes, and what their answers mean for its ledger.
import { failureKindOf } from "../azure/errors.ts";
import { faultOf } from "../azure/failure.ts";
import type { Resource } from "../azure/resources.ts";
import type { Receipt, Run } from "../ports.ts";
import { flatFault } from "../state/codec/failures.ts";
import { listSome } from "../util/text.ts";
import type { Write } from "./decide.ts";
import type { Ledger } from "./writer.ts";

/** Asks after the write in flight. False while there is nothing to do but wait. */
export async function follow<T>(run: Run, ledger: Ledger<T>): Promise<boolean> {
  const { pending: flight } = ledger.memo;
  if (flight?.operation === undefined) return true;
  try {
    const operation = await run.cloud.poll(flight.operation);
    ledger.memo.pending = { ...flight, operation };
    if (operation !== undefined) return false;
    ledger.succeed();
  } catch (error) {
    const fault = faultOf(error);
    if (fault.type === "operationFailed") ledger.fail(fault);
    else if (failureKindOf(fault) === "throttled") ledger.close("read", ledger.writer.failureOf(fault));
    // The operation cannot be read, so the resource itself will have to tell.
    else ledger.memo.pending = { ...flight, operation: undefined };
  }
  return ledger.isOpen("read");
}

/** Runs the reads that a decision needs. If one fails, the ledger backs off and there is no result. */
export async function reading<T, R>(ledger: Ledger<T>, read: () => Promise<R>): Promise<R | undefined> {
  try {
    return await read();
  } catch (error) {
    ledger.close("read", ledger.writer.failureOf(faultOf(error)));
    return undefined;
  }
}

/** The write must already be on record in the table. */
export async function send<T>(
  run: Run,
  ledger: Ledger<T>,
  id: string,
  write: Write<object>,
  etag: Resource["etag"],
): Promise<Receipt | undefined> {
  const { pending: flight } = ledger.memo;
  const changes = listSome(write.differences.map(({ action, what }) => `${action} ${what}`));
  run.log.info(
    { resource: ledger.writer.resource, services: flight?.items.length, changes },
    write.body === null ? "deleting" : "writing",
  );
  try {
    const receipt = await run.cloud.write(id, write.body, etag);
    ledger.memo.pending = flight && { ...flight, operation: receipt.operation };
    if (receipt.operation === undefined) {
      ledger.succeed();
      ledger.memo.review = true;
    }
    return receipt;
  } catch (error) {
    ledger.moment.now = run.clock.now();
    ledger.fail(faultOf(error));
    return undefined;
  }
}

export function logFailures<T>({ log }: Run, { failures, writer, moment }: Ledger<T>): void {
  for (const { service, backoff } of failures.splice(0)) {
    const { failure, attempts, notBefore } = backoff;
    const fields = {
      resource: writer.resource,
      service,
      kind: failure.kind,
      attempts,
      retryInMs: notBefore - moment.now,
      azure: failure.azure && flatFault(failure.azure),
    };
    log[failure.kind === "contended" ? "info" : "warn"](fields, failure.message);
  }
}
