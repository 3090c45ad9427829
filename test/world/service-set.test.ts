import { describe, expect, test } from "vitest";
import { ClusterError } from "../../shared/ports.ts";
import { freezeBefore } from "../support/frozen.ts";
import { INTERNAL, service } from "../support/services.ts";
import { TWO } from "../support/world.ts";
import { blocked, CLASS, SET, Shop, shop } from "./service-set-fixture.ts";

describe("while a foreign finalizer delays the deletion", () => {
  test("the condition names it, the checks grow apart, and the set is read afresh at the end", async () => {
    const { world, address } = await blocked();
    const checks: number[] = [];
    world.route = (_, body) => (
      JSON.stringify(body).includes("confirmDeletion") && checks.push(world.clock.now()),
      [10]
    );
    await world.runFor(600);
    const gaps = checks.slice(1).map((time, i) => time - checks[i]!);
    expect(gaps.length).toBeGreaterThan(2);
    expect(gaps).toEqual(gaps.toSorted((a, b) => a - b));
    expect(gaps.at(-1)).toBeGreaterThan(3 * gaps[0]!);
    expect(world.verdict).toMatch(/^Recreating: .*spec.loadBalancerClass.*example.com\/slow/);
    expect(world.sent("create")).toHaveLength(1);

    await world.edit({ ...CLASS, ports: [{ name: "http", port: 81 }] });
    world.finalize("web", false);
    await world.settle();
    expect([world.live("web").spec.ports[0].port, world.address("web")]).toEqual([81, address]);
    await world.expectQuiet();
  });

  test.each([
    ["the deferred message", { resyncSeconds: 3600 }, (channel: string) => channel === "clusterEvent"],
    ["the sweep", {}, (channel: string, body: any) => channel === "clusterEvent" || body.ifDue],
  ])("%s alone finishes it", async (_, timing, isLost) => {
    const { world, address } = await shop({}, { timing });
    world.finalize("web", true);
    world.declare(CLASS);
    await world.until(() => world.sent("delete").length);
    world.route = (channel, body) => (isLost(channel, body) ? [] : [10]);
    await world.settle();
    world.finalize("web", false);
    await world.until(() => world.live("web") && world.place("web"), 150);
    expect([world.address("web"), world.sets.earlyCreates]).toEqual([address, 0]);
  });

  test.each([
    ["its entry is removed", (world: Shop) => world.declare(CLASS, { services: [] })],
    ["the set is deleted", (world: Shop) => world.sets.deleteSet(SET)],
  ])("everything is released if %s", async (_, act) => {
    const { world } = await blocked();
    act(world);
    await world.settle();
    world.finalize("web", false);
    await world.settle();
    world.expectNothingLeft();
  });

  test("the address is released if the successor is for another controller", async () => {
    const { world } = await blocked();
    await world.edit({ loadBalancerClass: "example.com/other" });
    world.finalize("web", false);
    await world.settle();
    expect([world.live("web").spec.loadBalancerClass, world.view()]).toEqual(["example.com/other", {}]);
    await world.expectQuiet();
  });

  test("the address stays held through a render error and a lost right to read sets", async () => {
    const { world, address } = await blocked();
    await world.edit(CLASS, { templates: [] });
    world.finalize("web", false);
    await world.settle();
    world.intercept = ({ port, method }) =>
      port === "cluster" && method === "get" ? { error: new ClusterError(403, "forbidden") } : undefined;
    await world.runFor(900);
    world.intercept = undefined;
    await world.edit(CLASS);
    expect(world.address("web")).toBe(address);
  });

  test("a list that lacks the old Service is not taken for its deletion", async () => {
    const { world } = await blocked();
    world.intercept = ({ method }) => (method === "listServices" ? { answer: [] } : undefined);
    await world.runFor(130);
    expect(world.sets.earlyCreates).toBe(0);
  });

  test("the set's other Services wait for their turn", async () => {
    const services = [{ name: "web-{index}", template: "front", count: 3 }];
    const world = new Shop();
    await world.edit({}, { services });
    const addresses = () => [0, 1, 2].map((i) => world.address(`web-${i}`));
    const before = addresses();
    world.finalize("web-1", true);
    await world.edit(CLASS, { services });
    expect(world.sets.getSet(SET)?.status?.services?.map(({ state }) => state)).toEqual([
      "Ready",
      "Recreating",
      "Pending",
    ]);
    world.finalize("web-1", false);
    await world.settle();
    expect([addresses(), world.sent("delete").length]).toEqual([before, 3]);
  });
});

