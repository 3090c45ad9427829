import { FIELD_MANAGER, nameOf, type Service } from "../kubernetes/objects.ts";
import { type Manifest, type ServiceSet, SET_API_VERSION, type TemplatePort } from "../kubernetes/service-set.ts";
import { ClusterError, Conflict, type SetApi } from "../ports.ts";
import { APPLIED, fenced, portsPutBack } from "../service-set/manifest.ts";
import { type KubeApi, MERGE_PATCH, objectPath } from "./kubernetes-api.ts";

const SETS = `/apis/${SET_API_VERSION}`;
const MANAGER = "berth-serviceset";
/** No Service has this version, so an apply that names it can create one but never change one. */
const NO_VERSION = "1";

function pathOf(service: Manifest): string {
  return objectPath("/api/v1", "services", nameOf(service));
}

/** Resolves to `value` if the API server answers with one of these statuses. */
function on<T>(statuses: number[], value: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ClusterError && statuses.includes(error.status)) return value;
    throw error;
  };
}

function asConflict(error: unknown): never {
  const raced = error instanceof ClusterError && [404, 409].includes(error.status);
  throw raced ? new Conflict("the object changed since it was read") : error;
}

interface Manager {
  manager: string;
  operation: string;
  fieldsV1?: { "f:spec"?: { "f:ports"?: object } };
}

function managersOf({ metadata }: Service): Manager[] {
  return (metadata as { managedFields?: Manager[] }).managedFields ?? [];
}

/** Tells the ports that an apply would not remove. */
function foreignPortsOf(live: Service): (port: TemplatePort) => boolean {
  const managers = managersOf(live);
  return ({ port, protocol }) => {
    const key = `k:${JSON.stringify({ port, protocol })}`;
    const owners = managers.filter(({ fieldsV1 }) => key in (fieldsV1?.["f:spec"]?.["f:ports"] ?? {}));
    return owners.length !== 1 || owners[0]?.manager !== MANAGER;
  };
}

export function kubernetesSets(api: KubeApi): SetApi {
  const apply = (manifest: Manifest, precondition: object): Promise<Service> =>
    api.call({
      method: "PATCH",
      path: `${pathOf(manifest)}?fieldManager=${MANAGER}&force=true`,
      contentType: "application/apply-patch+yaml",
      body: { apiVersion: "v1", kind: "Service", ...manifest, metadata: { ...manifest.metadata, ...precondition } },
    });

  const patch = (live: Service, metadata: object, spec?: object): Promise<Service> =>
    api.call({
      method: "PATCH",
      path: `${pathOf(live)}?fieldManager=${MANAGER}`,
      contentType: MERGE_PATCH,
      body: { metadata: { ...metadata, resourceVersion: live.metadata.resourceVersion }, spec },
    });

  /** What an earlier patch owns, an apply could never remove. */
  async function disownPatches(live: Service): Promise<Service> {
    const managedFields = managersOf(live);
    const kept = managedFields.filter(({ manager, operation }) => manager !== MANAGER || operation !== "Update");
    return kept.length === managedFields.length ? live : patch(live, { managedFields: kept });
  }

  async function update(listed: Service, manifest: Manifest): Promise<Service> {
    // A list leaves out managedFields.
    let live = await api.call<Service>({ method: "GET", path: pathOf(listed) });
    if (live.metadata.resourceVersion !== listed.metadata.resourceVersion) throw new Conflict("the Service changed");
    live = await disownPatches(live);
    const ports = portsPutBack(live, manifest, foreignPortsOf(live));
    // Without the annotation the apply stays due, should this be the last request.
    if (ports) live = await patch(live, { annotations: { [APPLIED]: null } }, { ports });
    const { uid, resourceVersion } = live.metadata;
    return apply(manifest, { uid, resourceVersion });
  }

  return {
    get: (name) => api.find<ServiceSet>(objectPath(SETS, "servicesets", name)).catch(on([404], undefined)),
    list: () => api.list<ServiceSet>(`${SETS}/servicesets`).catch(on([403, 404], [])),
    listServices: (namespace) => api.list<Service>(objectPath("/api/v1", "services", namespace)),
    create: (manifest) => apply(manifest, { resourceVersion: NO_VERSION }).catch(asConflict),
    update: (live, manifest) => update(live, manifest).catch(asConflict),

    // The name is checked last, so AlreadyExists means that validation and admission have passed.
    async dryRun(manifest) {
      const path = `${objectPath("/api/v1", "services", manifest.metadata.namespace ?? "default")}?dryRun=All`;
      await api.call({ method: "POST", path, body: manifest }).catch(on([409], undefined));
    },

    async delete(live) {
      const { uid, resourceVersion } = live.metadata;
      const preconditions = new URLSearchParams({ uid, resourceVersion }).toString();
      await api.call({ method: "DELETE", path: `${pathOf(live)}?${preconditions}` }).catch(asConflict);
    },

    fence: (live) => patch(live, { annotations: fenced(live) }).catch(asConflict),

    async writeStatus(set, status) {
      const path = `${objectPath(SETS, "servicesets", nameOf(set))}/status?fieldManager=${FIELD_MANAGER}`;
      const body = { metadata: { resourceVersion: set.metadata.resourceVersion }, status };
      await api.call({ method: "PATCH", path, contentType: MERGE_PATCH, body }).catch(asConflict);
    },
  };
}
