// Berth against API servers that mislead it or do not answer.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { storageQueue } from "../../shared/adapters/storage.ts";
import { task } from "../../shared/state/tasks.ts";
import { serve, service } from "../support/services.ts";
import { CLUSTER, eventually, sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, azure } = stack;
const WEB = task("service", "default/web");
const KUBE_SYSTEM = "/api/v1/namespaces/kube-system";
const WEB_PATH = "/api/v1/namespaces/default/services/web";
const EMPTY_LIST = [200, { metadata: {}, items: [] }];

/** Gives the `kubernetes` block that leads to it. */
async function mockApiServer(listener) {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true };
  const kubeconfig = {
    clusters: [{ name: "mock", cluster }],
    users: [{ name: "mock", user: { token: "mock" } }],
    contexts: [{ name: "mock", context: { cluster: "mock", user: "mock" } }],
    "current-context": "mock",
  };
  const kubeconfigFile = join(stack.dir, "mock.kubeconfig");
  writeFileSync(kubeconfigFile, JSON.stringify(kubeconfig));
  return { kubeconfigFile };
}

async function restartWith(clustersFrom) {
  await stack.stopHosts();
  const file = stack.settings.BERTH_CONFIG_FILE;
  const config = JSON.parse(readFileSync(file, "utf8"));
  writeFileSync(file, JSON.stringify({ ...config, clusters: clustersFrom(config.clusters[0]) }));
  await stack.startHosts();
}

test("another cluster, an empty list and a 403 delete nothing, and failing steps poison no message", async () => {
  const config = { timing: { resyncSeconds: 1, driftSeconds: 1, leaseSeconds: 2, backoffMaxSeconds: 1 } };
  await stack.reset({ config });
  const web = await serve(kube, service("web"));
  await stack.reconcile();
  const before = { view: azure(), writes: stack.armWrites().length };
  const expectNothingLost = async () => {
    expect(stack.armWrites().slice(before.writes)).toEqual([]);
    expect((await stack.state()).services.get("default/web").claim.state).toBe("active");
  };
  const errors = (step) => stack.hostLogs.filter((line) => line.step === step && line.level === "error");

  let answer = (path) => {
    if (path === KUBE_SYSTEM) return [200, { metadata: { uid: "another-cluster" } }];
    return path === WEB_PATH ? [404, { reason: "NotFound", details: { name: "web" } }] : EMPTY_LIST;
  };
  const kubernetes = await mockApiServer((request, response) => {
    const [status, body] = answer(request.url);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await restartWith((local) => [{ ...local, kubernetes }]);
  await stack.wake(WEB, task("nodes"), task("placement"));
  await expect
    .poll(() => errors("service")[0]?.msg)
    .toMatch(/^Cluster local is halted: kube-system UID is another-cluster/);
  await expect.poll(() => errors("sweep")[0]?.error).toContain("is halted");
  await expectNothingLost();

  const truth = { [KUBE_SYSTEM]: [200, await kube.get(KUBE_SYSTEM)], [WEB_PATH]: [200, web] };
  answer = (path) => truth[path] ?? EMPTY_LIST;
  await stack.reconcile(WEB, task("nodes"));
  await expectNothingLost();

  answer = () => [403, { reason: "Forbidden", message: "berth may not read this" }];
  // More failures than the host allows one message.
  await eventually(async () => {
    await stack.wake(WEB);
    expect(errors("service").filter(({ error }) => error === "berth may not read this").length).toBeGreaterThan(6);
  });
  await expectNothingLost();
  expect(stack.hostLogs.filter(({ level, step }) => level === "error" && step === undefined)).toEqual([]);
  expect((await stack.poisonQueue.getProperties()).approximateMessagesCount).toBe(0);

  await stack.stopHosts(0);
  await stack.startHosts({ config });
  await stack.reconcile(WEB);
  expect(azure()).toEqual(before.view);
  expect(await kube.get(web)).toEqual(web);
});

test("a cluster that never answers delays no other, however many events it raises", async () => {
  await stack.reset();
  let [asked, abandoned] = [0, 0];
  const kubernetes = await mockApiServer((_request, response) => {
    asked++;
    response.on("close", () => abandoned++);
  });
  await restartWith((local) => [
    { ...local, name: "dark", clusterName: "dark", kubernetes, azure: { ...local.azure, securityGroupName: "dark" } },
    local,
  ]);
  // More messages than a host works on at once.
  const wakes = Array.from({ length: 60 }, (_, i) => [task("service", `default/web-${i}`)]);
  await Promise.all(wakes.map((tasks) => storageQueue(stack.queue).send({ v: 1, cluster: "dark", tasks })));
  await expect.poll(() => asked).toBeGreaterThan(0);

  await serve(kube, service("web"));

  // It was served before Berth gave up on even one request to the other cluster.
  expect(abandoned).toBe(0);
  await expect.poll(() => stack.logged("heartbeat").at(-1)?.cluster).toBe(CLUSTER);
});
