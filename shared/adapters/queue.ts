import { QueueClient } from "@azure/storage-queue";
import type { Queue } from "../ports.ts";
import { QUEUE } from "../state/storage-names.ts";
import type { StorageAccess } from "./storage.ts";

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
      await client.sendMessage(Buffer.from(JSON.stringify(message)).toString("base64"), {
        visibilityTimeout: delaySeconds,
      });
    },
  };
}
