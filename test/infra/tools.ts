// Runs Bicep and Helm, which `npm test` puts on PATH. Neither needs the network.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { promisify } from "node:util";
import { parseAllDocuments } from "yaml";
import { packageRoot } from "../../scripts/setup/index.mjs";

export const run = promisify(execFile);
export const INFRA = join(packageRoot, "infra");
export const CHART = join(INFRA, "kubernetes/berth");

/** Compiling also lints. A warning fails as an error does. */
export async function bicep(command: "build" | "build-params", file: string) {
  const { stdout, stderr } = await run("bicep", [command, file, "--stdout", "--no-restore"], { maxBuffer: 2 ** 24 });
  if (stderr.trim()) throw new Error(stderr);
  return JSON.parse(stdout);
}

export async function parametersOf(file: string): Promise<Record<string, any>> {
  const { parameters } = JSON.parse((await bicep("build-params", file)).parametersJson);
  return Object.fromEntries(Object.entries<any>(parameters).map(([name, { value }]) => [name, value]));
}

/** Has Bicep's own engine work out expressions that call the template's functions on `input`. */
export async function evaluate(input: object, expressions: Record<string, string>) {
  const dir = mkdtempSync(join(tmpdir(), "berth-bicep-"));
  const from = (file: string) => `'${relative(dir, join(INFRA, file))}'`;
  const lines = [
    "using 'main.bicep'",
    `import * as config from ${from("config.bicep")}`,
    `import * as settings from ${from("settings.bicep")}`,
    `import * as alerts from ${from("alerts/rules.bicep")}`,
    "var input = loadJsonContent('input.json')",
    `param results = {\n${Object.entries(expressions)
      .map(([name, text]) => `${name}: ${text}\n`)
      .join("")}}`,
  ];
  try {
    writeFileSync(join(dir, "input.json"), JSON.stringify(input));
    writeFileSync(join(dir, "main.bicep"), "param results object\noutput results object = results\n");
    writeFileSync(join(dir, "main.bicepparam"), lines.join("\n"));
    return (await parametersOf(join(dir, "main.bicepparam"))).results;
  } finally {
    rmSync(dir, { recursive: true });
  }
}

/** Every resource that a compiled template deploys, those of its modules included. */
export function resourcesOf(template: any): any[] {
  return Object.values<any>(template.resources)
    .filter(({ existing }) => !existing)
    .flatMap((resource) => [
      resource,
      ...(resource.properties?.template ? resourcesOf(resource.properties.template) : []),
    ]);
}

/** Helm with no kubeconfig but the one given. */
export function helm(args: string[], kubeconfig = "/dev/null") {
  return run("helm", args, { env: { PATH: process.env.PATH, HOME: tmpdir(), KUBECONFIG: kubeconfig } });
}

const CHART_VALUES = {
  cluster: "prod",
  "app.user": "11111111-1111-1111-1111-111111111111",
  "relay.image": "berth-relay:0.1.0",
  "relay.topic": "https://berth.example/api/events",
  "relay.clientId": "22222222-2222-2222-2222-222222222222",
};

export function chartArgs(values: Record<string, string | boolean>) {
  const flags = Object.entries({ ...CHART_VALUES, ...values }).map(([key, value]) => `--set=${key}=${value}`);
  return [CHART, "--namespace=berth-system", ...flags];
}

export async function renderChart(values: Record<string, string | boolean> = {}): Promise<any[]> {
  const { stdout } = await helm(["template", "berth", ...chartArgs(values)]);
  return parseAllDocuments(stdout)
    .map((document) => document.toJS())
    .filter(Boolean);
}
