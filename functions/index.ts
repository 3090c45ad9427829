import "./azure-event.ts";
import "./cluster-event.ts";
import "./poison.ts";
import "./reconcile.ts";
import "./status.ts";
import { berth } from "./berth.ts";
import { registerResync } from "./resync.ts";

// The settings are first read here, after the imports have registered their functions. Azure's worker reports an error
// at load only if some function is registered by then. Otherwise it starts an app with no functions.
registerResync(berth().config.timing.resyncSeconds);
