import { app } from "@azure/functions";
import { berth } from "./berth.ts";

app.eventGrid("clusterEvent", { handler: (event) => berth().onClusterEvent(event) });
