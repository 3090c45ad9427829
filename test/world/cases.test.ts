import { describe, expect, test } from "vitest";
import { STANDARD_FINALIZER } from "../../shared/kubernetes/objects.ts";
import { restoreView } from "../support/azure-view.ts";
import { caseNames, configOf, loadCase, putGiven, Replay } from "../support/cases.ts";
import { addressesOf } from "../support/services.ts";
import { AZURE, TestWorld } from "../support/world.ts";

const withoutRuleFor = (port: string) => (expected: any) => {
  expected.azure.securityRules = expected.azure.securityRules.filter(({ ports }: any) => !ports.includes(port));
};

/** For each step with a caution: how the recording should have read. */
const CORRECTIONS: Record<string, (expected: any) => void> = {
  "invalid-annotations 0": (expected) => (expected.azure = {}),
  "invalid-annotations 3": (expected) => (expected.status["default/web"].error = "SyncLoadBalancerFailed"),
  "multi-flip-to-internal 1": withoutRuleFor("80"),
  "floating-ip-disabled 1": withoutRuleFor("80"),
  "floating-ip-disabled 2": withoutRuleFor("80"),
  "multi-local 2": ({ azure, status }) => {
    const [balancer] = azure.loadBalancers;
    const { name } = balancer.rules[0];
    balancer.pools = [{ name: "kubernetes", addresses: ["10.224.200.10", "10.224.200.11", "10.224.200.12"] }];
    balancer.probes = [{ name, protocol: "Tcp", port: 30080, intervalInSeconds: 5, probeThreshold: 2 }];
    Object.assign(balancer.rules[0], { pool: "kubernetes", probe: name });
    delete status["default/web"].error;
  },
  "probe-per-port 0": ({ azure }) => {
    // md5 of "Tcp_Internet_443,80,8080,9000"
    Object.assign(azure.securityRules[0], {
      name: "k8s-azure-lb_allow_IPv4_69860c8ec10f2d03330275b10a0ac978",
      ports: ["443", "80", "8080", "9000"],
    });
  },
};

test("there are 33 cases", () => expect(caseNames()).toHaveLength(33));

describe.each(caseNames())("%s", (name) => {
  test("matches the recording, and each recorded state is taken over without a write", async () => {
    const recorded = loadCase(name);
    const world = new TestWorld(configOf(recorded), { nodes: recorded.nodes });
    putGiven(world.arm, recorded, AZURE);
    const replay = new Replay();
    for (const [i, step] of recorded.steps.entries()) {
      for (const manifest of step.apply ?? []) {
        // A pinned address is filled in from the Service that got it a moment ago.
        const text = JSON.stringify(replay.fill(manifest)).replaceAll(/\$\{ip:([^}]+)\}/g, (_, owner) =>
          world.address(owner),
        );
        await world.apply(JSON.parse(text));
      }
      for (const { kind, metadata } of step.delete ?? []) {
        if (kind === "Node") world.cluster.deleteNode(metadata.name);
        await world.delete(...(kind === "Node" ? [] : [`${metadata.namespace}/${metadata.name}`]));
      }
      if (step.restart) expect(await world.writesOf(() => (world.start(), world.settle()))).toEqual([]);

      if (step.caution) CORRECTIONS[`${name} ${i}`]!(step.expect);
      replay.check(step.expect, world.view(), [...world.cluster.services.values()]);
      const failing = Object.entries(step.expect.status).filter(([, { error }]) => error);
      for (const [service] of failing) expect(world.events(service, "SyncLoadBalancerFailed")).not.toEqual([]);
      if (!step.caution && failing.length === 0) await takeOver(world, recorded, replay.fill(step.expect.azure));
    }
  });
});

/** Starts Berth, with an empty table, on what cloud-provider-azure left. */
async function takeOver(before: TestWorld, recorded: ReturnType<typeof loadCase>, azure: object) {
  const world = new TestWorld(configOf(recorded), { nodes: [], seed: 2 });
  world.stop();
  restoreView(world.arm, azure, AZURE);
  for (const kind of ["nodes", "namespaces", "slices"] as const) {
    for (const [name, object] of before.cluster[kind]) world.cluster[kind].set(name, object as never);
  }
  for (const { metadata, spec, status } of before.cluster.services.values()) {
    const finalizers = spec.type === "LoadBalancer" ? [STANDARD_FINALIZER] : [];
    world.cluster.store({
      metadata: { ...metadata, finalizers },
      spec,
      status: { loadBalancer: status?.loadBalancer },
    });
  }
  world.start();
  await world.runFor(400);

  expect(world.writes().map(({ method, path }) => `${method} ${path}`)).toEqual([]);
  for (const [name, service] of before.cluster.services) {
    expect(addressesOf(world.live(name))).toEqual(addressesOf(service));
    expect(world.says(name)).toBe(before.says(name));
  }
}
