// The labelled lines of an explanation, which the terminal and the page share.
import { WAITS } from "../../rollout/phase.ts";
import { describeAttempts } from "./cluster.ts";
import type { Explanation } from "./explanation.ts";
import type { FailureView } from "./service.ts";
import { ago, dueIn } from "./words.ts";

/** One without a value is not shown. */
export type LabelledText = [label: string, value: string | undefined | false];

export function failureFields(failure: FailureView, now: string): LabelledText[] {
  const { azure } = failure;
  return [
    ["Attempts", describeAttempts(failure, now)],
    ["Azure said", azure && `${azure.code}${azure.status >= 300 ? ` (HTTP ${azure.status})` : ""}: ${azure.text}`],
    ["Request id", azure?.requestId],
  ];
}

export function describeState({ state, failure }: Explanation): string {
  return state + (failure ? ` (${failure.reason})` : "");
}

export function explanationFields(found: Explanation): LabelledText[] {
  const { at, phase, since, failure, configuration, why, heldUntil } = found;
  return [
    ["Phase", phase && phase.name + (phase.waitsFor ? `, waiting for ${WAITS[phase.waitsFor]}` : "")],
    ["Changed", since && ago(since, at)],
    ["Load balancer", found.balancer],
    ["Address", found.addresses.join(", ") || "none"],
    ["Placement", configuration === undefined ? "not placed" : configuration + (why ? `, because ${why}` : "")],
    ["Waiting for", found.waitingFor.join(", ")],
    ["Message", found.message],
    ...(failure ? failureFields(failure, at) : []),
    ["Hold ends", heldUntil && dueIn(heldUntil, at)],
  ];
}

export function candidateRows({ candidates, configuration }: Explanation): [string, string, string][] {
  return candidates.map(({ configuration: name, rules, maxRules, objection }) => [
    name,
    `${rules}/${maxRules} rules`,
    objection ?? (name === configuration ? "its place" : "eligible"),
  ]);
}
