// What gets deployed, on the local stack: the zip, the chart and the relay's image.
import { spawn } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { unzipSync } from "fflate";
import { expect, onTestFinished, test } from "vitest";
import { serve } from "../../sandbox/host/http.ts";
import { packageRoot } from "../../scripts/setup/index.mjs";
import { INFRA, chartArgs, helm, renderChart, run } from "../infra/tools.ts";
import { scratch, write } from "../stack/launcher.ts";
import { conditionOf, connect } from "../support/kube.ts";
import { service } from "../support/services.ts";
import { CLUSTER, sharedStack } from "../support/stack.ts";

const RBAC = "/apis/rbac.authorization.k8s.io/v1";
const SERVICES = "/api/v1/namespaces/default/services";
const web = {
  apiVersion: "v1",
  kind: "Service",
  metadata: { name: "web" },
  spec: { type: "LoadBalancer", ports: [{ port: 80 }] },
};

const outcome = (request: Promise<unknown>) =>
  request.then(
    () => "allowed",
    ({ status }) => status,
  );

test("the zip, unpacked in an empty folder, serves a Service and logs what the alerts look for", async () => {
  const [out, appRoot] = [scratch(), scratch()];
  await run(process.execPath, [join(packageRoot, "scripts/package.ts"), out]);
  const files = unzipSync(readFileSync(join(out, "berth.zip")));
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(appRoot, path)), { recursive: true });
    writeFileSync(join(appRoot, path), contents);
    expect(readFileSync(join(out, "app", path)).equals(contents)).toBe(true);
  }
  expect(Object.keys(files).sort()).toEqual(["LICENSE", "dist/functions.cjs", "host.json", "package.json"]);
  expect(readFileSync(join(appRoot, "package.json"), "utf8")).not.toMatch(/dependencies|scripts/i);
  const { sources } = JSON.parse(readFileSync(join(packageRoot, "dist/functions.cjs.map"), "utf8"));
  const tooling =
    /^\.\.\/(sandbox|cli|scripts|test)\/|node_modules\/(azurite|vitest|esbuild|fast-check|playwright-core)\//;
  expect(sources).toContain("../shared/app.ts");
  expect(sources.filter((source: string) => tooling.test(source))).toEqual([]);

  const { kube, reset, startHosts, hostLogs, poisonQueue } = await sharedStack();
  await reset();
  await startHosts({ appRoot });
  hostLogs.length = 0;
  await kube.create(web);
  await kube.create(service("typo", { annotations: { "azure-load-balancer-tcp-idle-timeout": "soon" } }));
  await poisonQueue.sendMessage(Buffer.from("not a message").toString("base64"));
  await expect.poll(async () => conditionOf(await kube.get(web), "LoadBalancerReady")?.status).toBe("True");

  for (const file of readdirSync(join(INFRA, "alerts")).filter((name) => name.endsWith(".kql"))) {
    const query = readFileSync(join(INFRA, "alerts", file), "utf8");
    const [, msg] = /entry\["msg"]\) == "(.+)"/.exec(query)!;
    const fields = [...query.matchAll(/to(string|long)\(entry\["(\w+)"]\)/g)].map(([, type, name]) => [
      name,
      expect.any(type === "long" ? Number : String),
    ]);
    expect(msg!.split(" ")).toContain(/message has "(\w+)"/.exec(query)![1]);
    await expect.poll(() => hostLogs).toContainEqual(expect.objectContaining({ ...Object.fromEntries(fields), msg }));
  }
  const typo = { msg: "problem", kind: "ServiceFailing", owner: "tenant", subject: "Service default/typo" };
  await expect.poll(() => hostLogs).toContainEqual(expect.objectContaining(typo));
});

test("the stack's app and relay have the chart's roles, and are refused the rest", async () => {
  const { kube, dir, settings } = await sharedStack();
  const roles = (await renderChart({ "serviceSets.enabled": true })).filter(({ kind }) => kind === "ClusterRole");
  const bindings = await kube.list(`${RBAC}/clusterrolebindings`);
  expect(roles).toHaveLength(2);
  for (const { metadata, rules } of roles) {
    const local = metadata.name.replace("berth-", "berth-local-");
    expect((await kube.get(`${RBAC}/clusterroles/${local}`)).rules).toEqual(rules);
    const bound = bindings.filter(({ subjects }) => subjects?.some(({ name }: any) => name === metadata.name));
    expect(bound.map(({ roleRef }) => roleRef.name)).toEqual([local]);
  }

  const [cluster] = JSON.parse(readFileSync(settings.BERTH_CONFIG_FILE!, "utf8")).clusters;
  const app = connect(cluster.kubernetes.kubeconfigFile);
  const relay = connect(join(dir, "clusters", CLUSTER, "relay.kubeconfig"));
  expect(await outcome(app.list("/api/v1/nodes"))).toBe("allowed");
  expect(await outcome(app.list("/api/v1/secrets"))).toBe(403);
  expect(await outcome(app.patch("/api/v1/nodes/any", {}))).toBe(403);
  expect(await outcome(relay.list(SERVICES))).toBe("allowed");
  expect(await outcome(relay.patchStatus(web, {}))).toBe(403);
});

