// `berth verify`. Nothing goes to stdout until the group is removed, so that a closed pipe cannot end the run early.
import { randomBytes } from "node:crypto";
import { RUN_TAG } from "../../shared/operator/commands/verify/scratch-group.ts";
import { Verification, WHAT_IS_MADE } from "../../shared/operator/commands/verify/verify.ts";
import { exitCodeOf, type Verdict, type VerifyReport } from "../../shared/operator/verify/report.ts";
import { count, duration } from "../../shared/operator/views/words.ts";
import { connectForVerify } from "./connect.ts";
import type { VerifyFlags } from "./flags.ts";
import { confirm, type OutputLine, output, section, table, tell, toned, withProgress } from "./terminal.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** One Ctrl-C can arrive several times: from the terminal, and from each launcher that passes it on. */
const SAME_SIGNAL_MS = 1000;

const VERDICTS = {
  holds: toned("green", "holds"),
  fails: toned("red", "FAILS"),
  untried: toned("yellow", "untried"),
} as const;

const GROUP_STATES = {
  removed: "was removed",
  deleting: "is being deleted",
  left: "may still exist",
} as const;

export async function verify(flags: VerifyFlags): Promise<void> {
  const { target, connect } = connectForVerify(flags);
  const verification = new Verification(target, randomBytes(8).toString("hex"), connect, tell);
  if (flags.only !== undefined) verification.select(flags.only);
  const { name } = verification.group;
  const deleteByHand = `az group delete --subscription ${target.subscriptionId} --name ${name}`;

  tell(`Subscription ${target.subscriptionId} at ${target.resourceManagerEndpoint}, in ${target.location}`);
  tell(`To try ${count(verification.assumptions.length, "assumption")}, this makes resource group ${name},`);
  tell(`tagged ${RUN_TAG}, and in it at most:`);
  for (const line of WHAT_IS_MADE) tell(`  ${line}`);
  tell("Azure charges for the addresses and load balancers while they exist. No other group is changed.");
  tell("The group is removed at the end, also after an error or Ctrl-C.");
  await confirm(target.location, flags.yes, "the location");

  // The reader of a pipe dies of the same Ctrl-C, and a closed terminal takes no output. Neither may stop the removal.
  process.stderr.on("error", () => {});
  const stopListening = onSignals(verification, deleteByHand);
  const report = await withProgress("Still working", verification.run()).finally(stopListening);

  process.exitCode = exitCodeOf(report);
  output(flags.output, report, describeReport);
  if (report.group.state === "left") tell(`Resource group ${name} may still exist. Remove it with: ${deleteByHand}`);
  if (report.group.state === "deleting") tell(`If resource group ${name} does not go, remove it with: ${deleteByHand}`);
}

function onSignals(verification: Verification, deleteByHand: string): () => void {
  let firstAt: number | undefined;
  const listener = (): void => {
    if (firstAt === undefined) {
      firstAt = Date.now();
      tell("Interrupted. Removing the resource group.");
      verification.interrupt();
    } else if (Date.now() - firstAt > SAME_SIGNAL_MS) {
      if (verification.group.state === "left")
        tell(`Azure has not accepted the deletion yet. If you kill this process, run: ${deleteByHand}`);
      verification.stopWaiting();
    }
  };
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => SIGNALS.forEach((signal) => process.off(signal, listener));
}

function describeReport({ assumptions, operations, group, seconds }: VerifyReport): OutputLine[] {
  if (group.state === "notMade") return [`Nothing was tried. ${assumptions[0]?.detail}`];
  const timings = operations.map(({ method, resource, outcome, status, seconds: took }) => [
    `${took.toFixed(1)}s`.padStart(7),
    method,
    resource,
    status === undefined ? outcome : `${status} ${outcome}`,
  ]);
  const verdicts = assumptions.flatMap(({ id, statement, verdict, detail }) => [
    [VERDICTS[verdict], id, statement],
    ...(verdict === "holds" ? [] : [["", "", toned("bold", detail)]]),
  ]);
  const idsOf = (verdict: Verdict): string[] =>
    assumptions.filter((one) => one.verdict === verdict).map(({ id }) => id);
  const failed = idsOf("fails");
  return [
    ...section("Operations", table(timings)),
    ...section("Assumptions", table(verdicts)),
    "",
    `${idsOf("holds").length} held, ${failed.length} failed and ${idsOf("untried").length} could not be tried, in ${duration(seconds * 1000)}.`,
    ...(failed.length > 0 ? [toned("red", `Does not hold: ${failed.join(", ")}`)] : []),
    `Resource group ${group.name} ${GROUP_STATES[group.state]}.`,
  ];
}
