// A small function app for the host's tests. It reports what it sees by logging JSON.
import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { app } from "@azure/functions";

if (process.env.FAIL_FIRST) throw new Error(process.env.FAIL_FIRST);

const current = new AsyncLocalStorage<any>();
const report = (facts) => current.getStore().log(JSON.stringify(facts));

app.hook.appStart(() => console.log("app started"));
app.hook.appTerminate(() => console.log("app terminated"));
app.hook.preInvocation((hook) => {
  const handler = hook.functionHandler;
  hook.functionHandler = (...args) => current.run(hook.invocationContext, () => handler(...args));
});
app.hook.postInvocation((hook) => {
  if ((hook.error as Error)?.message === "forgiven") hook.error = null;
});

async function obey(order) {
  while (order?.waitFor && !existsSync(order.waitFor)) await delay(20);
  if (order?.fail) throw new Error(order.fail);
}

app.storageQueue("work", {
  queueName: "%QUEUE%",
  connection: "AzureWebJobsStorage",
  async handler(message, context) {
    report({ message, dequeueCount: context.triggerMetadata?.dequeueCount });
    await obey(message);
  },
});

app.eventGrid("event", {
  async handler(event) {
    report(event);
    await obey(event.data);
  },
});

app.http("hello", {
  authLevel: "function",
  methods: ["POST"],
  route: "hello/{name}",
  async handler(request) {
    const body = await request.text();
    if (body === "fail") throw new Error("asked to fail");
    return { status: 201, jsonBody: { name: request.params.name, query: request.query.get("q"), body } };
  },
});

if (process.env.FAIL_LATER) throw new Error(process.env.FAIL_LATER);

if (process.env.TIMER) {
  app.timer(process.env.TIMER, {
    schedule: process.env.SCHEDULE!,
    runOnStartup: !!process.env.RUN_ON_STARTUP,
    handler: (timer) => report({ pastDue: timer.isPastDue }),
  });
}
