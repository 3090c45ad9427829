import { expect, test } from "vitest";
import { plan } from "../../shared/operator/commands/plan.ts";
import { dangersOf, forecast, hasChanges } from "../../shared/operator/views/forecast.ts";
import { readManifest, withManifests } from "../../shared/operator/views/manifests.ts";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";
import { linked, serving } from "../world/private-link-fixture.ts";
import { operatorOf } from "./world-operator.ts";

const CLASS = { loadBalancerClass: "berth.dev/azure" };
const read = (manifest: any) => readManifest(manifest, "file", "default");
const web = (spec: object = {}, metadata: object = {}): any => ({
  metadata: { name: "web", namespace: "default", ...metadata },
  spec: { type: "LoadBalancer", ports: [{ port: 80 }], ...spec },
});
const applied = (live: any, manifest: any): any => withManifests([live], [read(manifest)])[0];

test("a manifest without the live Service's class changes nothing", async () => {
  const world = new TestWorld({ mode: "beside" });
  await world.apply(service("web", CLASS));
  expect(world.place("web")).toBe("kubernetes");
  expect(hasChanges(await plan(...operatorOf(world), [read(service("web"))]))).toBe(false);
});

test("a manifest without another controller's class does not hand its Service to Berth", async () => {
  const world = new TestWorld();
  await world.apply(service("web", { loadBalancerClass: "example.com/other" }));
  expect(hasChanges(await plan(...operatorOf(world), [read(service("web"))]))).toBe(false);
});

test("a Private Link service that a flip makes again under its name is shown as deleted", async () => {
  const world = await serving(linked("web", { name: "shop" }));
  const annotations = { "azure-load-balancer-internal": "false", "azure-disable-load-balancer-floating-ip": "true" };
  const result = await plan(...operatorOf(world), [read(linked("web", { name: "shop" }, { annotations }))]);
  const ofLink = result.resources.filter(({ what }) => what === "Private Link service shop");
  expect(ofLink.map(({ action }) => action)).toEqual(["remove", "add"]);
  expect(dangersOf(result)).toContain("DELETED: Private Link service shop");
});

test("the class goes with the type", () => {
  expect(applied(web(CLASS), web({ type: "ClusterIP" })).spec.loadBalancerClass).toBeUndefined();
});

test("a port that is given a name keeps its node port", () => {
  const live = web({ ports: [{ port: 80, protocol: "TCP", nodePort: 30_080 }] });
  expect(applied(live, web({ ports: [{ name: "http", port: 80 }] })).spec.ports[0].nodePort).toBe(30_080);
});

test("a dual-stack Service stays so when the manifest names one family and no policy", () => {
  const live = web({ ipFamilyPolicy: "RequireDualStack", ipFamilies: ["IPv4", "IPv6"] });
  expect(applied(live, web({ ipFamilies: ["IPv4"] })).spec.ipFamilies).toEqual(["IPv4", "IPv6"]);
});

test("as with kubectl apply, only what the last manifest stated is removed", () => {
  const last = web({ sessionAffinity: "ClientIP" }, { annotations: { stated: "1" } });
  const patched = { externalTrafficPolicy: "Local", loadBalancerSourceRanges: ["203.0.113.0/24"] };
  const annotations = {
    stated: "1",
    added: "2",
    "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(last),
  };
  const live = web({ ...last.spec, ...patched }, { annotations, labels: { team: "a" } });
  const after = applied(live, web());
  expect(after).toMatchObject({
    metadata: { annotations: { added: "2" }, labels: { team: "a" } },
    spec: { ...patched, sessionAffinity: "None" },
  });
  expect(after.metadata.annotations.stated).toBeUndefined();
});

test("a Service that is on lb10 and lb1 during a move to lb1 is forecast on lb1", async () => {
  const world = new TestWorld({ configurations: [{ name: "lb1", primaryVMSet: "system" }] });
  await world.apply(service("web"));
  const snapshot = () => ({
    ...world.config,
    config: world.config.clusters[0]!,
    state: world.state(),
    now: 0,
    services: [],
  });
  const [start, end] = [snapshot(), snapshot()];
  const record = end.state.services.get("default/web")!;
  start.state.services.clear();
  end.state.services.set(record.name, { ...record, balancers: { lb10: record.balancers.lb1!, ...record.balancers } });
  expect(forecast("records", start, end, []).services[0]?.after.balancer).toBe("lb1");
});
