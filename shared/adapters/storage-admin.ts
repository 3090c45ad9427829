import type { StorageAdmin } from "../operator/ports.ts";
import type { Store } from "../ports.ts";
import { queueClient } from "./queue.ts";
import { statusOf, type StorageAccess } from "./storage.ts";

async function unlessMissing<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (statusOf(error) === 404) return undefined;
    throw error;
  }
}

export function storageAdmin(access: StorageAccess, store: Store): StorageAdmin {
  return {
    // The store answers a missing row with undefined, and throws a 404 only for a missing table.
    hasTable: async () => (await unlessMissing(store.get("~probe", "probe").then(() => true))) ?? false,
    queueLength: async (queue) =>
      (await unlessMissing(queueClient(access, queue).getProperties()))?.approximateMessagesCount,
  };
}
