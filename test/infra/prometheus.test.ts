// Holds the metrics and the example rules against Prometheus, which `npm test` puts on PATH.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { serve } from "../../sandbox/host/http.ts";
import { findProgram } from "../../scripts/setup/index.mjs";
import { readMetrics } from "../../shared/operator/commands/metrics.ts";
import { operatorOf } from "../cli/world-operator.ts";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";
import { INFRA, run } from "./tools.ts";

const RULES = join(INFRA, "prometheus/rules.yaml");

let answers: Record<string, string>;

beforeAll(async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  await world.runFor(120);
  const [operator] = operatorOf(world);
  const healthy = await readMetrics(operator);
  const withProblem = (labels: string) => healthy.replace(`${labels}} 0`, `${labels}} 1`);
  answers = {
    healthy,
    typo: withProblem('kind="ServiceFailing",severity="warning",owner="tenant"'),
    outage: withProblem('kind="NoBackends",severity="critical",owner="platform"'),
    unswept: healthy.replace(/^(berth_heartbeat_age_seconds\S+) .+/m, "$1 +Inf"),
    unreadable: await readMetrics({ ...operator, storage: undefined }),
  };
});

test("the rules read only metrics that Berth has", () => {
  const names = readFileSync(RULES, "utf8").match(/\bberth_\w+/g)!;
  expect(names.filter((name) => !answers.healthy!.includes(`\n${name}{`))).toEqual([]);
});

/** Starts Prometheus on loopback, and returns a function that gives the labels of the series that a query finds. */
async function startPrometheus(config: object) {
  const dir = mkdtempSync(join(tmpdir(), "berth-prometheus-"));
  writeFileSync(join(dir, "prometheus.yml"), JSON.stringify(config));
  const spare = await serve(0, () => ({ status: 404 }));
  await spare.stop();
  const prometheus = spawn("prometheus", [`--web.listen-address=${new URL(spare.url).host}`, "--log.level=error"], {
    cwd: dir,
    stdio: ["ignore", "ignore", "inherit"],
  });
  const closed = once(prometheus, "close");
  onTestFinished(async () => {
    prometheus.kill("SIGKILL");
    await closed;
    rmSync(dir, { recursive: true });
  });
  return async (query: string): Promise<any[]> => {
    const answer: any = await (await fetch(new URL(`/api/v1/query?query=${query}`, spare.url))).json();
    return answer.data.result.map(({ metric }: any) => metric);
  };
}

test("Prometheus scrapes the metrics, and the rules raise one alert for each fault and none when healthy", async () => {
  const app = await serve(0, ({ url }) => {
    const body = answers[url.pathname.slice(1)];
    return body === undefined ? { status: 503 } : { status: 200, body };
  });
  onTestFinished(() => app.stop());
  const targets = [...Object.keys(answers), "down"].map((instance) => ({
    targets: [new URL(app.url).host],
    labels: { instance, __metrics_path__: `/${instance}` },
  }));
  const query = await startPrometheus({
    global: { scrape_interval: "2s", evaluation_interval: "1s" },
    rule_files: [RULES],
    scrape_configs: [{ job_name: "berth", static_configs: targets }],
  });
  const alerts = async () =>
    (await query("ALERTS")).map((one) => `${one.instance}: ${one.alertname} ${one.owner} ${one.severity}`).sort();

  await expect.poll(() => query("up==1"), { timeout: 90_000 }).toHaveLength(Object.keys(answers).length);
  await expect
    .poll(alerts)
    .toEqual([
      "down: BerthDown platform critical",
      "outage: BerthPlatformProblem platform critical",
      "typo: BerthTenantProblem tenant warning",
      "unreadable: BerthStorageUnreadable platform critical",
      "unswept: BerthNoHeartbeat platform critical",
    ]);
});

// conda-forge's Prometheus comes without promtool, so these need one on PATH. `.ci/run` provides Debian's.
describe.skipIf(findProgram("promtool") === undefined)("promtool", () => {
  test("accepts the metrics", async () => {
    const check = run("promtool", ["check", "metrics"]);
    check.child.stdin!.end(answers.healthy);
    expect((await check).stderr).toBe("");
  });

  test("accepts the rules, and they pass their tests", async () => {
    expect((await run("promtool", ["check", "rules", RULES])).stdout).toContain("SUCCESS");
    const tests = join(INFRA, "prometheus/rules.test.yaml");
    expect((await run("promtool", ["test", "rules", tests])).stdout).toContain("SUCCESS");
  });
});
