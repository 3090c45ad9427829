import {
  BERTH_FINALIZER,
  FIELD_MANAGER,
  READY_CONDITION,
  STANDARD_FINALIZER,
} from "../../shared/kubernetes/objects.ts";
import { hashOf } from "./objects.ts";
import type { Key, KubeObject, ManagedFields } from "./objects.ts";

/** A part of the status that Berth writes. */
interface StatusPart {
  hash: string;
  /** The part is present and Berth is its only field manager, which shows that Berth wrote it last. */
  managedByBerth: boolean;
}

export interface ServiceDigest {
  namespace?: string;
  name: string;
  version?: string;
  /** Whether Berth may have work to do for this Service. */
  relevant: boolean;
  /** A LoadBalancer with `externalTrafficPolicy: Local`, whose endpoints therefore matter. */
  local: boolean;
  /** The ServiceSet that declares it. */
  set?: string;
  /** A hash of everything that Berth's status writes do not change, including other managers' managedFields. */
  restHash: string;
  finalizers: string[];
  /** Those of `finalizers` that Berth added. */
  addedByBerth: string[];
  address: StatusPart;
  condition: StatusPart;
}

const FINALIZERS = [BERTH_FINALIZER, STANDARD_FINALIZER];

export function digestService({ metadata, spec, status }: KubeObject, before?: ServiceDigest): ServiceDigest {
  const { namespace, name, uid, labels, annotations, deletionTimestamp, managedFields = [] } = metadata;
  const finalizers = (metadata.finalizers ?? []).filter((each) => FINALIZERS.includes(each));
  const foreignFinalizers = (metadata.finalizers ?? []).filter((each) => !FINALIZERS.includes(each));
  const foreignManagers = managedFields.filter((managed) => !isBerthStatusManager(managed));
  const set = metadata.ownerReferences?.find(
    (owner) => owner.controller && owner.kind === "ServiceSet" && owner.apiVersion.startsWith("berth.dev/"),
  )?.name;
  const loadBalancer = spec?.type === "LoadBalancer";
  const condition = status?.conditions?.find(({ type }) => type === READY_CONDITION);
  const onlyBerthManages = (...path: string[]): boolean => {
    const managers = managedFields.filter((managed) => manages(managed, path));
    return managers.length > 0 && managers.every(isBerthStatusManager);
  };
  return {
    namespace,
    name,
    version: metadata.resourceVersion,
    // A terminating Service stays relevant until it is gone, even after Berth has removed its finalizer.
    relevant: loadBalancer || finalizers.length > 0 || (!!deletionTimestamp && !!before?.relevant),
    local: loadBalancer && spec.externalTrafficPolicy === "Local",
    set,
    restHash: hashOf(uid, spec, labels, annotations, deletionTimestamp, set, foreignFinalizers, foreignManagers),
    finalizers,
    addedByBerth: finalizers.filter((each) => onlyBerthManages("f:metadata", "f:finalizers", `v:"${each}"`)),
    address: {
      hash: hashOf(status?.loadBalancer ?? {}),
      managedByBerth:
        !!status?.loadBalancer?.ingress?.length && onlyBerthManages("f:status", "f:loadBalancer", "f:ingress"),
    },
    condition: {
      hash: hashOf(condition),
      managedByBerth: !!condition && onlyBerthManages("f:status", "f:conditions", `k:{"type":"${READY_CONDITION}"}`),
    },
  };
}

/** The keys to publish when a Service goes from `before` to `after`; either is absent when it did not exist. */
export function changedServiceKeys(before: ServiceDigest | undefined, after: ServiceDigest | undefined): Key[] {
  if (before && after && (isSameVersion(before, after) || isOwnWrite(before, after))) return [];
  const digests = [before, after].filter((digest) => digest !== undefined);
  if (!digests[0]) return [];
  const { namespace, name } = digests[0];
  const keys: Key[] = digests.some((digest) => digest.relevant) ? [{ kind: "Service", namespace, name }] : [];
  for (const set of new Set(digests.map((digest) => digest.set))) {
    if (set) keys.push({ kind: "ServiceSet", namespace, name: set });
  }
  return keys;
}

function isSameVersion(before: ServiceDigest, after: ServiceDigest): boolean {
  return before.version === after.version && before.restHash === after.restHash;
}

/** Whether managedFields prove that Berth made this change. They do not record removals, so a removal never counts. */
function isOwnWrite(before: ServiceDigest, after: ServiceDigest): boolean {
  if (before.restHash !== after.restHash) return false;
  if (before.finalizers.some((each) => !after.finalizers.includes(each))) return false;
  const changes = [
    ...after.finalizers
      .filter((each) => !before.finalizers.includes(each))
      .map((each) => after.addedByBerth.includes(each)),
    ...(["address", "condition"] as const)
      .filter((part) => before[part].hash !== after[part].hash)
      .map((part) => after[part].managedByBerth),
  ];
  return changes.length > 0 && changes.every((byBerth) => byBerth);
}

function isBerthStatusManager({ manager, subresource }: ManagedFields): boolean {
  return manager === FIELD_MANAGER && subresource === "status";
}

function manages(managed: ManagedFields, path: string[]): boolean {
  const reached = path.reduce(
    (fields, step) => (fields as Record<string, unknown> | undefined)?.[step],
    managed.fieldsV1,
  );
  return reached !== undefined;
}
