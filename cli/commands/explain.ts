import { readExplanation } from "../../shared/operator/commands/inspect.ts";
import { describeApp, describeAttempts } from "../../shared/operator/views/cluster.ts";
import type { Explanation } from "../../shared/operator/views/explanation.ts";
import type { FailureView } from "../../shared/operator/views/service.ts";
import { ago, dueIn } from "../../shared/operator/views/words.ts";
import { WAITS } from "../../shared/rollout/phase.ts";
import { connect, onlyCluster, serviceName } from "./connect.ts";
import type { ServiceFlags } from "./flags.ts";
import { TONES } from "./status.ts";
import { type OutputLine, output, section, type Span, table, toned } from "./terminal.ts";

export async function explain(text: string, flags: ServiceFlags): Promise<void> {
  const name = serviceName(text, flags);
  const operator = connect(flags);
  output(flags.output, await readExplanation(operator, onlyCluster(operator), name), describeExplanation);
}

type Field = [string, Span | undefined | false];

export function fields(all: readonly Field[]): OutputLine[] {
  return table(all.flatMap(([label, value]) => (value ? [[`${label}:`, value]] : [])));
}

export function failureFields(failure: FailureView, now: string): Field[] {
  const { azure } = failure;
  return [
    ["Attempts", describeAttempts(failure, now)],
    ["Azure said", azure && `${azure.code}${azure.status >= 300 ? ` (HTTP ${azure.status})` : ""}: ${azure.text}`],
    ["Request id", azure?.requestId],
  ];
}

function describeExplanation(found: Explanation): OutputLine[] {
  const { at, state, phase, since, failure, configuration, why, app, heldUntil } = found;
  return [
    ...fields([
      ["Service", `${found.name} in cluster ${found.cluster}`],
      ["State", toned(TONES[state], state + (failure ? ` (${failure.reason})` : ""))],
      ["Phase", phase && phase.name + (phase.waitsFor ? `, waiting for ${WAITS[phase.waitsFor]}` : "")],
      ["Changed", since && ago(since, at)],
      ["Load balancer", found.balancer],
      ["Address", found.addresses.join(", ") || "none"],
      ["Placement", configuration === undefined ? "not placed" : configuration + (why ? `, because ${why}` : "")],
      ["Waiting for", found.waitingFor.join(", ")],
      ["Message", found.message],
      ...(failure ? failureFields(failure, at) : []),
      ["Hold ends", heldUntil && dueIn(heldUntil, at)],
      ["App", app.state !== "running" && toned("red", describeApp(app, at))],
      ["What to do", found.advice && toned("bold", found.advice)],
    ]),
    ...section("Warnings", found.warnings),
    ...section(
      "Configurations",
      table(
        found.candidates.map(({ configuration: name, rules, maxRules, objection }) => [
          name,
          `${rules}/${maxRules} rules`,
          objection ?? (name === configuration ? "its place" : "eligible"),
        ]),
      ),
    ),
    ...section("In Azure", found.resources),
  ];
}
