import { ConfigError } from "../../shared/config/document.ts";
import { diagnose } from "../../shared/operator/commands/doctor.ts";
import { type Check, failed } from "../../shared/operator/views/checks.ts";
import { count } from "../../shared/operator/views/words.ts";
import { connect } from "./connect.ts";
import type { Flags } from "./flags.ts";
import { type OutputLine, output, table, toned, withProgress } from "./terminal.ts";

const TONES = { ok: "green", warning: "yellow", failed: "red", skipped: "dim" } as const;

export async function doctor(flags: Flags & { as?: string }): Promise<void> {
  const checks = await withProgress("Checking", examine(flags));
  const healthy = checks.every(({ result }) => result !== "failed");
  output(flags.output, { healthy, checks }, () => describeChecks(checks));
  process.exitCode = healthy ? 0 : 1;
}

async function examine(flags: Flags & { as?: string }): Promise<Check[]> {
  try {
    const local = flags.dir !== undefined && flags.kubeconfig === undefined;
    const user = flags.as ?? (local ? await connect(flags, true).clusters[0]?.admin.whoAmI() : undefined);
    return await diagnose(connect(flags), user);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return error.problems.map((problem) => ({
      cluster: undefined,
      check: "configuration",
      ...failed(problem, "Correct the configuration file."),
    }));
  }
}

function describeChecks(checks: readonly Check[]): OutputLine[] {
  const rows = table(
    checks.flatMap(({ result, cluster, check, subject, detail, fix }) => [
      [
        toned(TONES[result], result),
        cluster === undefined ? check : `${cluster}: ${check}`,
        subject === undefined ? detail : `${subject}: ${detail}`,
      ],
      ...(fix === undefined ? [] : [["", "", toned("bold", `Fix: ${fix}`)]]),
    ]),
  );
  const failures = checks.filter(({ result }) => result === "failed").length;
  return [...rows, "", failures === 0 ? "No check failed." : `${count(failures, "check")} failed.`];
}
