// What the steps rely on, asked of the in-memory adapters and of the real ones alike.
import { beforeAll, describe, expect, test } from "vitest";
import { MemoryCluster } from "../../sandbox/memory/cluster.ts";
import { SeededRandom } from "../../sandbox/memory/random.ts";
import { kubeTransport } from "../../shared/adapters/kube-transport.ts";
import { kubernetesCluster } from "../../shared/adapters/kubernetes.ts";
import { MemoryStore } from "../../shared/adapters/memory-store.ts";
import { tableClient, tableStore } from "../../shared/adapters/table.ts";
import { loadConfig } from "../../shared/app.ts";
import { type Cluster, Conflict, type Store } from "../../shared/ports.ts";
import { endpointSlice, eventsOf, service } from "../support/services.ts";
import { sharedStack } from "../support/stack.ts";

interface Subject {
  store: Store;
  cluster: Cluster;
  apply(manifest: any): unknown;
  remove(name: string): unknown;
  events(name: string): Promise<{ count: number }[]>;
}

async function inMemory(): Promise<Subject> {
  const cluster = new MemoryCluster(Date, new SeededRandom(1));
  return {
    store: new MemoryStore(),
    cluster,
    apply: (manifest) => (manifest.kind === "Service" ? cluster.applyService(manifest) : cluster.applySlice(manifest)),
    remove: (name) => cluster.deleteService(`default/${name}`),
    events: async (name) => cluster.events.filter(({ object }) => object === `default/${name}`),
  };
}

async function real(): Promise<Subject> {
  const stack = await sharedStack();
  await stack.reset();
  await stack.stopHosts();
  const noCredential = () => expect.unreachable();
  return {
    store: tableStore(tableClient({ connectionString: stack.connectionString })),
    cluster: kubernetesCluster(
      kubeTransport(loadConfig(stack.settings).clusters[0]!, stack.settings, noCredential),
      Date,
    ),
    apply: (manifest) => stack.kube.apply(manifest),
    remove: (name) => stack.kube.delete(service(name)),
    events: (name) => eventsOf(stack.kube, service(name)),
  };
}

