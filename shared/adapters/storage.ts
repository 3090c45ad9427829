// The storage account and its queues, reached by the same settings that the Functions host reads.
import type { TokenCredential } from "@azure/identity";
import { QueueClient } from "@azure/storage-queue";
import type { StorageAdmin } from "../operator/commands/operator.ts";
import type { Queue, Store } from "../ports.ts";
import { QUEUE } from "../state/storage-names.ts";

export type Settings = Readonly<Record<string, string | undefined>>;

export const STORAGE_CONNECTION = "AzureWebJobsStorage";

export type StorageAccess =
  { connectionString: string } | { queueUrl: string; tableUrl: string; credential: TokenCredential };

export function storageAccess(settings: Settings, credential: () => TokenCredential): StorageAccess {
  const connectionString = settings.AzureWebJobsStorage;
  if (connectionString) return { connectionString };
  const account = settings.AzureWebJobsStorage__accountName;
  const queueUrl =
    settings.AzureWebJobsStorage__queueServiceUri ?? (account && `https://${account}.queue.core.windows.net`);
  const tableUrl =
    settings.AzureWebJobsStorage__tableServiceUri ?? (account && `https://${account}.table.core.windows.net`);
  if (queueUrl && tableUrl)
    return { queueUrl: queueUrl.replace(/\/$/, ""), tableUrl: tableUrl.replace(/\/$/, ""), credential: credential() };
  throw new Error(`No storage is set. Set ${STORAGE_CONNECTION}, or ${STORAGE_CONNECTION}__accountName.`);
}

/** The HTTP status of an error from either storage SDK. */
export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

export function queueClient(access: StorageAccess, queue = QUEUE): QueueClient {
  const options = {
    retryOptions: { maxTries: 3, retryDelayInMs: 200, maxRetryDelayInMs: 1000, tryTimeoutInMs: 30_000 },
  };
  return "connectionString" in access
    ? new QueueClient(access.connectionString, queue, options)
    : new QueueClient(`${access.queueUrl}/${queue}`, access.credential, options);
}

export function storageQueue(client: QueueClient): Queue {
  return {
    async send(message, delaySeconds = 0) {
      // The host expects base64, and the SDK does not encode.
      const text = Buffer.from(JSON.stringify(message)).toString("base64");
      await client.sendMessage(text, { visibilityTimeout: delaySeconds });
    },
  };
}

function ignoreMissing(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
}

export function storageAdmin(access: StorageAccess, store: Store): StorageAdmin {
  return {
    // The store answers a missing row with undefined, and throws a 404 only for a missing table.
    hasTable: async () => (await store.get("~probe", "probe").then(() => true, ignoreMissing)) ?? false,
    queueLength: async (queue) =>
      (await queueClient(access, queue).getProperties().catch(ignoreMissing))?.approximateMessagesCount,
  };
}
