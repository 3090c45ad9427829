// What the ServiceSet steps rely on, asked of the in-memory cluster and of the real one alike.
import { beforeAll, describe, expect, test } from "vitest";
import { MemoryCluster } from "../../sandbox/memory/cluster.ts";
import { SeededRandom } from "../../sandbox/memory/random.ts";
import { kubeTransport } from "../../shared/adapters/kube-transport.ts";
import { kubernetesCluster } from "../../shared/adapters/kubernetes.ts";
import { loadConfig } from "../../shared/app.ts";
import { type Cluster, Conflict } from "../../shared/ports.ts";
import { manifestOf } from "../../shared/service-set/manifest.ts";
import { service } from "../support/services.ts";
import { eventually, sharedStack } from "../support/stack.ts";

const SET: any = { apiVersion: "berth.dev/v1alpha1", kind: "ServiceSet", metadata: { name: "shop" }, spec: {} };
const LB = { type: "LoadBalancer" };
const http = (port: number, more = {}) => [{ name: "http", port, protocol: "TCP", targetPort: port, ...more }];

interface Subject {
  cluster: Cluster;
  edit(name: string, patch: any): unknown;
  deleteSet(): unknown;
}

async function inMemory(): Promise<Subject> {
  const cluster = new MemoryCluster(Date, new SeededRandom(1));
  cluster.sets.applySet(SET);
  const edit = (name: string, { metadata, spec }: any) => {
    const live = cluster.services.get(`default/${name}`)!;
    const labels = { ...live.metadata.labels, ...metadata?.labels };
    cluster.applyService({ metadata: { ...live.metadata, ...metadata, labels }, spec: { ...live.spec, ...spec } });
  };
  return { cluster, edit, deleteSet: () => cluster.sets.deleteSet("default/shop") };
}

async function real(): Promise<Subject> {
  const stack = await sharedStack();
  await stack.reset();
  await stack.stopHosts(0);
  await stack.kube.apply(SET);
  const transport = kubeTransport(loadConfig(stack.settings).clusters[0]!, stack.settings, () => expect.unreachable());
  return {
    cluster: kubernetesCluster(transport, Date),
    edit: (name, patch) => stack.kube.patch(service(name), patch),
    deleteSet: () => stack.kube.delete(SET),
  };
}

describe.each([
  ["in memory", inMemory],
  ["on the API server", real],
])("the Services of a set, %s", (_, start) => {
  let it: Subject;
  let set: any;
  beforeAll(async () => {
    it = await start();
    set = await it.cluster.sets.get("default/shop");
  });
  const desired = (name: string, spec: any = {}, labels = {}) =>
    manifestOf(set, name, { metadata: { labels }, spec: { ports: http(80), ...spec } }, undefined);
  const read = async (name: string): Promise<any> =>
    (await it.cluster.sets.listServices("default")).find(({ metadata }) => metadata.name === name);

  test("an update removes what Berth stated, and keeps what others set or allocated", async () => {
    const { sets } = it.cluster;
    const created: any = await sets.create(desired("a", LB, { ours: "1" }));
    await it.edit("a", { metadata: { labels: { theirs: "1" } } });
    await expect(sets.update(created, desired("a", LB))).rejects.toThrow(Conflict);
    const updated = await sets.update(await read("a"), desired("a", { ...LB, ports: http(81) }));
    expect(updated.metadata.labels).toEqual({ theirs: "1" });
    expect(updated.spec).toMatchObject({
      clusterIP: created.spec.clusterIP,
      ports: http(81, { nodePort: created.spec.ports[0].nodePort }),
    });
  });

  test("a port that was renumbered by hand is put back, and can be changed afterwards", async () => {
    const { sets } = it.cluster;
    const extra = { name: "extra", port: 9, protocol: "TCP", targetPort: 9 };
    await sets.create(desired("b"));
    await it.edit("b", { spec: { ports: [...http(81), extra] } });
    for (const ports of [http(80), [{ ...http(82)[0], name: "web" }]]) {
      const { spec } = await sets.update(await read("b"), desired("b", { ports }));
      expect(spec.ports?.toSorted((x, y) => x.port - y.port)).toEqual([extra, ...ports]);
    }
  });

  test.each([
    ["c", LB, { ...LB, loadBalancerClass: "berth.dev/azure" }],
    ["d", { ...LB, loadBalancerClass: "berth.dev/azure" }, LB],
    ["e", { clusterIP: "None" }, LB],
    ["g", {}, { clusterIP: "None" }],
  ])("%s: %j cannot become %j in place, though its dry run passes", async (name, before, after) => {
    const { sets } = it.cluster;
    const live = await sets.create(desired(name, before));
    await expect(sets.update(live, desired(name, after))).rejects.toMatchObject({ status: 422 });
    await sets.dryRun(desired(name, after));
    await expect(sets.dryRun(desired(name, { ...LB, clusterIP: "None" }))).rejects.toMatchObject({ status: 422 });
  });

  test("a headless Service stays so when None is no longer stated", async () => {
    const { sets } = it.cluster;
    const live = await sets.create(desired("f", { clusterIP: "None" }));
    expect((await sets.update(live, desired("f"))).spec).toMatchObject({ clusterIP: "None" });
  });

  test("a create never changes a Service, and a delete needs it as it was read", async () => {
    const { sets } = it.cluster;
    await sets.create(desired("h"));
    await it.edit("h", { metadata: { finalizers: ["example.com/slow"] } });
    await expect(sets.create(desired("h", LB))).rejects.toThrow(Conflict);
    const stale = await read("h");
    const fresh = await sets.fence(stale);
    await expect(sets.delete(stale)).rejects.toThrow(Conflict);
    await sets.delete(fresh);
    await expect(sets.create(desired("h"))).rejects.toThrow(Conflict);
    await it.cluster.patchService(await read("h"), { finalizers: [] });
    await sets.create(desired("h"));
    await expect(sets.delete(fresh)).rejects.toThrow(Conflict);
  });

  test("status needs the set as it was read, and the Services go with the set", async () => {
    const { sets } = it.cluster;
    await sets.writeStatus(set, { summary: "0/0" });
    await expect(sets.writeStatus(set, { summary: "1/1" })).rejects.toThrow(Conflict);
    expect(await sets.list()).toMatchObject([{ metadata: { generation: 1 }, status: { summary: "0/0" } }]);
    await it.deleteSet();
    expect(await sets.get("default/shop")).toBeUndefined();
    await eventually(async () => expect(await read("a")).toBeUndefined());
  });
});

test.each([403, 404])("a cluster that answers %i for sets has none", async (status) => {
  const { sets } = kubernetesCluster(async () => ({ status, body: { message: "no" } }), Date);
  expect(await sets.list()).toEqual([]);
});
