import { TableClient } from "@azure/data-tables";
import { QueueClient } from "@azure/storage-queue";
import { POISON_QUEUE, QUEUE, TABLE } from "../../shared/state/storage-names.ts";

export interface StackStorage {
  table: TableClient;
  queue: QueueClient;
  poisonQueue: QueueClient;
}

/** Creates the table and queues if they are missing. In Azure the deployment does that, never the app. */
export async function createStorage(connectionString: string): Promise<StackStorage> {
  const table = TableClient.fromConnectionString(connectionString, TABLE, { allowInsecureConnection: true });
  const queue = new QueueClient(connectionString, QUEUE);
  const poisonQueue = new QueueClient(connectionString, POISON_QUEUE);
  await Promise.all([table.createTable(), queue.createIfNotExists(), poisonQueue.createIfNotExists()]);
  return { table, queue, poisonQueue };
}
