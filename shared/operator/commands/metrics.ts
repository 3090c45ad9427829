// Answers a scrape from storage alone, so that scraping puts no load on a cluster or on Azure.
import type { ClusterClients } from "../../ports.ts";
import { clusterView } from "../views/cluster.ts";
import { type ClusterReading, metricFamilies } from "../views/metrics.ts";
import { type Operator, readFacts } from "./operator.ts";

export const METRICS_CONTENT_TYPE = "text/plain; version=0.0.4";

/** In Prometheus's text format. */
export async function readMetrics(operator: Operator): Promise<string> {
  const scrapes = await Promise.all(
    operator.clusters.map(async (clients) => ({
      cluster: clients.config.name,
      reading: await readStored(operator, clients),
    })),
  );
  // Loaded here, because all functions share one bundle and the others should not wait for it at a cold start.
  const { Gauge, Registry } = await import("prom-client");
  const registry = new Registry();
  for (const { name, help, samples } of metricFamilies(scrapes)) {
    // prom-client would report a gauge that has neither labels nor samples as 0.
    if (samples[0] === undefined) continue;
    const labelNames = Object.keys(samples[0].labels);
    const gauge = new Gauge({ name, help, labelNames, registers: [registry] });
    for (const { labels, value } of samples) gauge.set(labels, value);
  }
  return registry.metrics();
}

/** Undefined if the records cannot be read. `berth status` says why. */
async function readStored(operator: Operator, clients: ClusterClients): Promise<ClusterReading | undefined> {
  // Without this check, a missing table would read as a cluster with no Services.
  const hasTable = await operator.storage?.hasTable().catch(() => false);
  const facts = hasTable ? await readFacts(operator, clients).catch(() => undefined) : undefined;
  return facts && { facts, view: clusterView(facts, undefined) };
}
