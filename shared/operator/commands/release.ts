// `berth release`: takes Berth's finalizers and records off a cluster. It never calls Azure.
import pLimit from "p-limit";
import { silenceMs } from "../../health/platform.ts";
import { ingressOf, nameOf } from "../../kubernetes/objects.ts";
import { type ClusterClients, retryOnConflict } from "../../ports.ts";
import { hasFinalizer } from "../../service/claim.ts";
import { statusWith } from "../../service/status.ts";
import { checkIdentity } from "../../state/identity.ts";
import { appView } from "../views/cluster.ts";
import { ago, timeOf } from "../views/words.ts";
import { forgetCluster, type Operator, readFacts } from "./operator.ts";

export interface Release {
  cluster: string;
  finalizer: string;
  services: { name: string; addresses: string[]; terminating: boolean }[];
  records: number;
}

/** A running app would undo the work at its next sweep. */
export async function requireStoppedApp(operator: Operator, clients: ClusterClients): Promise<void> {
  const { state, timing, now } = await readFacts(operator, clients);
  const app = appView(state.heartbeat, timing, now);
  if (app.heartbeat === undefined || app.state === "silent") return;
  throw new Error(
    `The app still runs for cluster ${clients.config.name}, and would undo this: its last heartbeat was ` +
      `${ago(app.heartbeat, timeOf(now))}. Stop the app, or take the cluster out of its configuration; ` +
      `then wait ${silenceMs(timing) / 1000} seconds and run this again.`,
  );
}

export async function planRelease(operator: Operator, clients: ClusterClients): Promise<Release> {
  const { config, cluster } = clients;
  const { state } = await readFacts(operator, clients);
  const services = await cluster.listServices();
  if (state.registration?.identity) checkIdentity(state.registration.identity, config, await cluster.identity());
  return {
    cluster: config.name,
    finalizer: config.finalizer,
    services: services
      .filter((service) => hasFinalizer(service, config))
      .map((service) => ({
        name: nameOf(service),
        addresses: ingressOf(service),
        terminating: service.metadata.deletionTimestamp !== undefined,
      })),
    records: state.services.size,
  };
}

export async function release(operator: Operator, clients: ClusterClients, { services }: Release): Promise<void> {
  await requireStoppedApp(operator, clients);
  await pLimit(8).map(services, ({ name }) => retryOnConflict(() => releaseService(operator, clients, name), 5));
  await forgetCluster(operator, clients);
}

async function releaseService({ clock }: Operator, { config, cluster }: ClusterClients, name: string): Promise<void> {
  const service = await cluster.getService(name);
  if (service === undefined || !hasFinalizer(service, config)) return;
  const finalizers = service.metadata.finalizers?.filter((one) => one !== config.finalizer);
  // The addresses stay. The condition goes, since nobody would keep it true.
  const status = statusWith(service, ingressOf(service), "remove", clock.now());
  await cluster.patchService(service, { finalizers, status });
}
