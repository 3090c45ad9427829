// etcd, kube-apiserver and kube-controller-manager, on loopback.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ClusterTools } from "../../scripts/setup/index.mjs";
import type { StackProcess, Children } from "./children.ts";
import { writeJson } from "./files.ts";
import { KubeClient } from "./kube-client.ts";
import { LOOPBACK, freePort, isListening } from "./loopback.ts";
import { USERS, type Role } from "./rbac.ts";

export interface ControlPlane {
  children: Children;
  tools: ClusterTools;
  dir: string;
  audit: boolean;
  /** Called with each process that the stack cannot do without. */
  watch(child: StackProcess): void;
}

export type Kubeconfigs = Record<Role, string>;

const ROLES = Object.keys(USERS) as Role[];

const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [
    { level: "Metadata", users: [USERS.app], verbs: ["create", "update", "patch", "delete", "deletecollection"] },
  ],
};

export function auditLogOf(dir: string, cluster: string): string {
  return join(dir, "logs", `audit-${cluster}.log`);
}

/** Returns etcd's URL. */
export async function startEtcd(plane: ControlPlane, durable: boolean): Promise<string> {
  const port = await freePort();
  const [clientUrl, peerUrl] = [port, await freePort()].map((each) => `http://${LOOPBACK}:${each}`) as [string, string];
  const child = plane.children.start({
    name: "etcd",
    command: plane.tools.etcd,
    args: [
      `--data-dir=${join(plane.dir, "etcd")}`,
      `--listen-client-urls=${clientUrl}`,
      `--advertise-client-urls=${clientUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      // A single etcd member has no peers to wait for, so it can elect itself at once.
      "--heartbeat-interval=20",
      "--election-timeout=200",
    ],
    // etcd 3.4 does not start on Arm without this.
    env: process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {},
    graceMs: durable ? 3000 : 0,
  });
  await plane.children.waitFor(child, () => isListening(port));
  plane.watch(child);
  return clientUrl;
}

/** Starts one cluster's API server. Clusters share etcd, each under a prefix of its own. */
export async function startApiServer(
  plane: ControlPlane,
  etcdUrl: string,
  cluster: string,
  index: number,
): Promise<Kubeconfigs> {
  const home = join(plane.dir, "clusters", cluster);
  const certDir = join(home, "certs");
  // The server signs itself a new certificate, so a folder that is kept never holds an expired one.
  rmSync(certDir, { recursive: true, force: true });
  mkdirSync(certDir, { recursive: true });
  const tokens = { admin: randomUUID(), app: randomUUID(), relay: randomUUID() };
  const port = await freePort();

  const child = plane.children.start({
    name: `kube-apiserver-${cluster}`,
    command: plane.tools["kube-apiserver"],
    args: [
      `--etcd-servers=${etcdUrl}`,
      // The first cluster's prefix is fixed, so that it keeps its objects when the configuration renames it.
      `--etcd-prefix=${index === 0 ? "/registry" : `/clusters/${cluster}`}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${port}`,
      `--cert-dir=${certDir}`,
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112",
      "--service-node-port-range=30000-49999",
      // These admission plugins rely on controllers that do not run here.
      "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
      "--profiling=false",
      ...accessFlags(home, tokens),
      ...(plane.audit ? auditFlags(home, auditLogOf(plane.dir, cluster)) : []),
    ],
    graceMs: 0,
  });

  const { children } = plane;
  await children.waitFor(child, () => isListening(port));
  const authority = await children.waitFor(child, () => {
    const pem = readFileSync(join(certDir, "apiserver.crt"));
    return existsSync(join(certDir, "apiserver.key")) ? pem.toString("base64") : undefined;
  });
  const files = {
    admin: join(home, "kubeconfig"),
    app: join(home, "app.kubeconfig"),
    relay: join(home, "relay.kubeconfig"),
  };
  for (const role of ROLES) writeJson(files[role], kubeconfig(cluster, port, authority, tokens[role]));

  const admin = new KubeClient(files.admin, { signal: children.signal });
  await children.waitFor(child, async () => (await admin.get("/readyz")) && admin.get("/api/v1/namespaces/default"));
  plane.watch(child);
  return files;
}

/** Garbage collection and namespace deletion. Node lifecycle stays off, or it would find the Nodes dead. */
export function startControllers(plane: ControlPlane, cluster: string, adminKubeconfig: string): void {
  const command = plane.tools["kube-controller-manager"];
  if (!command) return;
  const args = [
    `--kubeconfig=${adminKubeconfig}`,
    "--controllers=garbagecollector,namespace",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=200",
    "--kube-api-burst=400",
  ];
  plane.watch(plane.children.start({ name: `kube-controller-manager-${cluster}`, command, args, graceMs: 0 }));
}

function accessFlags(home: string, tokens: Record<Role, string>): string[] {
  const tokenFile = join(home, "tokens.csv");
  const lines = ROLES.map((role) => [tokens[role], USERS[role], role, ...(role === "admin" ? ["system:masters"] : [])]);
  writeFileSync(tokenFile, lines.map((line) => `${line.join(",")}\n`).join(""), { mode: 0o600 });

  const keyFile = join(home, "service-account.key");
  if (!existsSync(keyFile)) {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    writeFileSync(keyFile, privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
  }
  return [
    "--authorization-mode=RBAC",
    `--token-auth-file=${tokenFile}`,
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${keyFile}`,
    `--service-account-signing-key-file=${keyFile}`,
  ];
}

function auditFlags(home: string, logFile: string): string[] {
  const policyFile = join(home, "audit-policy.json");
  writeJson(policyFile, AUDIT_POLICY);
  return [`--audit-policy-file=${policyFile}`, `--audit-log-path=${logFile}`];
}

function kubeconfig(name: string, port: number, authority: string, token: string): object {
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server: `https://${LOOPBACK}:${port}`, "certificate-authority-data": authority } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
}