describe("no Service is deleted", () => {
  test.each([
    ["under recreate: Never", CLASS, { recreate: "Never" }, /^RecreationRequired: .*spec.loadBalancerClass/],
    [
      "for a replacement that the API server refuses",
      { ...CLASS, clusterIP: "None" },
      {},
      /^ReplacementInvalid: .*None/,
    ],
    [
      "for one that Berth cannot read",
      CLASS,
      { annotations: { "azure-load-balancer-tcp-idle-timeout": "3" } },
      /^ReplacementInvalid: .*idle-timeout/,
    ],
    [
      "for one that pins an address that does not exist",
      { ...CLASS, loadBalancerIP: "203.0.113.9" },
      {},
      /^ReplacementInvalid: .*203.0.113.9/,
    ],
    [
      "for one that no configuration takes",
      CLASS,
      { annotations: { "azure-load-balancer-configurations": "lb9" } },
      /^ReplacementInvalid: .*lb1/,
    ],
    ["for one that is paused", CLASS, { annotations: { "berth.dev/paused": "true" } }, /^ReplacementInvalid: .*paused/],
    ["for a render error", {}, { services: [{ name: "{sett}", template: "front" }] }, /^RenderError/],
  ])("%s", async (_, spec, more, verdict) => {
    const { world, uid } = await shop({}, { configurations: TWO });
    await world.edit(spec, more);
    await world.runFor(120);
    expect(world.verdict).toMatch(verdict);
    expect([world.live("web").metadata.uid, world.sent("delete"), world.sent("update")]).toEqual([uid, [], []]);
    await world.edit();
    expect(world.verdict).toMatch(/^Ready/);
    await world.expectQuiet();
  });

  test("by a worker that hung while the set was reverted", async () => {
    const { world, uid } = await shop();
    freezeBefore(world, "serviceSet", ({ method }) => method === "delete", 200_000);
    await world.edit(CLASS);
    await world.edit();
    await world.runFor(300);
    expect([world.live("web").metadata.uid, world.verdict]).toEqual([uid, expect.stringMatching(/^Ready/)]);
    expect(world.state().services.get("default/web")?.hold).toBeUndefined();
  });

  test("in a cluster that is not the one on record", async () => {
    const { world } = await shop();
    world.cluster.namespaces.get("kube-system")!.metadata.uid = "another";
    await world.edit(CLASS);
    await world.edit({}, { services: [] });
    expect(world.sent("delete")).toEqual([]);
    expect(world.logs.some(({ message }) => message.includes("is halted"))).toBe(true);
  });

  test("before a lost table is rebuilt", async () => {
    const { world, address } = await shop();
    world.loseTable();
    await world.edit(CLASS);
    await world.runFor(120);
    expect([world.live("web").spec.loadBalancerClass, world.address("web")]).toEqual([
      CLASS.loadBalancerClass,
      address,
    ]);
    expect(world.view().publicIPs).toHaveLength(1);
  });

  test("F18: for an update that fails; it is retried with growing gaps, and at once on request", async () => {
    const { world, uid } = await shop();
    const tries: number[] = [];
    world.sets.admit = () => {
      throw new ClusterError(
        500,
        `failed calling webhook "policy.example.com": attempt ${tries.push(world.clock.now())}`,
      );
    };
    const change = { sessionAffinity: "ClientIP" };
    const statuses = world.sent("writeStatus").length;
    world.declare(change);
    for (let second = 0; second < 140; second++) {
      world.cluster.announce("ServiceSet", SET);
      if (second === 50) world.start();
      await world.runFor(1);
    }
    expect(tries.length).toBeGreaterThan(4);
    for (const [i, time] of tries.slice(1).entries()) expect(time - tries[i]!).toBeGreaterThanOrEqual(2000 * 2 ** i);
    expect(world.verdict).toMatch(/^WriteFailed: .*"policy.example.com"/);
    expect(world.sent("writeStatus")).toHaveLength(statuses + 1);

    world.sets.admit = undefined;
    world.declare(change, { retry: "now" });
    await world.until(() => world.verdict.startsWith("Ready"), 2);
    expect([world.live("web").metadata.uid, world.sent("delete")]).toEqual([uid, []]);
  });
});

