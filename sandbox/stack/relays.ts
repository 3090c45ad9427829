// One relay for each cluster, from the bundle that its image runs.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { packageRoot } from "../../scripts/setup/index.mjs";
import type { Children } from "./children.ts";
import type { StackCluster } from "./clusters.ts";
import { Supervised, type Supervision } from "./supervised.ts";

export interface RelaysOptions {
  children: Children;
  onLine: (source: string, line: string) => void;
  warn: (message: string) => void;
}

export class Relays {
  readonly topicKey = randomUUID();
  readonly #options: RelaysOptions;
  #running: Supervised[] = [];

  constructor(options: RelaysOptions) {
    this.#options = options;
  }

  /** Resolves when every relay whose cluster is up is watching it. */
  async start(clusters: StackCluster[], topicUrl: string): Promise<void> {
    await this.stop();
    const { warn } = this.#options;
    this.#running = clusters.map((cluster) => new Supervised({ launch: () => this.#launch(cluster, topicUrl), warn }));
    await Promise.all(this.#running.map((relay) => relay.start()));
  }

  async stop(): Promise<void> {
    await Promise.all(this.#running.map((relay) => relay.stop()));
    this.#running = [];
  }

  #launch({ config, kubeconfigs, reachable }: StackCluster, topicUrl: string): ReturnType<Supervision["launch"]> {
    const { children, onLine } = this.#options;
    const name = `relay-${config.name}`;
    const flags = ["--cluster", config.name, "--topic", topicUrl, "--kubeconfig", kubeconfigs.relay];
    let watching = false;
    const child = children.start({
      name,
      command: process.execPath,
      args: [join(packageRoot, "dist/relay.mjs"), "relay", ...flags],
      // The line that says it is ready is logged at this level.
      env: { BERTH_TOPIC_KEY: this.topicKey, BERTH_LOG_LEVEL: "info" },
      graceMs: 0,
      onLine: (line) => {
        watching ||= line.includes('"msg":"watching"');
        onLine(name, line);
      },
    });
    return { child, ready: children.waitFor(child, () => watching || !reachable) };
  }
}
