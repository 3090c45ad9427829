// Whatever Berth makes up itself must fit Azure's limits, however long or many the things that it is made from.
import { hash } from "node:crypto";
import { expect, test } from "vitest";
import { MemoryStore } from "../../shared/adapters/memory-store.ts";
import { BACKENDS_ROWS, putBackends } from "../../shared/state/codec/backends-rows.ts";
import { stateFrom } from "../../shared/state/codec/state.ts";
import { INTERNAL, port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

test("thirty Services share a managed public IP, survive a lost table, and the last one deletes it", async () => {
  const world = new TestWorld();
  const names = Array.from({ length: 30 }, (_, i) => `storefront-api-${i}`);
  await world.apply(service(names[0]));
  const address = world.address(names[0]);
  const annotations = { "azure-load-balancer-ipv4": address };
  await world.apply(...names.slice(1).map((name, i) => service(name, { annotations, ports: [port(1000 + i)] })));
  const served = (some) => some.map((name) => [world.says(name).split(":")[0], world.address(name)]);
  expect(served(names)).toEqual(names.map(() => ["Ready", address]));

  world.loseTable();
  expect(await world.writesOf(() => world.runFor(400))).toEqual([]);
  await world.delete(...names.slice(0, 25));
  expect(served(names.slice(25))).toEqual(names.slice(25).map(() => ["Ready", address]));
  expect(world.view().publicIPs[0].tags["k8s-azure-service"].split(",")).toHaveLength(5);

  await world.delete(...names.slice(25));
  expect([world.view(), world.cluster.events.filter(({ type }) => type === "Warning")]).toEqual([{}, []]);
});

test("with the longest names that the configuration and Kubernetes allow, each Service gets its own address", async () => {
  const [clusterName, name] = ["c".repeat(71), "l".repeat(71)];
  const world = new TestWorld({ clusterName, configurations: [{ name, primaryVMSet: "system" }] });
  const namespace = "n".repeat(63);
  world.put({ kind: "Namespace", metadata: { name: namespace } });
  const both = { ipFamilyPolicy: "RequireDualStack", ipFamilies: ["IPv4", "IPv6"], namespace };
  const names = ["a", "b", "c"].map((letter) => letter.repeat(63));
  await world.apply(
    service(names[0], { ...both, annotations: { "azure-dns-label-name": "d".repeat(63) } }),
    service(names[1], { ...both, externalTrafficPolicy: "Local" }),
    service(names[2], { ...both, annotations: INTERNAL }),
  );
  const qualified = names.map((one) => `${namespace}/${one}`);
  expect(qualified.map((one) => world.says(one))).toEqual(qualified.map(() => expect.stringMatching(/^Ready/)));
  expect(new Set(qualified.map((one) => world.address(one))).size).toBe(3);
});

test("the backends of 5,000 nodes and 600 Local Services are stored, and a change of one pool rewrites one row", async () => {
  const names = Array.from({ length: 5000 }, (_, i) => `aks-pool-${hash("sha1", `${i}`).slice(0, 16)}`);
  const nodes = Object.fromEntries(
    names.map((name, i) => [name, { configuration: "lb1", IPv4: `10.1.${i >> 8}.${i & 255}` }]),
  );
  const endpoints = (pool: number) =>
    Array.from({ length: 250 }, (_, i) => names[parseInt(hash("sha1", `${pool} ${i}`).slice(0, 6), 16) % 5000]);
  const local = Object.fromEntries(Array.from({ length: 600 }, (_, i) => [`default-s${i}`, endpoints(i)]));
  const backends = { nodes, active: ["lb1"], local };
  const store = new MemoryStore();
  for (const change of putBackends(backends)) await store.write("prod", [change]);

  const rows = await store.list("prod", BACKENDS_ROWS);
  expect(stateFrom(rows).backends).toEqual(backends);
  expect(putBackends({ ...backends, local: { ...local, "default-s7": "all" } }, rows)).toHaveLength(1);
});

test("pools that format 1 kept with the nodes are read, and move out with the next change", async () => {
  const released = { nodes: {}, active: [], local: { "default-a": ["n1"], "default-b": "all" as const } };
  const store = new MemoryStore();
  await store.write("prod", [{ op: "put", key: "backends", fields: { value: released } }]);
  const read = async () => stateFrom(await store.list("prod", BACKENDS_ROWS)).backends;
  const next = { ...released, local: { "default-a": ["n2"] } };
  const changes = putBackends(next, await store.list("prod", BACKENDS_ROWS));

  await store.write("prod", changes.slice(0, -1));
  expect(await read()).toEqual(released);
  await store.write("prod", changes.slice(-1));
  expect(await read()).toEqual(next);
});
