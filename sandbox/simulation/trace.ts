// Merges a run's timeline with Berth's log, to explain a failed seed.
import type { Scenario } from "./scenario.ts";

export function traceOf({ world, timeline, start }: Scenario, lines: number): string {
  const logs = world.logs
    .filter(({ level, message }) => level !== "debug" && message !== "heartbeat")
    .map(({ at, message, fields: { cluster, step, key, service, resource, changes, configuration, error, azure } }) => {
      const details = [
        service,
        resource,
        changes,
        configuration,
        error,
        (azure as { text?: string } | undefined)?.text,
      ];
      return {
        at,
        text: `    ${[cluster, step, key].filter(Boolean).join(" ")}: ${message} ${details.filter(Boolean).join("; ")}`,
      };
    });
  // Keep only the first few repeats of a line, so that a retry loop does not crowd out the rest.
  const seen = new Map<string, number>();
  const fresh = logs.filter(({ text }) => {
    const key = text.replace(/[\da-f-]{36}/g, "");
    return seen.set(key, (seen.get(key) ?? 0) + 1).get(key)! <= 4;
  });
  const all = [...timeline, ...fresh].sort((a, b) => a.at - b.at);
  const shown = all.filter(({ text }, i) => i >= all.length - lines || /^(a|b|conditions) /.test(text));
  const short = (text: string): string =>
    text
      .replace(/(a[\da-f]{4})[\da-f]{27}|(_[\da-f]{4})[\da-f]{28}/g, "$1$2")
      .replace(/\/subscriptions\S+Network\//g, "")
      .slice(0, 260);
  return shown.map(({ at, text }) => `${((at - start) / 1000).toFixed(2).padStart(8)} ${short(text)}`).join("\n");
}
