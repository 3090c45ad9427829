import { InvalidArgumentError } from "commander";
import type { Command } from "commander";
import { CLUSTER_NAME } from "../../shared/util/values.ts";
import { wholeNumber } from "../arguments.ts";
import type { RelayFlags } from "./run.ts";

export function registerRelay(program: Command): void {
  program
    .command("relay")
    .description("watch a cluster and publish the keys of what changes to an Event Grid topic")
    .requiredOption("--cluster <name>", "the cluster's name in Berth's configuration", parseCluster)
    .requiredOption("--topic <url>", "the topic's endpoint")
    .option("--kubeconfig <file>", "use this kubeconfig, not the pod's service account")
    .option("--health-port <port>", "serve /healthz and /readyz on this port", wholeNumber(0, 65_535))
    .option("--health-host <address>", "the address to serve them on", "127.0.0.1")
    .addHelpText("after", "\nIt signs in to the topic with BERTH_TOPIC_KEY, or else with the pod's workload identity.")
    .action(async (flags: RelayFlags) => {
      // Loaded late, so that other commands do not wait for the SDKs.
      const { runRelay } = await import("./run.ts");
      await runRelay(flags);
    });
}

function parseCluster(text: string): string {
  if (!CLUSTER_NAME.test(text)) {
    throw new InvalidArgumentError("It must be a cluster's name: up to 30 lower-case letters, digits and hyphens.");
  }
  return text;
}
