export const LEVELS = ["trace", "debug", "information", "warning", "error", "critical"] as const;

export type Level = (typeof LEVELS)[number];

/** The lowest level that is logged, by the start of a category in lower case. `default` is for all others. */
export type LogLevels = Readonly<Record<string, Level | "none">>;

export interface HostLogRecord {
  level: Level;
  category: string;
  function?: string;
  invocationId?: string;
  message: string;
}

export type HostLog = (record: HostLogRecord) => void;

/** The process's own streams. `captureOutput` takes `process.stdout` and `process.stderr` over for the app. */
export const output = {
  stdout: process.stdout.write.bind(process.stdout),
  stderr: process.stderr.write.bind(process.stderr),
};

/** JSON lines on stdout. They are held until `open`, so that the ready line comes first. */
export function createLog(): { log: HostLog; open: () => void } {
  let held: string[] | undefined = [];
  return {
    log(record) {
      const line = `${JSON.stringify({ time: new Date().toISOString(), ...record })}\n`;
      if (held) held.push(line);
      else output.stdout(line);
    },
    open() {
      if (held?.length) output.stdout(held.join(""));
      held = undefined;
    },
  };
}

/** The longest prefix of the category that has a level decides. */
export function isLogged({ level, category }: Pick<HostLogRecord, "level" | "category">, levels: LogLevels): boolean {
  const [prefix = "default"] = Object.keys(levels)
    .filter((start) => category.toLowerCase().startsWith(start))
    .sort((a, b) => b.length - a.length);
  const lowest = levels[prefix] ?? "information";
  return lowest !== "none" && LEVELS.indexOf(level) >= LEVELS.indexOf(lowest);
}

/** Azure's host guesses the level of each line of stderr from its words. */
export function levelOfStderr(line: string): Level {
  if (/warn/i.test(line)) return "warning";
  return /error|fail|severe|unhandled exception/i.test(line) ? "error" : "information";
}

/** As in Azure, what the app prints is logged a line at a time, without an invocation id. */
export function captureOutput(log: HostLog): void {
  const capture = (stream: NodeJS.WriteStream, levelOf: (line: string) => Level): void => {
    let unfinished = "";
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      const lines = (unfinished + Buffer.from(chunk).toString()).split("\n");
      unfinished = lines.pop()!;
      for (const message of lines) log({ level: levelOf(message), category: "Host.Function.Console", message });
      const done = rest.at(-1);
      if (typeof done === "function") process.nextTick(done);
      return true;
    };
  };
  capture(process.stdout, () => "information");
  capture(process.stderr, levelOfStderr);
}
