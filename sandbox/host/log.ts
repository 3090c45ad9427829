import { format } from "node:util";

export type Level = "trace" | "debug" | "information" | "warning" | "error" | "critical";

export interface HostLogRecord {
  level: Level;
  category: string;
  function?: string;
  invocationId?: string;
  message: string;
}

export type HostLog = (record: HostLogRecord) => void;

/** JSON lines on stdout. They are held until `open`, so that the ready line comes first. */
export function createLog(): { log: HostLog; open: () => void } {
  let held: string[] | undefined = [];
  return {
    log(record) {
      const line = `${JSON.stringify({ time: new Date().toISOString(), ...record })}\n`;
      if (held) held.push(line);
      else process.stdout.write(line);
    },
    open() {
      if (held?.length) process.stdout.write(held.join(""));
      held = undefined;
    },
  };
}

/** As in Azure, what the app prints to the console is logged without an invocation id. */
export function captureConsole(log: HostLog): void {
  const levels = { debug: "debug", log: "information", info: "information", warn: "warning", error: "error" } as const;
  for (const [method, level] of Object.entries(levels)) {
    console[method as keyof typeof levels] = (...args: unknown[]) =>
      log({ level, category: "Host.Function.Console", message: format(...args) });
  }
}