test("F19: a class that a webhook injects stays, with no write", async () => {
  const world = new Shop({ mode: "beside", clusterName: undefined });
  world.sets.admit = ({ spec }, verb) => void Object.assign(spec, verb === "create" && CLASS);
  await world.edit();
  await world.expectQuiet();
  await world.edit({ sessionAffinity: "ClientIP" });
  expect(world.live("web").spec).toMatchObject({ ...CLASS, sessionAffinity: "ClientIP" });
  expect([world.sent("update").length, world.sent("delete").length]).toEqual([1, 0]);
});

test("repairs slow down when another controller or a webhook keeps undoing them", async () => {
  const { world } = await shop({ annotations: { "example.com/team": "a" } });
  world.watch = () => {
    if (world.live("web").metadata.annotations["example.com/team"] === "a")
      world.annotate("web", { "example.com/team": "b" });
  };
  await world.runFor(200);
  expect(world.verdict).toMatch(/^Contested: .*metadata.annotations/);
  expect(world.sent("update").length).toBeLessThan(9);

  world.watch = undefined;
  world.sets.admit = ({ spec }) => void (spec.sessionAffinity = "None");
  await world.edit({ sessionAffinity: "ClientIP" });
  await world.runFor(200);
  expect(world.verdict).toMatch(/^WriteFailed: .*overrides spec.sessionAffinity/);
  expect(world.sent("update").length).toBeLessThan(18);
});

describe("a Service that somebody else deletes and recreates", () => {
  const labelled = (annotations = {}) =>
    service("web", { annotations: { "azure-dns-label-name": "shop", ...annotations } });
  const RETAIN = { "berth.dev/retain-address": "10m" };

  test.each([{}, RETAIN])("F6: gets its DNS label back, and nothing leaks (%j)", async (annotations) => {
    const world = new Shop();
    await world.apply(labelled(annotations));
    world.cluster.deleteService("default/web");
    await world.until(() => !world.live("web"));
    await world.apply(labelled(annotations));
    await world.runFor(60);
    expect(world.says("web")).toMatch(/^Ready/);
    expect(world.arm.list("publicIPAddresses").map(({ properties }) => properties)).toMatchObject([
      { ipAddress: world.address("web"), dnsSettings: { domainNameLabel: "shop" } },
    ]);
    await world.expectQuiet();
  });

  test.each([{}, INTERNAL])("keeps address and place under retain-address, until that expires (%j)", async (side) => {
    const world = new Shop({ configurations: TWO });
    const web = service("web", { annotations: { ...side, ...RETAIN } });
    await world.apply(service("first", { annotations: side }));
    await world.apply(web);
    const before = [world.address("web"), world.place("web")];
    await world.delete("web", "first");
    expect(world.live("web")).toBeUndefined();
    await world.runFor(500);
    await world.apply(web);
    expect([world.address("web"), world.place("web")]).toEqual(before);
    await world.delete("web");
    await world.runFor(600);
    world.expectNothingLeft();
  });
});
