// Flex Consumption scales groups of functions apart, and an instance starts only the listeners of its own group.
import type { AppFunction } from "./worker.ts";

export const HTTP_GROUP = "http";

/** Event Grid delivers over HTTP, so its functions scale with the HTTP ones. Each other function scales alone. */
function scaleGroupOf({ name, trigger }: AppFunction): string {
  return ["httpTrigger", "eventGridTrigger"].includes(trigger.type) ? HTTP_GROUP : `function:${name}`;
}

export function functionsIn(group: string, functions: AppFunction[]): AppFunction[] {
  const members = functions.filter((fn) => scaleGroupOf(fn).toLowerCase() === group.toLowerCase());
  if (members.length > 0) return members;
  const groups = [...new Set(functions.map(scaleGroupOf))].sort();
  throw new Error(`The app has no scale group ${group}. Its groups are: ${groups.join(", ") || "none"}`);
}
