import { app } from "@azure/functions";
import { berth } from "./berth.ts";

app.eventGrid("azureEvent", { handler: (event) => berth().onAzureEvent(event) });
