import { app } from "@azure/functions";
import { scheduleOf } from "../shared/controller/events.ts";
import { berth } from "./berth.ts";

export function registerResync(resyncSeconds: number): void {
  app.timer("resync", {
    schedule: scheduleOf(resyncSeconds),
    // The monitor makes up for a tick that was missed while the app was down. `runOnStartup` would run whenever an
    // instance starts, and Flex Consumption may start one for each tick.
    useMonitor: true,
    handler: () => berth().onTimer(),
  });
}
