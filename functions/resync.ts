import { app } from "@azure/functions";
import { scheduleOf } from "../shared/controller/events.ts";
import { berth } from "./berth.ts";

app.timer("resync", {
  schedule: scheduleOf(berth.config.timing.resyncSeconds),
  // After a restart, whatever the old process left undone is found at once.
  runOnStartup: true,
  useMonitor: false,
  handler: () => berth.onTimer(),
});
