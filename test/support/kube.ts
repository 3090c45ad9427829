import { KubeClient, pathOf } from "../../sandbox/stack/kube-client.ts";

export { conditionOf } from "../../sandbox/stack/kube-client.ts";

/** An admin client over raw JSON. A target is a manifest or an API path. */
export interface Kube {
  apply(manifest: any, fieldManager?: string): Promise<any>;
  create(manifest: any): Promise<any>;
  /** Undefined when it does not exist. */
  get(target: any): Promise<any>;
  list(path: string): Promise<any[]>;
  /** A JSON merge patch. */
  patch(target: any, patch: object): Promise<any>;
  patchStatus(target: any, status: object): Promise<any>;
  delete(target: any): Promise<void>;
  request(method: string, path: string, body?: unknown, contentType?: string): Promise<any>;
}

export function connect(kubeconfig: string): Kube {
  return new KubeClient(kubeconfig);
}

const BUILT_IN_NAMESPACES = ["default", "kube-system", "kube-public", "kube-node-lease"];

/** Removes what tests make. Berth must be stopped, since finalizers are forced off. */
export async function wipeCluster(kube: Kube) {
  await removeAll(kube, "berth.dev/v1alpha1", "ServiceSet", "/apis/berth.dev/v1alpha1/servicesets");
  await removeAll(kube, "v1", "Service", "/api/v1/services?fieldSelector=metadata.name!=kubernetes");
  await Promise.all([
    removeAll(kube, "discovery.k8s.io/v1", "EndpointSlice", "/apis/discovery.k8s.io/v1/endpointslices"),
    removeAll(kube, "v1", "Event", "/api/v1/events"),
    removeAll(kube, "v1", "Node", "/api/v1/nodes"),
  ]);
  await Promise.all((await kube.list("/api/v1/namespaces")).map((namespace) => resetNamespace(kube, namespace)));
}

async function removeAll(kube: Kube, apiVersion: string, kind: string, collection: string) {
  await Promise.all(
    (await kube.list(collection)).map(async ({ metadata }) => {
      const path = pathOf({ apiVersion, kind, metadata });
      await kube.delete(path);
      if (metadata.finalizers) await kube.patch(path, { metadata: { finalizers: null } }).catch(ignoreMissing);
    }),
  );
}

async function resetNamespace(kube: Kube, { metadata: { name, labels } }: any) {
  const path = `/api/v1/namespaces/${name}`;
  if (BUILT_IN_NAMESPACES.includes(name)) {
    // The API server puts the name label back.
    if (Object.keys(labels).length > 1) await kube.patch(path, { metadata: { labels: null } });
    return;
  }
  // The namespace controller would take five seconds.
  await kube.delete(path);
  const finalized = { apiVersion: "v1", kind: "Namespace", metadata: { name }, spec: { finalizers: [] } };
  await kube.request("PUT", `${path}/finalize`, finalized).catch(ignoreMissing);
}

function ignoreMissing(error: any) {
  if (error.status !== 404) throw error;
}
