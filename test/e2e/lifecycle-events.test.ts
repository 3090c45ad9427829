import { expect, test } from "vitest";
import { CLUSTER_EVENT_TYPE } from "../../shared/kubernetes/objects.ts";
import { served, service } from "../support/services.ts";
import { azureId, CLUSTER, sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, arm, azure } = stack;
const NSG = azureId("networkSecurityGroups/nsg");
const time = "2026-01-01T00:00:00Z";

const SCHEMAS = {
  cloudevents: (type, subject, data) => ({ specversion: "1.0", id: "1", source: "test", time, type, subject, data }),
  eventgrid: (eventType, subject, data) => ({
    id: "1",
    topic: "test",
    eventTime: time,
    dataVersion: "1",
    eventType,
    subject,
    data,
  }),
};

async function deliver(functionName, event) {
  const headers = { "aeg-event-type": "Notification", "content-type": "application/json" };
  const response = await fetch(stack.webhookOf(functionName), {
    method: "POST",
    headers,
    body: JSON.stringify([event]),
  });
  expect(response.status).toBe(202);
}

test("both triggers take the CloudEvents and the Event Grid schema, and drop what they cannot read", async () => {
  await stack.reset({ config: { timing: { resyncSeconds: 3600 } } });
  for (const topic of ["cluster", "azure"]) stack.eventGrid.dropDeliveries(topic, true);

  for (const [name, event] of Object.entries(SCHEMAS)) {
    await stack.reconcile();
    const live = await kube.create(service(name));
    await deliver(
      "clusterEvent",
      event(CLUSTER_EVENT_TYPE, name, { cluster: CLUSTER, kind: "Service", namespace: "default", name }),
    );
    await served(kube, live);

    await stack.reconcile();
    const { securityRules } = azure();
    arm.put(NSG, { location: "eastus" });
    await deliver("azureEvent", event("Microsoft.Resources.ResourceWriteSuccess", NSG, { claims: { appid: "other" } }));
    await expect.poll(() => azure().securityRules).toEqual(securityRules);
  }

  await deliver("clusterEvent", SCHEMAS.cloudevents(CLUSTER_EVENT_TYPE, "web", { cluster: CLUSTER, kind: "Pod" }));
  await expect
    .poll(() => stack.logged("dropped an unreadable event"))
    .toMatchObject([{ level: "warn", problem: expect.stringContaining("data.kind") }]);
});
