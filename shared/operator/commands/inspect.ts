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
import { lookupOf, NOT_LOOKED_UP } from "../views/service.ts";
import { timeOf } from "../views/words.ts";
import { type Operator, promptly, readRecords, requireStorage } from "./operator.ts";

export async function readStatus(operator: Operator): Promise<StatusView> {
  const storage = requireStorage(operator);
  if (!(await storage.hasTable())) throw new Error(`The storage account has no table ${TABLE}.`);
  const [clusters, parked, waiting = 0] = await Promise.all([
    Promise.all(operator.clusters.map((clients) => readCluster(operator, clients))),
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
  const facts = { config, state: stateFrom(rows ?? []), now: operator.clock.now() };
  return clusterView(facts, operator.timing, rows && listed, unread);
}

export async function readExplanation(operator: Operator, clients: ClusterClients, name: string): Promise<Explanation> {
  requireStorage(operator);
  const [live, namespaceLabels] = await Promise.all([
    promptly(clients.cluster.getService(name)).then(lookupOf, () => NOT_LOOKED_UP),
    promptly(labelsOf(clients, splitName(name).namespace)).catch(() => undefined),
  ]);
  const facts = { config: clients.config, state: await readRecords(operator, clients), now: operator.clock.now() };
  return explain(facts, operator.timing, { name, live, namespaceLabels });
}

async function labelsOf({ config, cluster }: ClusterClients, namespace: string): Promise<Labels> {
  const namespaces = selectsNamespaces(config) ? await cluster.listNamespaces() : [];
  return namespaces.find(({ metadata }) => metadata.name === namespace)?.metadata.labels ?? {};
}
