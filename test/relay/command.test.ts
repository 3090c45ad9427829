import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { serve } from "../../sandbox/host/http.ts";
import { service, startMockCluster } from "./mock-cluster.ts";

async function setUp() {
  const cluster = await startMockCluster();
  const posts: any[] = [];
  const topic = await serve(0, (request) => (posts.push(request), { status: 200 }));
  const home = mkdtempSync(join(tmpdir(), "berth-relay-"));
  const kubeconfig = join(home, ".kube", "config");
  mkdirSync(join(home, ".kube"));
  writeFileSync(kubeconfig, cluster.kubeconfig);
  onTestFinished(async () => {
    rmSync(home, { recursive: true });
    await topic.stop();
  });

  function run(flags: string[], env: object = { BERTH_TOPIC_KEY: "topic-secret" }) {
    const args = ["cli/relay/main.ts", "relay", "--cluster", "prod", "--topic", topic.url, ...flags];
    const child = spawn(process.execPath, args, { env: { HOME: home, KUBECONFIG: kubeconfig, ...env } });
    onTestFinished(() => void child.kill("SIGKILL"));
    const output = { stdout: "", stderr: "" };
    child.stdout.on("data", (chunk) => (output.stdout += chunk));
    child.stderr.on("data", (chunk) => (output.stderr += chunk));
    return { child, output, exited: once(child, "close").then(([code]) => code) };
  }
  return { cluster, posts, kubeconfig, run };
}

test("berth relay publishes CloudEvents, answers probes and exits cleanly on SIGTERM", async () => {
  const { cluster, posts, kubeconfig, run } = await setUp();
  const { child, output, exited } = run(["--kubeconfig", kubeconfig, "--health-port", "0"]);
  await expect.poll(() => output.stdout).toContain('"msg":"watching"');
  const { port } = JSON.parse(output.stdout.split("\n")[0]);
  for (const path of ["healthz", "readyz"]) expect((await fetch(`http://127.0.0.1:${port}/${path}`)).status).toBe(200);

  cluster.put("services", service("web"));
  await expect.poll(() => posts).toHaveLength(1);
  expect(posts[0].headers["aeg-sas-key"]).toBe("topic-secret");
  expect(JSON.parse(posts[0].body)).toEqual([
    {
      specversion: "1.0",
      id: expect.any(String),
      time: expect.any(String),
      type: "dev.berth.cluster.changed",
      source: "/clusters/prod",
      subject: "Service/shop/web",
      data: { cluster: "prod", kind: "Service", namespace: "shop", name: "web" },
    },
  ]);

  child.kill("SIGTERM");
  expect(await exited).toBe(0);
  expect(output.stdout + output.stderr).not.toContain("topic-secret");
});

test("outside a pod it asks for --kubeconfig, and leaves the user's own alone", async () => {
  const { cluster, run } = await setUp();
  const { output, exited } = run([]);
  expect(await exited).toBe(1);
  expect(output.stderr).toContain("needs --kubeconfig");
  expect(cluster.requestsFor("services")).toEqual([]);
});

test("with no key and no workload identity it says what to set", async () => {
  const { kubeconfig, run } = await setUp();
  const { output, exited } = run(["--kubeconfig", kubeconfig], {});
  expect(await exited).toBe(1);
  expect(output.stderr).toContain("Set BERTH_TOPIC_KEY");
});
