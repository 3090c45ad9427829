import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { appliedStatesOf } from "../../shared/state/records.ts";
import {
  addressesOf,
  azureNameOf,
  eventsOf,
  gone,
  INTERNAL,
  reasonIs,
  serve,
  served,
  service,
} from "../support/services.ts";
import { azureId, CLUSTER, sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, arm, azure } = stack;
const BALANCER = azureId("loadBalancers/kubernetes");
const NSG = azureId("networkSecurityGroups/nsg");

test("three hosts that are killed again and again during a burst lose, double and leak nothing", async ({
  onTestFinished,
}) => {
  await stack.reset({ hosts: 3, config: { timing: { leaseSeconds: 2, backoffMaxSeconds: 2 } } });
  const manifests = Array.from({ length: 24 }, (_, i) => service(`web-${i}`, { annotations: i % 3 ? {} : INTERNAL }));
  const doomed = manifests.filter((_, i) => i % 2 === 1);
  const early = await Promise.all(manifests.slice(0, 4).map((manifest) => serve(kube, manifest)));

  // Each kill comes while a write is under way, and takes the hosts in turn.
  const killed = new Set();
  let armed = false;
  onTestFinished(
    arm.onWrite(() => {
      const hostPid = stack
        .sandbox()
        .hostPids.filter((pid) => !killed.has(pid))
        .at(killed.size % 3);
      if (!armed || hostPid === undefined) return;
      armed = false;
      killed.add(hostPid);
      process.kill(hostPid, "SIGKILL");
    }),
  );
  for (let wave = 1; wave < 6; wave++) {
    armed = true;
    await Promise.all(manifests.slice(wave * 4, wave * 4 + 4).map((manifest) => kube.create(manifest)));
    await Promise.all(doomed.slice(wave * 2 - 2, wave * 2).map((manifest) => kube.delete(manifest)));
    await expect.poll(() => killed.size).toBe(wave);
    await sleep(300);
  }
  await Promise.all([stack.killHosts(), ...doomed.map((manifest) => kube.delete(manifest))]);

  const kept = [];
  for (const manifest of manifests) {
    if (doomed.includes(manifest)) await gone(kube, manifest);
    else kept.push(await served(kube, manifest));
  }
  const publicOnes = kept.filter(({ metadata }) => !metadata.annotations);
  const { loadBalancers, publicIPs, securityRules } = azure();
  const held = loadBalancers
    .flatMap(({ frontends }) => frontends)
    .map(({ name, address, publicIP }) => [name, address ?? publicIPs.find((ip) => ip.name === publicIP).address]);
  expect(held.sort()).toEqual(kept.map((live) => [azureNameOf(live), ...addressesOf(live)]).sort());
  expect(loadBalancers.flatMap(({ rules }) => rules)).toHaveLength(kept.length);
  expect(loadBalancers.flatMap(({ probes }) => probes)).toHaveLength(kept.length);
  expect(publicIPs).toHaveLength(publicOnes.length);
  expect(securityRules).toMatchObject([{ destinations: publicOnes.flatMap(addressesOf).sort() }]);
  expect(kept.slice(0, 2).map(addressesOf)).toEqual([early[0], early[2]].map(addressesOf));
  // A tombstone stays for as long as a killed worker's creation could still arrive.
  const isWatch = (record) =>
    record.claim.state === "gone" && appliedStatesOf(record).some(({ watchUntil }) => watchUntil);
  const records = async () => [...(await stack.state()).services.values()].filter((record) => !isWatch(record));
  await expect.poll(async () => (await records()).filter(({ claim }) => claim.state !== "active")).toEqual([]);
  expect(await records()).toHaveLength(kept.length);
  expect(stack.logged("parked an unreadable message")).toEqual([]);
});

test.each([
  { way: "its resource event", dropped: false, timing: { resyncSeconds: 3600, driftSeconds: 3600 } },
  { way: "the periodic pass", dropped: true, timing: { resyncSeconds: 1, driftSeconds: 1 } },
])(
  "what is changed behind Berth's back is found by $way, put back and reported in an Event (F11)",
  async ({ dropped, timing }) => {
    await stack.reset({ config: { timing } });
    stack.eventGrid.dropDeliveries("azure", dropped);
    const web = await serve(kube, service("web"));
    await stack.reconcile();
    const whole = azure();

    const edited = arm.get(BALANCER);
    edited.properties.loadBalancingRules[0].properties.idleTimeoutInMinutes = 30;
    arm.put(BALANCER, edited);
    arm.put(NSG, { location: "eastus" });
    await expect.poll(azure).toEqual(whole);

    const repairs = async () =>
      (await eventsOf(kube, web, "RepairedLoadBalancer")).map(({ message }) => message).join();
    await expect.poll(repairs).toContain("load balancer kubernetes");
    await expect.poll(repairs).toContain("the security group");

    arm.remove(BALANCER);
    await expect.poll(azure).toEqual(whole);
    expect(addressesOf(await served(kube, web))).toEqual(addressesOf(web));
  },
);

test("when the queue loses every message, the timer finds the work in the table and logs a heartbeat (F28)", async () => {
  await stack.reset({ config: { timing: { resyncSeconds: 1, backoffBaseSeconds: 2, backoffMaxSeconds: 2 } } });
  const fault = arm.inject({ when: ({ kind }) => kind === "write", refuse: { status: 503 } });
  const web = await kube.create(service("web"));
  await reasonIs(kube, web, "AzureUnavailable");

  for (const topic of ["cluster", "azure"]) stack.eventGrid.dropDeliveries(topic, true);
  await stack.stopHosts();
  await stack.queue.clearMessages();
  fault.remove();
  await stack.startHosts();

  await served(kube, web);
  await expect
    .poll(() => stack.logged("heartbeat").at(-1))
    .toMatchObject({ cluster: CLUSTER, services: 1, pending: 0, failing: 0 });
});
