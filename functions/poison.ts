import { app } from "@azure/functions";
import { STORAGE_CONNECTION } from "../shared/adapters/storage.ts";
import { POISON_QUEUE } from "../shared/state/storage-names.ts";
import { berth } from "./berth.ts";

app.storageQueue("poison", {
  queueName: POISON_QUEUE,
  connection: STORAGE_CONNECTION,
  handler: (message, context) => berth().onPoison(message, String(context.triggerMetadata?.id)),
});
