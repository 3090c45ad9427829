// Reads the JSON lines that the hosts and relays print.
import { isRecord } from "../../shared/util/data.ts";
import { clip } from "../../shared/util/text.ts";

export type ParsedLogLine = Record<string, unknown> & { source: string };

/** The app logs JSON through the host, which wraps it in a line of its own; the fields of both are merged. */
export function parseLogLine(source: string, line: string): ParsedLogLine {
  const outer = parseObject(line);
  if (!outer) return { source, msg: line };
  const text = outer.msg ?? outer.message;
  const inner = typeof text === "string" ? parseObject(text) : undefined;
  return { ...outer, msg: text, ...inner, source };
}

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Each sweep logs every problem that lasts, so one is printed only when it is new, has changed or has come back. */
export function warningPrinter(print: (warning: string) => void): (source: string, text: string) => void {
  const printed = new Set<string>();
  return (source, text) => {
    const line = parseLogLine(source, text);
    if (line.msg === "problem") {
      const problem = JSON.stringify([line.cluster, line.subject, line.since, line.message]);
      if (printed.has(problem)) return;
      printed.add(problem);
    }
    const warning = describeWarning(line);
    if (warning) print(warning);
  };
}

/** One line for the terminal, if the level is warning or worse. */
export function describeWarning(line: ParsedLogLine): string | undefined {
  const { source, level, cluster, key, msg, err, error, subject, message, fix } = line;
  const serious = typeof level === "number" ? level >= 40 : /^(warn|error|fatal|critical)/i.test(String(level));
  if (!serious) return undefined;
  const cause = msg === "problem" ? [message, fix].join(" ") : (err ?? error);
  const origin = [source, cluster, key].filter((part) => typeof part === "string").join(" ");
  const parts = [origin, msg, subject, isRecord(cause) ? cause.message : cause].filter(
    (part) => typeof part === "string",
  );
  return clip([...new Set(parts)].join(": "), 600);
}
