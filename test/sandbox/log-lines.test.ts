import { expect, test } from "vitest";
import { describeWarning, parseLogLine, warningPrinter } from "../../sandbox/stack/log-lines.ts";

const PROBLEM = {
  level: "warn",
  cluster: "local",
  msg: "problem",
  kind: "MisspeltClass",
  subject: "Service default/web",
  since: "2026-01-01T00:00:00.000Z",
  message: "Berth does not serve it.",
  fix: "Create it again.",
};

test("a problem's line has its subject, message and fix", () => {
  expect(describeWarning(parseLogLine("host-0", JSON.stringify(PROBLEM)))).toBe(
    "host-0 local: problem: Service default/web: Berth does not serve it. Create it again.",
  );
});

test("a problem is printed again only if it changes or comes back, whichever host sweeps", () => {
  const printed: string[] = [];
  const onLine = warningPrinter((text) => printed.push(text));
  const log = (source: string, fields: object) => onLine(source, JSON.stringify({ ...PROBLEM, ...fields }));
  log("host-0", { ageSeconds: 0 });
  log("host-1", { ageSeconds: 60 });
  expect(printed).toHaveLength(1);
  log("host-0", { message: "Something else." });
  log("host-0", { since: "2026-01-02T00:00:00.000Z" });
  log("host-0", { cluster: "other" });
  expect(printed).toHaveLength(4);
  for (const source of ["host-0", "host-0"]) onLine(source, '{"level":"error","msg":"sweep failed"}');
  expect(printed.slice(4)).toEqual(["host-0: sweep failed", "host-0: sweep failed"]);
});
