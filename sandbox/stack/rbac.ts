// Who the app and the relay are to the local API server. They may do what the chart allows them, and no more.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import { packageRoot } from "../../scripts/setup/index.mjs";
import type { KubeClient } from "./kube-client.ts";

export const USERS = { admin: "admin", app: "berth-app", relay: "berth-relay" } as const;

export type Role = keyof typeof USERS;

interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
}

const RULES_DIR = join(packageRoot, "infra/kubernetes/berth/files/rules");
const apiGroup = "rbac.authorization.k8s.io";

export async function grantAccess(admin: KubeClient): Promise<void> {
  await Promise.all([grant(admin, "app"), grant(admin, "relay")]);
}

async function grant(admin: KubeClient, role: "app" | "relay"): Promise<void> {
  const user = USERS[role];
  // Not the chart's own name, so that the chart can be tried on this cluster.
  const name = `berth-local-${role}`;
  const rules = [role, `${role}-service-sets`].flatMap(
    (file) => parse(readFileSync(join(RULES_DIR, `${file}.yaml`), "utf8")) as PolicyRule[],
  );
  const common = { apiVersion: `${apiGroup}/v1`, metadata: { name } };
  const clusterRole = { ...common, kind: "ClusterRole", rules };
  const binding = {
    ...common,
    kind: "ClusterRoleBinding",
    roleRef: { apiGroup, kind: "ClusterRole", name },
    subjects: [{ apiGroup, kind: "User", name: user }],
  };
  await Promise.all([admin.apply(clusterRole), admin.apply(binding)]);
  await waitUntilAllowed(admin, user);
}

/** The authorizer reads roles from a cache, which lags the write. */
async function waitUntilAllowed(admin: KubeClient, user: string): Promise<void> {
  const review = { spec: { user, resourceAttributes: { verb: "list", resource: "services" } } };
  for (let tries = 0; tries < 600; tries++) {
    const path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    if ((await admin.request<{ status: { allowed: boolean } }>("POST", path, review)).status.allowed) return;
    await sleep(50);
  }
  throw new Error(`The cluster at ${admin.server} did not grant ${user} its role.`);
}
