import { APPLIED, fenced, portsToRestore } from "../kubernetes/apply.ts";
import { FIELD_MANAGER, nameOf, type Service } from "../kubernetes/objects.ts";
import { type Manifest, type ServiceSet, SET_API_VERSION, type TemplatePort } from "../kubernetes/service-set.ts";
import { ClusterError, Conflict, type SetApi } from "../ports.ts";
import { asConflict, type KubeApi, objectPath, servicePath } from "./kubernetes-api.ts";

const SETS = `/apis/${SET_API_VERSION}`;
const MANAGER = "berth-serviceset";
/** No Service has this version, so an apply that names it can create one but never change one. */
const NO_VERSION = "1";

/** Resolves to `value` if the API server answers with one of these statuses. */
function onStatus<T>(statuses: number[], value: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ClusterError && statuses.includes(error.status)) return value;
    throw error;
  };
}

interface ManagedFieldsEntry {
  manager: string;
  operation: string;
  fieldsV1?: { "f:spec"?: { "f:ports"?: object } };
}

function managersOf({ metadata }: Service): ManagedFieldsEntry[] {
  return (metadata as { managedFields?: ManagedFieldsEntry[] }).managedFields ?? [];
}

/** A port is foreign unless Berth's field manager is its only owner. An apply does not remove a foreign port. */
function foreignPortsOf(live: Service): (port: TemplatePort) => boolean {
  const managers = managersOf(live);
  return ({ port, protocol }) => {
    const key = `k:${JSON.stringify({ port, protocol })}`;
    const owners = managers.filter(({ fieldsV1 }) => key in (fieldsV1?.["f:spec"]?.["f:ports"] ?? {}));
    return owners.length !== 1 || owners[0]?.manager !== MANAGER;
  };
}

export function kubernetesSets(api: KubeApi): SetApi {
  function apply(manifest: Manifest, precondition: object): Promise<Service> {
    const metadata = { ...manifest.metadata, ...precondition };
    const body = { apiVersion: "v1", kind: "Service", ...manifest, metadata };
    const path = `${servicePath(manifest)}?fieldManager=${MANAGER}&force=true`;
    return api.patch(path, body, "application/apply-patch+yaml");
  }

  function patch(live: Service, metadata: object, spec?: object): Promise<Service> {
    const body = { metadata: { ...metadata, resourceVersion: live.metadata.resourceVersion }, spec };
    return api.patch(`${servicePath(live)}?fieldManager=${MANAGER}`, body);
  }

  /** Server-side apply never removes a field that a merge patch owns, even one by the same field manager. */
  async function dropPatchOwnership(live: Service): Promise<Service> {
    const managedFields = managersOf(live);
    const kept = managedFields.filter(({ manager, operation }) => manager !== MANAGER || operation !== "Update");
    return kept.length === managedFields.length ? live : patch(live, { managedFields: kept });
  }

  async function update(listed: Service, manifest: Manifest): Promise<Service> {
    // A list leaves out managedFields.
    let live = await api.get<Service>(servicePath(listed));
    if (live.metadata.resourceVersion !== listed.metadata.resourceVersion) throw new Conflict("the Service changed");
    live = await dropPatchOwnership(live);
    const ports = portsToRestore(live, manifest, foreignPortsOf(live));
    // Clear APPLIED too, so that after a crash here the next run still sees that an apply is needed.
    if (ports) live = await patch(live, { annotations: { [APPLIED]: null } }, { ports });
    const { uid, resourceVersion } = live.metadata;
    return apply(manifest, { uid, resourceVersion });
  }

  return {
    get: (name) => api.find<ServiceSet>(objectPath(SETS, "servicesets", name)).catch(onStatus([404], undefined)),
    list: () => api.list<ServiceSet>(`${SETS}/servicesets`).catch(onStatus([403, 404], [])),
    listServices: (namespace) => api.list<Service>(objectPath("/api/v1", "services", namespace)),
    create: (manifest) => apply(manifest, { resourceVersion: NO_VERSION }).catch(asConflict),
    update: (live, manifest) => update(live, manifest).catch(asConflict),

    // The name is checked last, so AlreadyExists means that validation and admission have passed.
    async dryRun(manifest) {
      const path = `${objectPath("/api/v1", "services", manifest.metadata.namespace ?? "default")}?dryRun=All`;
      await api.call({ method: "POST", path, body: manifest }).catch(onStatus([409], undefined));
    },

    async delete(live) {
      const { uid, resourceVersion } = live.metadata;
      const preconditions = new URLSearchParams({ uid, resourceVersion }).toString();
      await api.call({ method: "DELETE", path: `${servicePath(live)}?${preconditions}` }).catch(asConflict);
    },

    fence: (live) => patch(live, { annotations: fenced(live) }).catch(asConflict),

    async writeStatus(set, status) {
      const path = `${objectPath(SETS, "servicesets", nameOf(set))}/status?fieldManager=${FIELD_MANAGER}`;
      const body = { metadata: { resourceVersion: set.metadata.resourceVersion }, status };
      await api.patch(path, body).catch(asConflict);
    },
  };
}
