import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { KubeClient } from "../../sandbox/stack/kube-client.ts";
import { effectiveConfig, planClusters } from "../../sandbox/stack/plan.ts";
import { isLoopback } from "../../shared/util/values.ts";
import { AZURE } from "../support/stack.ts";
import { dev, scratch, write } from "./launcher.ts";

function kubeconfigOf(cluster: object) {
  return {
    clusters: [{ name: "c", cluster }],
    users: [{ name: "u", user: { token: "t" } }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    "current-context": "c",
  };
}

test.each([
  [["--hosts", "0"], "whole number from 1 to 32"],
  [["--host", "docker"], "stand-in, func"],
  [["--arm", "emulator"], "https URL, or an http URL on loopback"],
  [["--config", "missing.yaml"], "Cannot read the configuration"],
  [["--kubeconfig", "missing.yaml"], "Cannot read the kubeconfig"],
])("%j is refused with its cause", async (args, cause) => {
  expect(await dev(args).ended).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
});

test("a bad configuration is refused with each wrong field, before anything starts", async () => {
  const dir = scratch();
  const config = { clusters: [{ name: "a", mode: "aside", azure: { ...AZURE, location: undefined } }] };

  const { code, stderr } = await dev(["--config", write(dir, "c.json", config), "--dir", join(dir, "state")]).ended;

  expect(code).toBe(1);
  expect(stderr).toContain("clusters[0].mode");
  expect(stderr).toContain("clusters[0].azure.location");
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(existsSync(join(dir, "state"))).toBe(false);
});

test("only a kubeconfig that leads straight to loopback is accepted", () => {
  const open = (cluster: object) => () => new KubeClient(write(scratch(), "kubeconfig", kubeconfigOf(cluster)));

  expect(open({ server: "https://cluster.invalid" })).toThrow("not on loopback");
  expect(open({ server: "https://127.0.0.1:6443", "proxy-url": "http://proxy.invalid" })).toThrow("through a proxy");
  expect(["https://127.0.0.1:6443", "https://localhost", "https://[::1]:1"].every(isLoopback)).toBe(true);
  expect(["https://127.0.0.1.invalid", "https://localhost@host.invalid", "127.0.0.1"].some(isLoopback)).toBe(false);
});

test("of several clusters, only one with a kubeconfig on loopback keeps it", () => {
  const baseDir = scratch();
  write(baseDir, "near", kubeconfigOf({ server: "https://127.0.0.1:6443" }));
  write(baseDir, "far", kubeconfigOf({ server: "https://cluster.invalid" }));
  const clusters = ["near", "far"].map((name) => ({ name, azure: AZURE, kubernetes: { kubeconfigFile: name } }));
  const warnings: string[] = [];

  const planned = planClusters(JSON.stringify({ clusters }), { baseDir, warn: (text) => warnings.push(text) });

  expect(planned.map(({ source }) => source.kind)).toEqual(["configured", "started"]);
  expect(warnings).toEqual([expect.stringContaining("Cluster far gets a local cluster")]);
});

test("the effective configuration holds the local endpoint and no pasted credential", () => {
  const azure = { ...AZURE, aadClientSecret: "secret", ResourceManagerEndpoint: "https://arm.invalid" };
  const text = JSON.stringify({ clusters: [{ name: "a", azure }] });

  expect(effectiveConfig(text, "http://127.0.0.1:1", [{ kubeconfigFile: "k" }])).toEqual({
    clusters: [
      {
        name: "a",
        kubernetes: { kubeconfigFile: "k" },
        azure: { ...AZURE, resourceManagerEndpoint: "http://127.0.0.1:1" },
      },
    ],
  });
});

test("--host func without Core Tools says what to install", async () => {
  const { code, stderr } = await dev(["--host", "func"], { PATH: scratch() }).ended;

  expect(code).toBe(1);
  expect(stderr).toContain("needs `func` on PATH");
});

test("with no cluster programs and no installer, two lines say what to do", async () => {
  const empty = scratch();
  const env = { PATH: empty, XDG_CACHE_HOME: empty, KUBEBUILDER_ASSETS: "", MAMBA_EXE: "", CONDA_EXE: "" };

  const { code, stderr } = await dev([], env).ended;

  expect(code).toBe(1);
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringContaining("etcd or kube-apiserver"),
    expect.stringContaining("--kubeconfig"),
  ]);
});

test("a program that fails to start is named, with the end of its log", async () => {
  const assets = scratch();
  write(assets, "etcd", "#!/bin/sh\necho 'no space left' >&2\nexit 3\n");

  const { code, stderr } = await dev([], { KUBEBUILDER_ASSETS: assets }).ended;

  expect(code).toBe(1);
  expect(stderr).toMatch(/etcd exited with code 3 before it was ready.*\n +no space left/);
});

test("the script wrapper passes on the command's exit code", async () => {
  const run = promisify(execFile)(process.execPath, ["scripts/run.mjs", "node", "-e", "process.exit(7)"]);

  await expect(run).rejects.toMatchObject({ code: 7 });
});
