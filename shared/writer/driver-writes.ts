// Sends a write that the driver has decided and stored, and logs what came of it.
import { CloudError, faultOf } from "../azure/failure.ts";
import type { Receipt, Run } from "../ports.ts";
import { momentOf } from "../runner/records.ts";
import { flatFault } from "../state/codec/failures.ts";
import { pendingWriteOf } from "../state/writer-state.ts";
import { listSome } from "../util/text.ts";
import { afterAccepted, afterWriteFailure } from "./answers.ts";
import type { Decision } from "./decide.ts";
import { UNSEEN } from "./read-lag.ts";
import type { Writer } from "./writer.ts";

/** How many requests to Azure one run has open at once. */
export const CONNECTIONS = 16;

/** If Azure refused the write, or did not answer, the receipt tells at most what is left of the provider's limits. */
export async function send(
  run: Run,
  { writer, request, differences }: Decision & { type: "write" },
): Promise<{ writer: Writer; receipt: Partial<Receipt> }> {
  const changes = listSome([...new Set(differences.map(({ action, what }) => `${action} ${what}`))]);
  const fields = {
    resource: writer.kind.describe(writer),
    services: pendingWriteOf(writer.state)?.items.length,
    changes,
  };
  run.log.info(fields, request.body === undefined ? "deleting" : "writing");
  try {
    const receipt = await run.cloud.write(request.id, request.body, request.etag, request.action);
    // The resource was just read, so ARM may have answered the deletion from the same lagging record as a read.
    if (receipt.wasAbsent) return { writer: afterWriteFailure(writer, UNSEEN, momentOf(run)), receipt };
    return { writer: afterAccepted(writer, receipt.operation, momentOf(run)), receipt };
  } catch (error) {
    const receipt = error instanceof CloudError ? { providerRemaining: error.providerRemaining } : {};
    return { writer: afterWriteFailure(writer, faultOf(error), momentOf(run)), receipt };
  }
}

export function logFailures({ log, clock }: Run, writer: Writer): void {
  for (const { service, failure, backoff } of writer.failures) {
    const retry = backoff && { attempts: backoff.attempts, retryInMs: backoff.notBefore - clock.now() };
    const azure = failure.azure && flatFault(failure.azure);
    const fields = { resource: writer.kind.describe(writer), service, kind: failure.kind, ...retry, azure };
    log[failure.kind === "contended" ? "info" : "warn"](fields, failure.message);
  }
}
