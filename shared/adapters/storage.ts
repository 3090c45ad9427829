// How to reach the storage account, from the same settings that the Functions host reads.
import type { TokenCredential } from "@azure/identity";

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
