import { setFlagsFromString } from "node:v8";
import { app } from "@azure/functions";
import { invocations } from "../shared/adapters/log.ts";
import { createApp } from "../shared/app.ts";

// Left alone, V8 lets garbage grow to four times what is in use, and an instance's memory is fixed.
setFlagsFromString("--heap-growing-percent=30");

/** Made at load, so that a bad configuration stops the app with its reason. */
export const berth = createApp(process.env);

app.hook.preInvocation((hook) => {
  const handler = hook.functionHandler;
  hook.functionHandler = (input, context) => invocations.run(context, () => handler(input, context) as unknown);
});