describe.each([
  ["in memory", inMemory],
  ["Azurite and kube-apiserver", real],
])("%s", (_, connect) => {
  let it: Subject;
  beforeAll(async () => void (it = await connect()));
  const write = (partition: string, ...changes: any[]) => it.store.write(partition, changes);
  const fieldsOf = async (partition: string, key: string) => (await it.store.get(partition, key))?.fields;

  test("writes are conditional", async () => {
    const [first] = await write("p1", { op: "insert", key: "k", fields: { a: 1 } });
    await expect(write("p1", { op: "insert", key: "k", fields: {} })).rejects.toThrow(Conflict);
    const [second] = await write("p1", { op: "replace", key: "k", etag: first, fields: { b: 2 } });
    await expect(write("p1", { op: "replace", key: "k", etag: first, fields: {} })).rejects.toThrow(Conflict);
    await expect(it.store.remove("p1", "k", first!)).rejects.toThrow(Conflict);
    expect(await it.store.get("p1", "k")).toEqual({ key: "k", etag: second, fields: { b: 2 } });
    await it.store.remove("p1", "k", second!);
    await expect(write("p1", { op: "merge", key: "k", fields: { a: 1 } })).rejects.toThrow(Conflict);
    await expect(it.store.remove("p1", "k", second!)).rejects.toThrow(Conflict);
    expect(await it.store.get("p1", "k")).toBeUndefined();
  });

  test("a merge changes only its own fields, and large ones come back whole", async () => {
    const dice = new SeededRandom(1);
    const large = Array.from({ length: 4000 }, () => dice.uuid());
    await write("p2", { op: "put", key: "k", fields: { mine: large, theirs: "ü'\"{}", gone: 1 } });
    await write("p2", { op: "merge", key: "k", fields: { gone: undefined } }, { op: "put", key: "other", fields: {} });
    expect(await fieldsOf("p2", "k")).toEqual({ mine: large, theirs: "ü'\"{}" });
    await write("p2", { op: "merge", key: "k", fields: { mine: large.slice(0, 200) } });
    expect((await fieldsOf("p2", "k"))?.mine).toEqual(large.slice(0, 200));
  });

  test("a transaction is all or nothing, and returns usable ETags", async () => {
    const [lease, row] = await write(
      "p3",
      { op: "insert", key: "~lease", fields: {} },
      { op: "insert", key: "row", fields: { n: 1 } },
    );
    const change = { op: "merge", key: "row", fields: { n: 2 } };
    await expect(write("p3", change, { op: "merge", key: "absent", fields: {} })).rejects.toThrow(Conflict);
    const [renewed] = await write(
      "p3",
      { op: "replace", key: "~lease", etag: lease, fields: {} },
      { op: "put", key: "doc", fields: {} },
    );
    await expect(write("p3", { op: "replace", key: "~lease", etag: lease, fields: {} }, change)).rejects.toThrow(
      Conflict,
    );
    expect(await it.store.get("p3", "row")).toEqual({ key: "row", etag: row, fields: { n: 1 } });
    await it.store.remove("p3", "~lease", renewed!);
  });

  test("a list is one partition's range, in key order, and always current", async () => {
    await write("p'4", ...["b|x", "~run", "a|o'clock"].map((key) => ({ op: "put", key, fields: { key } })));
    await write("p5", { op: "put", key: "c", fields: {} });
    const list = async () => (await it.store.list("p'4", { from: "", to: "~" })).map(({ fields }) => fields.key);
    expect(await list()).toEqual(["a|o'clock", "b|x"]);
    await write("p'4", { op: "merge", key: "b|x", fields: { key: "changed" } });
    expect(await list()).toEqual(["a|o'clock", "changed"]);
  });

  test("a long list shows every change since the last one", async () => {
    const keys = Array.from({ length: 100 }, (_, i) => `k${100 + i}`);
    const etags = await write("p6", ...keys.map((key) => ({ op: "put", key, fields: { n: 0 } })));
    const list = async () =>
      (await it.store.list("p6", { from: "", to: "~" })).map(({ key, fields }) => [key, fields.n]);
    expect(await Promise.all([list(), list()])).toEqual(Array(2).fill(keys.map((key) => [key, 0])));
    await write("p6", { op: "merge", key: "k101", fields: { n: 1 } }, { op: "insert", key: "k0", fields: { n: 2 } });
    await it.store.remove("p6", "k100", etags[0]!);
    expect(await list()).toEqual([["k0", 2], ["k101", 1], ...keys.slice(2).map((key) => [key, 0])]);
  });

  test("a Service gets defaults, and a patch is conditional", async () => {
    await it.apply(service("one", { ports: [{ name: "p", port: 80 }], externalTrafficPolicy: "Local" }));
    const read = (await it.cluster.getService("default/one"))!;
    expect(read.spec).toMatchObject({
      ipFamilies: ["IPv4"],
      healthCheckNodePort: expect.any(Number),
      ports: [{ protocol: "TCP", nodePort: expect.any(Number) }],
    });
    const patched = await it.cluster.patchService(read, { finalizers: ["berth.dev/cleanup"] });
    expect(patched.metadata.finalizers).toEqual(["berth.dev/cleanup"]);
    await expect(it.cluster.patchService(read, { finalizers: [] })).rejects.toThrow(Conflict);
    expect(await it.cluster.getService("default/none")).toBeUndefined();
    expect(await it.cluster.listServices()).toContainEqual(expect.objectContaining({ spec: patched.spec }));
  });

  test("ClusterIP drops the class, node ports and address, but keeps finalizers and conditions; deletion waits for finalizers", async () => {
    const read = async () => (await it.cluster.getService("default/two"))!;
    const conditions: any = [
      {
        type: "LoadBalancerReady",
        status: "True",
        reason: "Ready",
        message: "m",
        lastTransitionTime: "2030-01-01T00:00:00Z",
      },
    ];
    const status = { loadBalancer: { ingress: [{ ip: "192.0.2.1" }] }, conditions };
    await it.apply(service("two", { loadBalancerClass: "berth.dev/azure" }));
    await it.cluster.patchService(await read(), { finalizers: ["berth.dev/cleanup"], status });
    await it.apply(service("two", { type: "ClusterIP" }));
    const changed = await read();
    expect([changed.spec.loadBalancerClass, changed.spec.ports![0]!.nodePort, changed.status]).toEqual([
      undefined,
      undefined,
      { loadBalancer: {}, conditions },
    ]);
    await expect(it.cluster.patchService(changed, { status })).rejects.toMatchObject({ status: 422 });

    await it.remove("two");
    expect((await read()).metadata).toMatchObject({ uid: changed.metadata.uid, deletionTimestamp: expect.any(String) });
    await expect(
      it.cluster.patchService(await read(), { finalizers: ["berth.dev/cleanup", "example.com/new"] }),
    ).rejects.toMatchObject({ status: 422 });
    await it.cluster.patchService(await read(), { finalizers: [] });
    expect(await read()).toBeUndefined();
  });

  test("a repeated Event is counted; slices and the cluster's identity can be read", async () => {
    await it.apply(service("three"));
    const { metadata } = (await it.cluster.getService("default/three"))!;
    for (const message of ["a", "b", "a"])
      await it.cluster.recordEvent("Service", metadata, { type: "Warning", reason: "Why", message });
    expect((await it.events("three")).map(({ count }) => count).sort()).toEqual([1, 2]);

    await it.apply(endpointSlice("three-1", "three", { "node-0": false }));
    expect(await it.cluster.listEndpointSlices(["default/three"])).toMatchObject([
      { endpoints: [{ nodeName: "node-0" }] },
    ]);
    const namespaces = await it.cluster.listNamespaces();
    expect(await it.cluster.identity()).toBe(
      namespaces.find((one) => one.metadata.name === "kube-system")!.metadata.uid,
    );
  });
});
