import { app } from "@azure/functions";
import { STORAGE_CONNECTION } from "../shared/adapters/storage.ts";
import { QUEUE } from "../shared/state/storage-names.ts";
import { berth } from "./berth.ts";

app.storageQueue("reconcile", {
  queueName: QUEUE,
  connection: STORAGE_CONNECTION,
  handler: (message) => berth().onMessage(message),
});
