// The read-only views: `berth status`, the status page and `berth explain`.
import { selectsNamespaces } from "../../config/config.ts";
import { splitName } from "../../kubernetes/objects.ts";
import type { Labels } from "../../kubernetes/selector.ts";
import type { ClusterClients } from "../../ports.ts";
import { listParked } from "../../runner/parked.ts";
import { stateFrom } from "../../state/codec/state.ts";
import { STATE_ROWS } from "../../state/rows.ts";
import { POISON_QUEUE, TABLE } from "../../state/storage-names.ts";
import { messageOf } from "../../util/text.ts";
import { clusterView, type ClusterView, type StatusView } from "../views/cluster.ts";
import { explain, type Explanation } from "../views/explanation.ts";
import { timeOf } from "../views/words.ts";
import { type Operator, promptly, readRecords, requireStorage } from "./operator.ts";

export async function readStatus(operator: Operator): Promise<StatusView> {
  const storage = requireStorage(operator);
  if (!(await storage.hasTable())) throw new Error(`The storage account has no table ${TABLE}.`);
  const [clusters, parked, waiting = 0] = await Promise.all([
    Promise.all(operator.sites.map((site) => readCluster(operator, site))),
    listParked(storage.store),
    storage.queueLength(POISON_QUEUE),
  ]);
  return {
    at: timeOf(operator.clock.now()),
    clusters,
    poison: { waiting, parked: parked.map((message) => ({ ...message, at: timeOf(message.at) })) },
  };
}

async function readCluster(operator: Operator, { config, cluster }: ClusterClients): Promise<ClusterView> {
  const unread: string[] = [];
  const without = (what: string) => (error: unknown) => void unread.push(`${what}: ${messageOf(error)}`);
  const listed = await promptly(cluster.listServices()).catch(without("Services that Berth has not read are missing"));
  const rows = await requireStorage(operator)
    .store.list(config.name, STATE_ROWS)
    .catch(without("The records cannot be read"));
  const scene = { config, state: stateFrom(rows ?? []), now: operator.clock.now() };
  return clusterView(scene, operator.timing, rows && listed, unread);
}

export async function readExplanation(operator: Operator, site: ClusterClients, name: string): Promise<Explanation> {
  requireStorage(operator);
  const [live, namespaceLabels] = await Promise.all([
    promptly(site.cluster.getService(name)).then(
      (service) => service ?? null,
      () => undefined,
    ),
    promptly(labelsOf(site, splitName(name).namespace)).catch(() => undefined),
  ]);
  const scene = { config: site.config, state: await readRecords(operator, site), now: operator.clock.now() };
  return explain(scene, operator.timing, { name, live, namespaceLabels });
}

async function labelsOf({ config, cluster }: ClusterClients, namespace: string): Promise<Labels> {
  const namespaces = selectsNamespaces(config) ? await cluster.listNamespaces() : [];
  return namespaces.find(({ metadata }) => metadata.name === namespace)?.metadata.labels ?? {};
}
