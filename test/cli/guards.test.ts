import { expect, test } from "vitest";
import { diagnose } from "../../shared/operator/commands/doctor.ts";
import { readExplanation, readStatus } from "../../shared/operator/commands/inspect.ts";
import { planPurgeOf, purge } from "../../shared/operator/commands/purge.ts";
import { planRelease } from "../../shared/operator/commands/release.ts";
import { retry } from "../../shared/operator/commands/retry.ts";
import { ClusterError } from "../../shared/ports.ts";
import { service } from "../support/services.ts";
import { idOf, TestWorld } from "../support/world.ts";
import { operatorOf } from "./world-operator.ts";

function cutOff(world: TestWorld, status: number, message: string) {
  world.cluster.listServices = () => Promise.reject(new ClusterError(status, message));
}

test("purge needs evidence that the cluster is gone, and an app that has stopped", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  const [operator, clients] = operatorOf(world);
  cutOff(world, 403, "forbidden");
  await expect(planPurgeOf(operator, clients, { gone: true })).rejects.toThrow("still answers");
  cutOff(world, 0, "the setting KUBECONFIG_PROD is empty");
  await expect(planPurgeOf(operator, clients, {})).rejects.toThrow("add --gone");
  await expect(planPurgeOf(operator, clients, { orphans: true })).rejects.toThrow("is empty");

  for (const message of ["getaddrinfo ENOTFOUND", "connect ECONNREFUSED"]) {
    cutOff(world, 0, message);
    await expect(planPurgeOf(operator, clients, {})).rejects.toThrow("add --gone");
  }
  await world.runFor(600);
  const listed = await planPurgeOf(operator, clients, { gone: true });
  await expect(purge(operator, clients, listed, () => {})).rejects.toThrow("The app still runs");
  world.stop();
  await world.runFor(200);
  await purge(operator, clients, listed, () => {});
  expect([world.arm.list("loadBalancers"), world.arm.list("publicIPAddresses")]).toEqual([[], []]);
});

test("purge stops at a resource that changed after the listing, and spares another cluster's rules", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.stop();
  world.cluster.services.clear();
  world.tamper("networkSecurityGroups/nsg", ({ securityRules: [{ properties }] }) =>
    Object.assign(properties, {
      destinationAddressPrefixes: [properties.destinationAddressPrefix, "203.0.113.9"],
      destinationAddressPrefix: undefined,
    }),
  );
  await world.runFor(200);
  const [operator, clients] = operatorOf(world);
  const listed = await planPurgeOf(operator, clients, {});
  world.tamper("loadBalancers/kubernetes", (_, resource) => (resource.tags = { team: "other" }));
  await expect(purge(operator, clients, listed, () => {})).rejects.toThrow("has changed since it was listed");
  expect(world.state().services.size).toBe(1);

  world.arm.inject({ when: ({ kind }) => kind === "write", refuse: { status: 429, retryAfter: 5 }, times: 2 });
  await purge(operator, clients, await planPurgeOf(operator, clients, {}), () => {});
  expect(listed.left).toEqual([expect.stringContaining("203.0.113.9")]);
  expect(world.arm.list("publicIPAddresses")).toEqual([]);
  expect(world.arm.get(idOf("networkSecurityGroups/nsg"))?.properties.securityRules).toMatchObject([
    { properties: { destinationAddressPrefix: "203.0.113.9" } },
  ]);
});

test("release and purge --orphans refuse another cluster under the same name", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  world.stop();
  await world.runFor(200);
  world.cluster.identity = async () => "another";
  const [operator, clients] = operatorOf(world);
  await expect(planRelease(operator, clients)).rejects.toThrow("kube-system UID is another");
  await expect(planPurgeOf(operator, clients, { orphans: true })).rejects.toThrow("kube-system UID is another");
  expect((await planPurgeOf(operator, clients, {})).revisions).toEqual([]);
});

test("a held address is shown, and is no orphan", async () => {
  const world = new TestWorld();
  await world.apply(service("kept", { annotations: { "berth.dev/retain-address": "1h" } }));
  const addresses = [world.address("kept")];
  await world.delete("kept");
  const [operator, clients] = operatorOf(world);
  expect((await readStatus(operator)).clusters[0]?.services).toMatchObject([
    { state: "held", addresses, heldUntil: expect.any(String) },
  ]);
  expect((await planPurgeOf(operator, clients, { orphans: true })).revisions).toEqual([]);
});

test.each([
  ["an outage of the load balancer", {}, "AzureUnavailable", true],
  ["an address that does not exist", { "azure-pip-name": "none" }, "AddressNotFound", true],
  ["a pinned address that does not exist", { "azure-load-balancer-ipv4": "203.0.113.9" }, "AddressNotFound", true],
  ["an invalid spec", { "azure-load-balancer-tcp-idle-timeout": "3" }, "InvalidSpec", false],
])("explain and retry report %s", async (_, annotations, reason, backsOff) => {
  const world = new TestWorld({ timing: { backoffBaseSeconds: 250 } });
  world.arm.inject({ when: ({ kind, type }) => kind === "write" && type === "loadBalancers", refuse: { status: 503 } });
  await world.apply(service("web", { annotations }));
  const [operator, clients] = operatorOf(world);
  const { failure } = await readExplanation(operator, clients, "default/web");
  expect([failure?.reason, failure?.nextAttempt !== undefined]).toEqual([reason, backsOff]);

  clients.admin = {
    annotate: async (_: unknown, key: string, value: string) => world.annotate("web", { [key]: value }),
  };
  const outcome = await retry(operator, clients, { name: "default/web", timeoutMs: 30_000, tell: () => {} });
  expect(outcome).toMatchObject({ result: "failed", failure: { reason, attempts: backsOff ? 2 : 0 } });
});

test("doctor needs no storage, and names ignored keys without their values", async () => {
  const world = new TestWorld({ mode: "beside", azure: { aadClientSecret: "hunter2" } });
  const [operator, clients] = operatorOf(world, { withStorage: false });
  clients.admin = { whoAmI: async () => "me", may: async () => true, hasServiceSets: async () => false };
  const checks = await diagnose(operator, undefined);
  expect(checks.filter(({ result }) => result !== "ok").map(({ check, result }) => `${check} ${result}`)).toEqual([
    "storage skipped",
    "app skipped",
  ]);
  expect(JSON.stringify(checks)).toContain("aadClientSecret");
  expect(JSON.stringify(checks)).not.toContain("hunter2");
});