/** Does what the Dockerfile's build stage does, on the files that .dockerignore allows. Returns the image's command. */
async function buildRelayImage() {
  const dockerfile = readFileSync(join(INFRA, "kubernetes/Dockerfile"), "utf8");
  const [source, image] = [scratch(), scratch()];
  for (const [, path] of readFileSync(join(packageRoot, ".dockerignore"), "utf8").matchAll(/^!(.+)/gm)) {
    cpSync(join(packageRoot, path!), join(source, path!), { recursive: true });
  }
  symlinkSync(join(packageRoot, "node_modules"), join(source, "node_modules"));
  await run(process.execPath, /^RUN node (.+)/m.exec(dockerfile)![1]!.split(" "), { cwd: source });
  const [, built, placed] = /^COPY --from=build \/src\/(\S+) (\S+)/m.exec(dockerfile)!;
  cpSync(join(source, built!), join(image, placed!));
  const [program, file, ...args] = JSON.parse(/^ENTRYPOINT (.+)/m.exec(dockerfile)![1]!);
  expect(program).toBe("node");
  return [join(image, file), ...args];
}

test("the chart installs; without ServiceSets its app serves but cannot edit Services, and its relay publishes", async () => {
  const { kube, reset, sandbox, settings, stopRelay } = await sharedStack();
  await reset();
  await stopRelay();
  const admin = sandbox().kubeconfig;
  const values = {
    cluster: CLUSTER,
    "app.user": "berth-app",
    "app.serviceAccount": true,
    "relay.clientId": "",
    "relay.keySecret": "topic",
  };
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: "berth-system", labels } });

  // The stack's own roles would hide what the chart's lack, so they go until afterwards.
  const paths = ["clusterroles", "clusterrolebindings"].flatMap((kind) =>
    ["app", "relay"].map((part) => `${RBAC}/${kind}/berth-local-${part}`),
  );
  const stacks = await Promise.all(paths.map((path) => kube.get(path)));
  onTestFinished(async () => {
    await helm(["uninstall", "berth", "--namespace=berth-system", "--ignore-not-found"], admin);
    for (const object of stacks) await kube.apply({ ...object, metadata: { name: object.metadata.name } });
  });
  for (const path of paths) await kube.delete(path);
  await helm(["install", "berth", ...chartArgs(values)], admin);
  const crd = (await renderChart({ "serviceSets.enabled": true })).find(
    ({ kind }) => kind === "CustomResourceDefinition",
  );
  await kube.request(
    "PATCH",
    `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${crd.metadata.name}?fieldManager=helm&dryRun=All`,
    crd,
    "application/apply-patch+yaml",
  );

  const { template } = (await kube.get("/apis/apps/v1/namespaces/berth-system/deployments/berth-relay")).spec;
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: "relay" }, spec: template.spec };
  expect(await outcome(kube.request("POST", "/api/v1/namespaces/berth-system/pods?dryRun=All", pod))).toBe("allowed");

  const kubeconfigOf = async (account: string) => {
    const path = `/api/v1/namespaces/berth-system/serviceaccounts/${account}/token`;
    const { token } = (await kube.request("POST", path, { spec: {} })).status;
    const config = JSON.parse(readFileSync(admin, "utf8"));
    return write(scratch(), "kubeconfig", { ...config, users: [{ name: CLUSTER, user: { token } }] });
  };
  const posts: string[] = [];
  const topic = await serve(0, ({ body }) => (posts.push(String(body)), { status: 200 }));
  onTestFinished(() => topic.stop());
  // The last of a repeated flag wins, which keeps all of this on loopback.
  const local = [
    `--topic=${topic.url}`,
    "--health-host=127.0.0.1",
    "--health-port=0",
    `--kubeconfig=${await kubeconfigOf(template.spec.serviceAccountName)}`,
  ];
  const [container] = template.spec.containers;
  const relay = spawn(process.execPath, [...(await buildRelayImage()), ...container.args, ...local], {
    env: { BERTH_TOPIC_KEY: "key" },
  });
  onTestFinished(() => void relay.kill("SIGKILL"));
  let output = "";
  for (const stream of [relay.stdout, relay.stderr]) stream.on("data", (chunk) => (output += chunk));
  await expect.poll(() => output).toContain('"msg":"watching"');
  for (const { httpGet } of [container.livenessProbe, container.readinessProbe]) {
    expect((await fetch(`http://127.0.0.1:${/"port":(\d+)/.exec(output)![1]}${httpGet.path}`)).status).toBe(200);
  }

  await kube.create(web);
  await expect.poll(() => posts.join()).toContain("Service/default/web");
  await expect.poll(async () => conditionOf(await kube.get(web), "LoadBalancerReady")?.status).toBe("True");
  const [cluster] = JSON.parse(readFileSync(settings.BERTH_CONFIG_FILE!, "utf8")).clusters;
  for (const app of [cluster.kubernetes.kubeconfigFile, await kubeconfigOf("berth-app")].map(connect)) {
    expect(await outcome(app.list(SERVICES))).toBe("allowed");
    for (const attempt of [() => app.create(web), () => app.patch(web, {}), () => app.delete(web)]) {
      expect(await outcome(attempt())).toBe(403);
    }
  }
  await kube.delete(web);
  await expect.poll(() => kube.get(web)).toBeUndefined();
});
