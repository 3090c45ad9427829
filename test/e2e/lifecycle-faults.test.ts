import { expect, test } from "vitest";
import { task } from "../../shared/state/tasks.ts";
import {
  addressesOf,
  annotate,
  gone,
  INTERNAL,
  port,
  reasonIs,
  remove,
  serve,
  served,
  service,
} from "../support/services.ts";
import { azureId, sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, arm, azure } = stack;
const NSG = azureId("networkSecurityGroups/nsg");
const BALANCER = azureId("loadBalancers/kubernetes");

/** Lets another tool act between Berth's read of a resource and the first write that follows. */
function justBeforeWriteTo(type, act) {
  let acted = false;
  const when = (request) => {
    if (!acted && request.kind === "write" && request.type === type) {
      acted = true;
      act();
    }
    return false;
  };
  arm.inject({ when, refuse: { status: 500 } });
}

test("when others create the load balancer and edit the security group mid-write, all changes survive (F4)", async () => {
  await stack.reset();
  const ssh = {
    name: "ssh",
    properties: {
      priority: 200,
      direction: "Inbound",
      access: "Allow",
      protocol: "Tcp",
      sourceAddressPrefix: "192.0.2.1",
      sourcePortRange: "*",
      destinationAddressPrefix: "*",
      destinationPortRange: "22",
    },
  };
  justBeforeWriteTo("networkSecurityGroups", () =>
    arm.put(NSG, { location: "eastus", properties: { securityRules: [ssh] } }),
  );
  const standard = { location: "eastus", sku: { name: "Standard" } };
  const { id } = arm.put(azureId("publicIPAddresses/egress"), {
    ...standard,
    properties: { publicIPAllocationMethod: "Static" },
  });
  const egress = {
    frontendIPConfigurations: [{ name: "egress", properties: { publicIPAddress: { id } } }],
    backendAddressPools: [{ name: "outbound" }],
  };
  justBeforeWriteTo("loadBalancers", () => arm.put(BALANCER, { ...standard, properties: egress }));

  const both = await Promise.all(["a", "b"].map((name) => serve(kube, service(name))));

  const conflicts = stack.armWrites().filter(({ status }) => status === 412);
  expect(conflicts.map(({ type }) => type).sort()).toEqual(["loadBalancers", "networkSecurityGroups"]);
  expect(stack.armWrites().filter(({ ifMatch, ifNoneMatch }) => !ifMatch && !ifNoneMatch)).toEqual([]);
  expect(azure()).toMatchObject({
    loadBalancers: [
      {
        frontends: [{}, {}, { name: "egress" }],
        pools: [{ name: "kubernetes" }, { name: "outbound" }],
        rules: [{}, {}],
      },
    ],
    securityRules: [{ destinations: both.flatMap(addressesOf).sort() }, { name: "ssh" }],
  });
});

test("a write that is accepted and fails later is reported, and made again although contents match (F25)", async () => {
  await stack.reset();
  const web = await serve(kube, service("web"));
  const writes = stack.armWrites().length;
  const fault = arm.inject({ when: ({ kind, type }) => kind === "write" && type === "loadBalancers", fail: {} });

  await kube.patch(web, { spec: { ports: [port(8080)] } });

  await reasonIs(kube, web, "AzureUnavailable");
  expect(arm.get(BALANCER).properties.provisioningState).toBe("Failed");
  await expect.poll(() => fault.fired).toBeGreaterThan(1);
  const [failed, repeated] = stack
    .armWrites()
    .slice(writes)
    .filter(({ type }) => type === "loadBalancers");
  expect([failed, repeated].map(({ body }) => body.properties.loadBalancingRules[0].properties.frontendPort)).toEqual([
    8080, 8080,
  ]);
  fault.remove();
  await served(kube, web);
  expect(arm.get(BALANCER).properties.provisioningState).toBe("Succeeded");
  expect(azure().loadBalancers[0].rules).toMatchObject([{ frontendPort: 8080 }]);
});

test("settings that cannot work do not block a deletion (F7)", async () => {
  await stack.reset();
  const timeout = { "azure-load-balancer-tcp-idle-timeout": "3" };
  const lost = await kube.create(
    service("lost", { annotations: { "azure-load-balancer-resource-group": "no-such-group" } }),
  );
  const invalid = await kube.create(service("invalid", { annotations: timeout }));
  const spoilt = await serve(kube, service("spoilt"));
  await annotate(kube, spoilt, timeout);
  await reasonIs(kube, lost, "AzureRejected", "azure-load-balancer-resource-group");
  await reasonIs(kube, invalid, "InvalidSpec");
  await reasonIs(kube, spoilt, "InvalidSpec");

  await remove(kube, lost, invalid, spoilt);

  expect(azure()).toEqual({});
  await expect.poll(async () => (await stack.state()).services.size).toBe(0);
});

test("Services that are deleted or turn ClusterIP while Berth is down are cleaned up on its return (F8)", async () => {
  await stack.reset();
  const [deleted, demoted] = await Promise.all([
    serve(kube, service("deleted")),
    serve(kube, service("demoted", { annotations: INTERNAL })),
  ]);
  await stack.stopHosts();
  stack.eventGrid.dropDeliveries("cluster", true);
  await kube.delete(deleted);
  await kube.patch(demoted, { spec: { type: "ClusterIP" } });
  expect(azure().loadBalancers).toHaveLength(2);

  await stack.startHosts();

  await gone(kube, deleted);
  expect(azure().publicIPs).toBeUndefined();
  await expect.poll(async () => (await kube.get(demoted)).metadata.finalizers).toBeUndefined();
  expect(azure()).toEqual({});
});

test("the pool stays whole when every node turns NotReady (F16)", async () => {
  await stack.reset();
  await serve(kube, service("web"));
  const writes = stack.armWrites().length;

  for (const { metadata } of await kube.list("/api/v1/nodes")) {
    const path = `/api/v1/nodes/${metadata.name}`;
    await kube.patchStatus(path, { conditions: [{ type: "Ready", status: "Unknown" }] });
    await kube.patch(path, { spec: { taints: [{ key: "node.kubernetes.io/unreachable", effect: "NoExecute" }] } });
  }
  await stack.reconcile(task("nodes"), task("balancer", "kubernetes"));

  expect(azure().loadBalancers[0].pools[0].addresses).toHaveLength(3);
  expect(stack.armWrites().slice(writes)).toEqual([]);
});
