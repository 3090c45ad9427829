// A ServiceSet's status and Events.
import { type KubernetesEvent, transitionTime } from "../kubernetes/objects.ts";
import { LINE_STATES, type ServiceSet, type SetMember, type SetStatus } from "../kubernetes/service-set.ts";
import { warningEvent } from "../service/events.ts";
import type { SetBackoff } from "../state/service-set.ts";
import { equal } from "../util/data.ts";
import { clip, printable } from "../util/text.ts";

export const MAX_MEMBER_MESSAGE = 600;

function describeMember({ name, message }: SetMember): string {
  return `Service ${name}: ${message}`;
}

function asShown(member: SetMember): SetMember {
  return member.message === undefined ? member : { ...member, message: printable(member.message) };
}

function joinSome(sentences: readonly string[]): string {
  const rest = sentences.length - 3;
  return sentences.slice(0, 3).join(" ") + (rest > 0 ? ` And ${rest} more.` : "");
}

export function setStatusOf(set: ServiceSet, errors: readonly string[], members: SetMember[], now: number): SetStatus {
  const rank = ({ state }: SetMember): number => LINE_STATES.indexOf(state);
  const behind = members.filter(({ state }) => state !== "Ready").sort((a, b) => rank(a) - rank(b));
  const reason = errors.length > 0 ? "RenderError" : (behind[0]?.state ?? "Ready");
  const message =
    reason === "Ready"
      ? `Every Service is as declared. ${joinSome(members.filter((member) => member.message).map(describeMember))}`.trim()
      : joinSome([...errors, ...behind.map(describeMember)]);

  const status = reason === "Ready" ? "True" : "False";
  const last = set.status?.conditions?.find(({ type }) => type === "Ready");
  const lastTransitionTime = transitionTime(last, status, now);
  const observedGeneration = set.metadata.generation;
  const others = set.status?.conditions?.filter((one) => one !== last) ?? [];
  return {
    observedGeneration,
    summary: `${members.length - behind.length}/${members.length}`,
    conditions: [
      ...others,
      { type: "Ready", status, reason, message: printable(message), lastTransitionTime, observedGeneration },
    ],
    services: members.map(asShown),
  };
}

/** A Warning Event for each problem that the status does not show yet. */
export function setEventsOf(set: ServiceSet, errors: readonly string[], members: SetMember[]): KubernetesEvent[] {
  const isProblem = ({ state, message }: SetMember): boolean =>
    !!message && !["Pending", "Recreating", "Terminating"].includes(state);
  const isNew = ({ name, state, message }: SetMember): boolean =>
    !set.status?.services?.some((old) => equal([old.name, old.state, old.message], [name, state, message]));
  const problems = members.map(asShown).filter((member) => isProblem(member) && isNew(member));
  const fresh = set.status?.observedGeneration === set.metadata.generation ? [] : errors;
  return [
    ...fresh.map((message) => warningEvent("RenderError", message)),
    ...problems.map((one) => warningEvent(one.state === "Ready" ? "DuplicateName" : one.state, describeMember(one))),
  ].slice(0, 5);
}

/** Only a 422 has stable text. Others may have ids and times, so `previous` is reused to keep status unchanged. */
export function refusalText(what: string, code: number, answer: string, previous: SetBackoff | undefined): string {
  if (code === 0 || code === 429 || code >= 500) {
    const webhook = /failed calling webhook ("[^"]{1,253}")/.exec(answer)?.[1];
    const culprit = webhook ? `Admission webhook ${webhook}` : "The API server";
    return `${culprit} failed during ${what}. Berth keeps trying; its log has the answer.`;
  }
  if (code !== 422 && previous?.code === code) return previous.failure.message;
  return clip(`The API server refused ${what}: ${answer.replace(/\.$/, "")}.`, MAX_MEMBER_MESSAGE);
}
