// The whole local stack, driven by kubectl and timed from outside.
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { EXAMPLE_NETWORK } from "../../sandbox/arm/seed.ts";
import type { ArmSimulator } from "../../sandbox/arm/simulator.ts";
import { type Stack, startStack } from "../../sandbox/stack/stack.ts";
import { ensureTools } from "../setup/index.mjs";
import type { Usage } from "./probe.ts";

export const WRITE_MS = 1000;
export const AZURE = EXAMPLE_NETWORK;

export interface Measure extends Usage {
  seconds: number;
  /** How much of that kubectl took to hand the objects over. */
  kubectlSeconds: number;
  writes: number;
  reads: number;
  polls: number;
  throttled: number;
}

export function configText(pools: readonly string[], timing = {}): string {
  const multipleStandardLoadBalancerConfigurations = pools.map((primaryVMSet, i) => ({
    name: `lb${i + 1}`,
    primaryVMSet,
  }));
  return JSON.stringify({
    clusters: [
      {
        name: "bench",
        mode: "instead",
        clusterName: "kubernetes",
        azure: { ...AZURE, multipleStandardLoadBalancerConfigurations },
      },
    ],
    timing,
  });
}

export async function until(done: () => boolean, seconds = 900): Promise<void> {
  for (const deadline = Date.now() + seconds * 1000; !done(); await sleep(5)) {
    if (Date.now() > deadline) throw new Error(`Not done after ${seconds} s: ${done.toString()}`);
  }
}

export async function withRig<T>(
  pools: readonly string[],
  tokenBuckets: boolean,
  use: (rig: Rig) => Promise<T>,
): Promise<T> {
  const { kubectl = "kubectl" } = await ensureTools("cluster");
  const lines: string[] = [];
  const options = { configText: configText(pools), armLatencyMs: WRITE_MS, armTokenBuckets: tokenBuckets };
  const stack = await startStack({
    ...options,
    onLine: (source, line) => source.startsWith("host") && lines.push(line),
  });
  const rig = new Rig(stack, kubectl, lines);
  try {
    await rig.restartHost();
    await until(() => rig.logged("heartbeat") > 0);
    return await use(rig);
  } finally {
    rig.close();
    await stack.stop();
  }
}

export class Rig {
  readonly stack: Stack;
  readonly arm: ArmSimulator;
  readonly #kubectl: string;
  readonly #lines: string[];
  readonly #served = new Set<string>();
  readonly #watch: ChildProcess;
  #kubectlEndedAt = 0;

  constructor(stack: Stack, kubectl: string, lines: string[]) {
    this.stack = stack;
    this.arm = stack.simulator!;
    this.arm.log.maxBodies = 0;
    this.#kubectl = kubectl;
    this.#lines = lines;
    const format = String.raw`jsonpath={.type} {.object.metadata.name} {.object.status.loadBalancer.ingress[0].ip}{"\n"}`;
    this.#watch = spawn(kubectl, this.#args("get", "services", "--watch", "--output-watch-events", "-o", format), {
      stdio: ["ignore", "pipe", "inherit"],
    });
    createInterface(this.#watch.stdout!).on("line", (line) => {
      const [type, name = "", address] = line.split(" ");
      if (type === "DELETED") this.#served.delete(name);
      else if (address) this.#served.add(name);
    });
  }

  close(): void {
    this.#watch.kill();
  }

  logged(message: string): number {
    return this.#lines.filter((line) => line.includes(message)).length;
  }

  async restartHost(): Promise<void> {
    const probe = {
      NODE_OPTIONS: `--import=${new URL("probe.ts", import.meta.url).href}`,
      BERTH_BENCH_USAGE: this.#usageFile,
    };
    await this.stack.hosts.start(1, { ...this.stack.settings, ...probe });
  }

  async apply(items: readonly object[]): Promise<void> {
    await this.#run("apply", items);
  }

  create(names: readonly string[]): Promise<Measure> {
    return this.measure(() =>
      Promise.all([this.apply(names.map(service)), until(() => names.every((name) => this.#served.has(name)))]),
    );
  }

  delete(names: readonly string[]): Promise<Measure> {
    return this.measure(() =>
      Promise.all([
        this.#run("delete", names.map(service), "--wait=false"),
        until(() => !names.some((name) => this.#served.has(name))),
      ]),
    );
  }

  async measure(act: () => Promise<unknown>): Promise<Measure> {
    const before = await this.#usage();
    const from = this.arm.requests.length;
    const started = performance.now();
    await act();
    const seconds = Math.round((performance.now() - started) / 10) / 100;
    const { storage, cpuSeconds, peakMb } = await this.#usage();
    const requests = this.arm.requests.slice(from);
    const count = (kind: string): number => requests.filter((request) => request.kind === kind).length;
    const throttled = requests.filter(({ status }) => status === 429).length;
    return {
      seconds,
      kubectlSeconds: Math.max(0, this.#kubectlEndedAt - started) / 1000,
      writes: count("write"),
      reads: count("read"),
      polls: count("poll"),
      throttled,
      storage: storage - before.storage,
      cpuSeconds: cpuSeconds - before.cpuSeconds,
      peakMb,
    };
  }

  get #usageFile(): string {
    return join(this.stack.dir, "usage.json");
  }

  async #usage(): Promise<Usage> {
    rmSync(this.#usageFile, { force: true });
    process.kill(this.stack.hosts.pids[0]!, "SIGUSR2");
    await until(() => existsSync(this.#usageFile), 30);
    return JSON.parse(readFileSync(this.#usageFile, "utf8")) as Usage;
  }

  #args(...args: string[]): string[] {
    return ["--kubeconfig", this.stack.sandbox.kubeconfig, "--cache-dir", join(this.stack.dir, "kubectl"), ...args];
  }

  async #run(verb: string, items: readonly object[], ...flags: string[]): Promise<void> {
    const file = join(this.stack.dir, "manifests.yaml");
    writeFileSync(file, items.map((item) => JSON.stringify(item)).join("\n"));
    await promisify(execFile)(this.#kubectl, this.#args(verb, "-f", file, ...flags));
    this.#kubectlEndedAt = performance.now();
  }
}

function service(name: string): object {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name },
    spec: { type: "LoadBalancer", ports: [{ port: 80 }] },
  };
}
