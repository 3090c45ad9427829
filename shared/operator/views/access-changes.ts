// The Services that a plan opens to the Internet or closes to everyone, judged by their security rules.
import { sideOf } from "../../azure/names.ts";
import { isPartOfDeny } from "../../rollout/exposure.ts";
import { INTERNET } from "../../rollout/security-rules.ts";
import { isServing } from "../../rollout/target.ts";
import { appliedSecurityRules, assignmentOf, type ServiceRecord } from "../../state/records.ts";
import type { ViewFacts } from "./service.ts";

export interface AccessChange {
  name: string;
  becomes: "open" | "closed";
}

/** A Service that is not serving yet, or no longer, is left out: the plan already shows it as added or removed. */
export function accessChanges(start: ViewFacts, end: ViewFacts): AccessChange[] {
  if (end.config.securityRules === "unmanaged") return [];
  return [...end.state.services.values()].flatMap((record) => {
    const earlier = start.state.services.get(record.name);
    const [was, becomes] = [earlier && admittedBy(earlier), admittedBy(record)];
    if (was === undefined || becomes === undefined || becomes === "limited" || becomes === was) return [];
    return { name: record.name, becomes };
  });
}

/** Undefined if the Service is not serving. */
function admittedBy(record: ServiceRecord): AccessChange["becomes"] | "limited" | undefined {
  const serving = Object.keys(record.balancers).filter((name) => isServing(record.balancers[name]));
  if (serving.length === 0) return undefined;
  const isPublic = serving.some((name) => sideOf(name) === "public");
  const rules = appliedSecurityRules(record)?.spec ?? [];
  const sources = rules.filter((rule) => !isPartOfDeny(rule)).flatMap((rule) => rule.sources);
  const isEveryone = (source: string): boolean =>
    source.toLowerCase() === INTERNET.toLowerCase() || source.endsWith("/0");
  if (sources.length > 0) return isPublic && sources.some(isEveryone) ? "open" : "limited";
  if (rules.length > 0) return "closed";
  // With no rule, Azure's default rules admit the virtual network only. A Service that opts out has its user's rules.
  return isPublic && assignmentOf(record)?.intent?.access !== undefined ? "closed" : "limited";
}
