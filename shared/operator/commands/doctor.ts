// Reads what `berth doctor` judges. One check's failure never hides another's result.
import { balancersId, publicIpsId, securityGroupId, subnetId } from "../../azure/ids.ts";
import type { LoadBalancer, SecurityGroup } from "../../azure/resources.ts";
import type { Right } from "../../kubernetes/objects.ts";
import { checkIdentity } from "../../state/identity.ts";
import { QUEUE, TABLE } from "../../state/storage-names.ts";
import { listSome, messageOf } from "../../util/text.ts";
import {
  type Check,
  describeRight,
  failed,
  type Finding,
  judgeBalancers,
  judgeConfiguration,
  judgePools,
  judgeRival,
  judgeSecurityGroup,
  judgeSubnet,
  ok,
  rightsNeeded,
  SET_RIGHTS,
  skipped,
  type Subnet,
  warning,
} from "../views/checks.ts";
import { appView, describeApp } from "../views/cluster.ts";
import { timeOf } from "../views/words.ts";
import { type Operator, type OperatorClients, readFacts } from "./operator.ts";

const APP_FIX = "Use the configuration and the release that the records were made with.";
const AZURE_FIX =
  "Sign in with `az login`. You need Reader there, and the app's identity the role that infra/ gives it.";

async function attempt(look: () => Promise<Finding>, fix: string, verdict = failed): Promise<Finding> {
  try {
    return await look();
  } catch (error) {
    return verdict(messageOf(error), fix);
  }
}

/** `user` is whose Kubernetes rights to check, if not the caller's. */
export async function diagnose(operator: Operator, user: string | undefined): Promise<Check[]> {
  const storage = await attempt(
    () => checkStorage(operator),
    "Check the account's name and firewall. You need Storage Table Data Contributor and Storage Queue Data Contributor on it.",
  );
  const clusters = await Promise.all(
    operator.clusters.map(async (clients) => {
      const [inCluster, inAzure] = await Promise.all([checkCluster(operator, clients, user), checkAzure(clients)]);
      const app =
        storage.result === "ok" ? await attempt(() => checkApp(operator, clients), APP_FIX) : skipped("needs storage");
      const findings = {
        configuration: judgeConfiguration(clients.config),
        app,
        ...(await checkOrphans(operator, clients)),
        ...inCluster,
        ...inAzure,
      };
      return Object.entries(findings).map(([check, finding]) => ({ cluster: clients.config.name, check, ...finding }));
    }),
  );
  return [{ cluster: undefined, check: "storage", ...storage }, ...clusters.flat()];
}

async function checkStorage({ storage }: Operator): Promise<Finding> {
  if (storage === undefined) return skipped("no storage account is named");
  const [table, length] = await Promise.all([storage.hasTable(), storage.queueLength(QUEUE)]);
  const missing = [...(table ? [] : [`table ${TABLE}`]), ...(length === undefined ? [`queue ${QUEUE}`] : [])];
  if (missing.length === 0) return ok(`table ${TABLE}, and queue ${QUEUE} with ${length} waiting`);
  return failed(`There is no ${missing.join(" and no ")}.`, "Deploy the templates in infra/, or correct --storage.");
}

/** A finding only when there are any. The `app` check reports records that cannot be read. */
async function checkOrphans(operator: Operator, clients: OperatorClients): Promise<Record<string, Finding>> {
  const facts = await readFacts(operator, clients).catch(() => undefined);
  const orphans = facts?.state.driftReport?.orphans ?? [];
  return orphans.length > 0 ? { orphans: warning(listSome(orphans), "Run `berth purge --orphans`.") } : {};
}

