import { retry as retryService } from "../../shared/operator/commands/retry.ts";
import { failureFields } from "../../shared/operator/views/explanation-fields.ts";
import { duration, timeOf } from "../../shared/operator/views/words.ts";
import { PAUSED } from "../../shared/service/status.ts";
import { connect, onlyCluster, serviceName } from "./connect.ts";
import { fields } from "./explain.ts";
import type { ServiceFlags } from "./flags.ts";
import { output, tell, toned, withProgress } from "./terminal.ts";

export async function retry(text: string, flags: ServiceFlags & { timeout: number }): Promise<void> {
  const name = serviceName(text, flags);
  const operator = connect(flags);
  const timeoutMs = flags.timeout * 1000;
  const outcome = await withProgress(
    "Still waiting",
    retryService(operator, onlyCluster(operator), { name, timeoutMs, tell }),
  );
  const verdict = {
    ready: toned("green", `${name} is ready.`),
    failed: toned("red", `${name} ${outcome.message.startsWith(PAUSED) ? "is paused" : "failed again"}.`),
    waiting: toned("yellow", `${name} has no outcome after ${duration(timeoutMs)}; the request stands.`),
  }[outcome.result];
  output(flags.output, { name, ...outcome }, ({ message, failure }) => [
    [verdict, ` ${message}`],
    ...(failure ? fields(failureFields(failure, timeOf(operator.clock.now()))) : []),
  ]);
  process.exitCode = outcome.result === "ready" ? 0 : 1;
}
