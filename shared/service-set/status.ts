// What a set says about itself.
import { type KubernetesEvent, transitionTime } from "../kubernetes/objects.ts";
import { type Line, LINE_STATES, type ServiceSet, type SetStatus } from "../kubernetes/service-set.ts";
import type { SetBackoff } from "../state/service-set.ts";
import { equal } from "../util/json.ts";
import { clip } from "../util/text.ts";

const MAX_MESSAGE = 600;

function describe({ name, message }: Line): string {
  return `Service ${name}: ${message}`;
}

function joinSome(sentences: readonly string[]): string {
  const rest = sentences.length - 3;
  return sentences.slice(0, 3).join(" ") + (rest > 0 ? ` And ${rest} more.` : "");
}

export function setStatusOf(set: ServiceSet, errors: readonly string[], lines: Line[], now: number): SetStatus {
  const rank = ({ state }: Line): number => LINE_STATES.indexOf(state);
  const behind = lines.filter(({ state }) => state !== "Ready").sort((a, b) => rank(a) - rank(b));
  const reason = errors.length > 0 ? "RenderError" : (behind[0]?.state ?? "Ready");
  const message =
    reason === "Ready"
      ? `Every Service is as declared. ${joinSome(lines.filter((line) => line.message).map(describe))}`.trim()
      : joinSome([...errors, ...behind.map(describe)]);

  const status = reason === "Ready" ? "True" : "False";
  const last = set.status?.conditions?.find(({ type }) => type === "Ready");
  const lastTransitionTime = transitionTime(last, status, now);
  const observedGeneration = set.metadata.generation;
  const others = set.status?.conditions?.filter((one) => one !== last) ?? [];
  return {
    observedGeneration,
    summary: `${lines.length - behind.length}/${lines.length}`,
    conditions: [...others, { type: "Ready", status, reason, message, lastTransitionTime, observedGeneration }],
    services: lines,
  };
}

/** A warning for each trouble that the set's status does not show yet. */
export function setEventsOf(set: ServiceSet, errors: readonly string[], lines: readonly Line[]): KubernetesEvent[] {
  const isNews = ({ name, state, message }: Line): boolean =>
    !set.status?.services?.some((old) => equal([old.name, old.state, old.message], [name, state, message]));
  const troubles = lines
    .filter((line) => line.message && !["Pending", "Recreating", "Terminating"].includes(line.state) && isNews(line))
    .map((line) => ({ reason: line.state === "Ready" ? "DuplicateName" : line.state, message: describe(line) }));
  const fresh = set.status?.observedGeneration === set.metadata.generation ? [] : errors;
  return [...fresh.map((message) => ({ reason: "RenderError", message })), ...troubles]
    .slice(0, 5)
    .map((notice) => ({ type: "Warning", ...notice }));
}

/** Only validation is sure to word the same cause the same way each time. Other answers may hold ids and times. */
export function refusalText(what: string, code: number, answer: string, same: SetBackoff | undefined): string {
  if (code === 0 || code === 429 || code >= 500) {
    const webhook = /failed calling webhook ("[^"]{1,253}")/.exec(answer)?.[1];
    const culprit = webhook ? `Admission webhook ${webhook}` : "The API server";
    return `${culprit} failed during ${what}. Berth keeps trying; its log has the answer.`;
  }
  if (code !== 422 && same?.code === code) return same.failure.message;
  return clip(`The API server refused ${what}: ${answer.replace(/\.$/, "")}.`, MAX_MESSAGE);
}