async function checkApp(operator: Operator, clients: OperatorClients): Promise<Finding> {
  const { heartbeat, registration } = (await readFacts(operator, clients)).state;
  const uid = await clients.cluster.identity().catch(() => undefined);
  if (registration?.identity !== undefined) checkIdentity(registration.identity, clients.config, uid);
  const now = operator.clock.now();
  const view = appView(heartbeat, operator.timing, now);
  const detail = describeApp(view, timeOf(now));
  if (view.state === "running") return ok(detail);
  if (registration?.backoff !== undefined)
    return failed(registration.backoff.failure.message, "Give the app's identity its role on the resource groups.");
  if (view.state === "troubled") return failed(detail, "Mend the app's own access to the cluster.");
  return (view.state === "unseen" ? warning : failed)(detail, "Deploy or start the function app, and read its log.");
}

async function checkCluster(
  { clock }: Operator,
  clients: OperatorClients,
  user: string | undefined,
): Promise<Record<string, Finding>> {
  const { config, admin } = clients;
  const cluster = await attempt(
    async () => ok(`answers; kube-system has the UID ${await clients.cluster.identity()}`),
    "Correct the cluster's `kubernetes` block and grant the chart's ClusterRole, or sign in with --kubeconfig.",
  );
  const lacking = async (rights: readonly Right[]): Promise<string> => {
    const allowed = await Promise.all(rights.map((right) => admin.may(right, user)));
    return rights.flatMap((right, i) => (allowed[i] ? [] : describeRight(right))).join(", ");
  };
  const checkRights = async (): Promise<Finding> => {
    const who = user ?? `${(await admin.whoAmI()) ?? "the caller"} (this sign-in; --as checks another user)`;
    const fix = "Install the chart in infra/kubernetes/berth with the app's user as its subject";
    const missing = await lacking(rightsNeeded(config));
    if (missing !== "") return failed(`${who} may not ${missing}.`, `${fix}.`);
    const forSets = (await admin.hasServiceSets()) ? await lacking(SET_RIGHTS) : "";
    if (forSets !== "") return warning(`For ServiceSets, ${who} may not ${forSets}.`, `${fix}, and ServiceSets on.`);
    return ok(`${who} has every right that the app needs`);
  };
  const rbac = await attempt(checkRights, "Sign in to the cluster; --as needs create on subjectaccessreviews.");
  if (cluster.result === "failed" && rbac.detail === cluster.detail)
    return { cluster, rbac: skipped("needs the cluster"), "other controller": skipped("needs the cluster") };

  const rival =
    config.mode === "beside"
      ? ok("it may run, since Berth serves only its own class")
      : await attempt(
          async () => judgeRival(await admin.rival(), clock.now()),
          "Pass a --kubeconfig that may get Leases in kube-system and list Events.",
          warning,
        );
  return { cluster, rbac, "other controller": rival };
}

async function checkAzure(clients: OperatorClients): Promise<Record<string, Finding>> {
  const { cloud, config } = clients;
  const { azure } = config;
  let balancers: LoadBalancer[] | undefined;
  let subnet: Subnet | undefined;
  const access = await attempt(async () => {
    balancers = await cloud.list<LoadBalancer>(balancersId(azure));
    await clients.cloud.list(publicIpsId(azure, azure.resourceGroup));
    return ok(`load balancers and public IPs of subscription ${azure.subscriptionId} can be read`);
  }, AZURE_FIX);
  return {
    azure: access,
    subnet: await attempt(async () => {
      subnet = await cloud.get<Subnet>(subnetId(azure, azure.subnetName));
      return judgeSubnet(config, subnet);
    }, AZURE_FIX),
    "security group":
      config.securityRules === "unmanaged"
        ? skipped("securityRules is unmanaged")
        : await attempt(
            async () => judgeSecurityGroup(config, await cloud.get<SecurityGroup>(securityGroupId(azure)), subnet),
            AZURE_FIX,
          ),
    "load balancers": balancers ? judgeBalancers(config, balancers) : skipped("needs Azure"),
    pools: balancers ? judgePools(config, balancers) : skipped("needs Azure"),
  };
}
