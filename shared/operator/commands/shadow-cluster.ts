// A cluster whose Services are a copy. Writes change only the copy.
import { nameOf, type Service } from "../../kubernetes/objects.ts";
import type { Cluster } from "../../ports.ts";

type ClusterReads = Pick<Cluster, "identity" | "listNodes" | "listNamespaces" | "listEndpointSlices">;

function once<T>(read: () => Promise<T>): () => Promise<T> {
  let answer: Promise<T> | undefined;
  return () => (answer ??= read());
}

function refuse(): never {
  throw new Error("A plan does not run ServiceSets.");
}

export function shadowCluster(source: ClusterReads, services: Map<string, Service>): Cluster {
  return {
    identity: once(() => source.identity()),
    listNodes: once(() => source.listNodes()),
    listNamespaces: once(() => source.listNamespaces()),
    listEndpointSlices: (names) => source.listEndpointSlices(names),
    getService: async (name) => services.get(name),
    listServices: async () => [...services.values()],
    recordEvent: async () => {},

    async patchService(service, { finalizers = service.metadata.finalizers, status = service.status }) {
      const patched = { ...service, metadata: { ...service.metadata, finalizers }, status };
      if (service.metadata.deletionTimestamp !== undefined && !finalizers?.length) services.delete(nameOf(service));
      else services.set(nameOf(service), patched);
      return patched;
    },

    sets: {
      get: async () => undefined,
      list: async () => [],
      listServices: refuse,
      create: refuse,
      update: refuse,
      dryRun: refuse,
      fence: refuse,
      delete: refuse,
      writeStatus: refuse,
    },
  };
}
