// Loaded into the host by the benchmark. On SIGUSR2 it writes down what the host has used so far.
import { subscribe } from "node:diagnostics_channel";
import { renameSync, writeFileSync } from "node:fs";
import type { ClientRequest } from "node:http";

export interface Usage {
  storage: number;
  cpuSeconds: number;
  peakMb: number;
}

let storage = 0;
subscribe("http.client.request.start", (message) => {
  if ((message as { request: ClientRequest }).request.path.startsWith("/devstoreaccount1")) storage++;
});

process.on("SIGUSR2", () => {
  const file = process.env.BERTH_BENCH_USAGE ?? "";
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  const usage: Usage = { storage, cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakMb: Math.round(maxRSS / 1024) };
  writeFileSync(`${file}.tmp`, JSON.stringify(usage));
  renameSync(`${file}.tmp`, file);
});
