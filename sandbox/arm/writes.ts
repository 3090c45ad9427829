import { ArmError, refuse } from "./errors.ts";
import { fullId, fullType, type ResourceTarget } from "./ids.ts";
import { clone, isObject, type StoredResource } from "./json.ts";
import { lookUp, notFound } from "./reads.ts";
import { readResource } from "./resources/checks.ts";
import { HANDLERS } from "./resources/index.ts";
import { withPool } from "./resources/load-balancer.ts";
import { checkPoolDeletable, POOLS } from "./resources/pools.ts";
import type { ResourceStore } from "./store.ts";

export function checkPreconditions(
  store: ResourceStore,
  target: ResourceTarget,
  ifMatch?: string,
  ifNoneMatch?: string,
): void {
  // A pool shares its load balancer's ETag, even before the pool exists.
  const etag = store.get(target.id)?.etag;
  const exists = lookUp(store, target) !== undefined;
  const matches = (header: string): boolean => (header === "*" ? exists : header === etag);
  if (ifMatch !== undefined && !matches(ifMatch)) {
    const message = `Precondition failed: etag ${ifMatch} does not match that of resource ${fullId(target)}.`;
    throw new ArmError(412, "PreconditionFailed", message);
  }
  if (ifNoneMatch !== undefined && matches(ifNoneMatch)) {
    throw new ArmError(412, "PreconditionFailed", `Precondition failed: resource ${fullId(target)} already exists.`);
  }
}

function checkWritable(target: ResourceTarget): void {
  if (!target.child || target.child.list === POOLS) return;
  throw new ArmError(405, "MethodNotAllowed", `The simulator writes ${fullType(target)} only through their parent.`);
}

/** What the top-level resource holds once the PUT is accepted. */
export function planPut(store: ResourceStore, target: ResourceTarget, sent: unknown): StoredResource {
  checkWritable(target);
  if (!isObject(sent)) refuse("InvalidRequestContent", "The request content must be a JSON object.");
  const body = clone(sent);
  const existing = store.get(target.id);
  if (!target.child) return HANDLERS[target.type].build(store, readResource(store, target, body, existing), existing);
  if (!existing) throw notFound(store, target);
  return withPool(store, existing, target.child.name, body);
}

/** The top-level resource, or undefined when there is nothing to delete. */
export function planDelete(store: ResourceStore, target: ResourceTarget): StoredResource | undefined {
  checkWritable(target);
  const existing = store.get(target.id);
  const doomed = lookUp(store, target);
  if (!existing || !doomed) return undefined;
  if (target.child) checkPoolDeletable(doomed);
  else HANDLERS[target.type].checkDeletable?.(store, existing);
  return existing;
}
