// Holds the alert rules, as Bicep works them out, against Microsoft's parser and type check. It runs no query.
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { PROBLEM_KINDS } from "../../shared/health/problem.ts";
import { evaluate, INFRA } from "./tools.ts";

// The package has no exports: its two scripts define a global.
const require = createRequire(import.meta.url);
require("@kusto/language-service-next/bridge.min.js");
require("@kusto/language-service-next/Kusto.Language.Bridge.min.js");
const { GlobalState, KustoCode, Symbols } = (globalThis as any).Kusto.Language;

const TRACES =
  "(timestamp: datetime, message: string, severityLevel: int, itemType: string, customDimensions: dynamic, operation_Name: string, operation_Id: string, cloud_RoleName: string, cloud_RoleInstance: string)";
const listOf = (list: any): any[] => Array.from({ length: list.Count }, (_, i) => list.getItem(i));

function analyse(query: string) {
  const traces = Symbols.TableSymbol.From(TRACES).WithName("traces");
  const globals = GlobalState.Default.WithDatabase(new Symbols.DatabaseSymbol.ctor("insights", [traces]));
  const code = KustoCode.ParseAndAnalyze(query, globals);
  return {
    errors: listOf(code.GetDiagnostics()).map(({ Message }) => Message),
    columns: Object.fromEntries(listOf(code.ResultType.Columns).map(({ Name, Type }) => [Name, Type.Name])),
  };
}

let rules: any[];
const named = (name: string) => rules.find((rule) => rule.name === name);

beforeAll(async () => {
  ({ rules } = await evaluate({ clusters: ["prod", "test"] }, { rules: "alerts.alertRules(input.clusters, 20)" }));
}, 240_000);

test("the check finds a column that traces does not have", () => {
  expect(analyse("traces | where mesage has 'x'").errors).toEqual([expect.stringContaining("mesage")]);
});

test("every query is valid, and returns its rule's dimensions as strings", () => {
  for (const { name, query, dimensions } of rules) {
    const { errors, columns } = analyse(query);
    expect(errors, name).toEqual([]);
    expect(columns, name).toMatchObject(Object.fromEntries(dimensions.map((column: string) => [column, "string"])));
    expect(dimensions, name).toContain("fix");
    expect(dimensions.length, name).toBeLessThanOrEqual(6);
    expect(query, name).not.toMatch(/\b(union|search|bag_unpack|pivot|narrow)\b/);
  }
});

test("every file is a rule's query, and names only kinds of problem that exist", () => {
  for (const file of readdirSync(join(INFRA, "alerts")).filter((name) => name.endsWith(".kql"))) {
    const [beforeBlank] = readFileSync(join(INFRA, "alerts", file), "utf8").split(/[A-Z]+_[A-Z]+/);
    expect(
      rules.some(({ query }) => query.startsWith(beforeBlank)),
      file,
    ).toBe(true);
  }
  const kinds = /problemKind in \((.+)\)/.exec(named("service-pending").query)![1];
  expect(PROBLEM_KINDS).toEqual(expect.arrayContaining(JSON.parse(`[${kinds}]`)));
});

test("the released rules keep their names and their parameters", () => {
  expect(named("no-heartbeat").query).toContain('dynamic(["prod","test"])');
  expect(named("service-pending").query).toContain("ageSeconds > 1200");
  expect(named("poison-message").owner).toBe("platform");
});

test("each problem is an alert of its own, in a rule that notifies only its owner", () => {
  const onProblems = rules.filter(({ query }) => query.includes('== "problem"'));
  expect(onProblems.map(({ name, owner }) => `${name}: ${owner}`)).toEqual([
    "platform-critical: platform",
    "service-pending: platform",
    "platform-warning: platform",
    "tenant-problem: tenant",
  ]);
  for (const { owner, query, dimensions } of onProblems) {
    expect(query).toContain(`| where owner == "${owner}" and `);
    expect(dimensions).toEqual(["clusterName", "problemKind", "subject", "fix"]);
  }
});
