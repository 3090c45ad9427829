// Gets each planned cluster running, or reaches it, and puts in it what Berth expects.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { KubeConfig } from "@kubernetes/client-node";
import { parse } from "yaml";
import { packageRoot } from "../../scripts/setup/index.mjs";
import type { ClusterConfig } from "../../shared/config/config.ts";
import { messageOf } from "../../shared/util/text.ts";
import { startApiServer, startControllers, type ControlPlane, type Kubeconfigs } from "./control-plane.ts";
import { writeJson } from "./files.ts";
import { KubeClient, conditionOf, type RawObject } from "./kube-client.ts";
import { defaultNodes, nodeManifest } from "./nodes.ts";
import type { ClusterSource } from "./plan.ts";
import { grantAccess } from "./rbac.ts";

export interface StackCluster {
  config: ClusterConfig;
  source: ClusterSource["kind"];
  kubeconfigs: Kubeconfigs;
  reachable: boolean;
}

const CRD_FILE = join(packageRoot, "infra/kubernetes/berth/files/crd.yaml");

export async function startCluster(
  plane: ControlPlane,
  etcdUrl: string,
  config: ClusterConfig,
  index: number,
): Promise<StackCluster> {
  const kubeconfigs = await startApiServer(plane, etcdUrl, config.name, index);
  const admin = new KubeClient(kubeconfigs.admin, { signal: plane.children.signal });
  await Promise.all([grantAccess(admin), installCrd(admin), addNodes(admin, config, index)]);
  // After the CRD: the garbage collector looks for new kinds only twice a minute.
  startControllers(plane, config.name, kubeconfigs.admin);
  return { config, source: "started", kubeconfigs, reachable: true };
}

export async function joinCluster(
  config: ClusterConfig,
  source: Exclude<ClusterSource, { kind: "started" }>,
  { dir, signal, warn }: { dir: string; signal: AbortSignal; warn: (message: string) => void },
): Promise<StackCluster> {
  const file = source.context
    ? withContext(source.file, source.context, join(dir, `${config.name}.kubeconfig`))
    : source.file;
  const cluster = { config, source: source.kind, kubeconfigs: { admin: file, app: file, relay: file } };
  try {
    const admin = new KubeClient(file, { signal });
    await admin.request("GET", "/api");
    await installCrd(admin);
    return { ...cluster, reachable: true };
  } catch (error) {
    const problem = `Cannot use the cluster in ${source.file}. ${messageOf(error)}`;
    if (source.kind === "given" || signal.aborted) throw new Error(problem, { cause: error });
    warn(problem);
    return { ...cluster, reachable: false };
  }
}

/** A copy of one context, for the programs that only read a kubeconfig's current one. */
function withContext(file: string, context: string, copy: string): string {
  const config = new KubeConfig();
  config.loadFromFile(file);
  config.setCurrentContext(context);
  config.clusters = config.clusters.filter((cluster) => cluster === config.getCurrentCluster());
  config.users = config.users.filter((user) => user === config.getCurrentUser());
  config.contexts = config.contexts.filter(({ name }) => name === context);
  writeJson(copy, JSON.parse(config.exportConfig()));
  return copy;
}

async function installCrd(admin: KubeClient): Promise<void> {
  const crd = parse(readFileSync(CRD_FILE, "utf8")) as RawObject;
  await admin.apply(crd);
  for (let tries = 0; tries < 600; tries++) {
    if (conditionOf(await admin.get(crd), "Established")?.status === "True") return;
    await sleep(50);
  }
  throw new Error(`The cluster at ${admin.server} did not establish ${crd.metadata.name}.`);
}

/** A cluster that was kept in --dir keeps the Nodes that its user left it with. */
async function addNodes(admin: KubeClient, config: ClusterConfig, index: number): Promise<void> {
  if ((await admin.list("/api/v1/nodes?limit=1")).length > 0) return;
  await Promise.all(defaultNodes(index).map((node) => admin.create(nodeManifest(node, config.azure))));
}
