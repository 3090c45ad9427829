// Prepares someone else's ARM emulator, through ARM's public API alone.
import { setTimeout as sleep } from "node:timers/promises";
import type { AzureConfig } from "../../shared/config/config.ts";
import { sortedSet } from "../../shared/util/data.ts";
import { messageOf } from "../../shared/util/text.ts";

export interface ExternalArm {
  url: string;
  token: string;
  signal: AbortSignal;
  warn(message: string): void;
}

const GROUP_API = "api-version=2021-04-01";
const NETWORK_API = "api-version=2024-01-01";

/** Creates the groups, virtual network and security group that are missing. A failure is only a warning. */
export async function createMissingNetwork(arm: ExternalArm, azure: AzureConfig): Promise<void> {
  const { location, subnetName, vnetName, securityGroupName } = azure;
  const group = (name: string): string =>
    `/subscriptions/${azure.subscriptionId}/resourceGroups/${encodeURIComponent(name)}`;
  const network = (groupName: string, type: string, name: string): string =>
    `${group(groupName)}/providers/Microsoft.Network/${type}/${encodeURIComponent(name)}?${NETWORK_API}`;

  const subnets = [
    { name: subnetName, properties: { addressPrefixes: ["10.224.0.0/16", "fd00:224::/64"] } },
    ...(subnetName === "frontends" ? [] : [{ name: "frontends", properties: { addressPrefix: "10.225.0.0/24" } }]),
  ];
  const vnet = { addressSpace: { addressPrefixes: ["10.224.0.0/12", "fd00:224::/48"] }, subnets };
  const resources = new Map<string, object>([[network(azure.vnetResourceGroup, "virtualNetworks", vnetName), vnet]]);
  if (securityGroupName) {
    const path = network(azure.securityGroupResourceGroup, "networkSecurityGroups", securityGroupName);
    resources.set(path, { securityRules: [] });
  }
  const { resourceGroup, loadBalancerResourceGroup, vnetResourceGroup, securityGroupResourceGroup } = azure;
  const groups = sortedSet([resourceGroup, loadBalancerResourceGroup, vnetResourceGroup, securityGroupResourceGroup]);

  try {
    // Some emulators have no resource groups; if they matter, the resources below say so.
    for (const name of groups) await createIfMissing(arm, `${group(name)}?${GROUP_API}`, { location });
    for (const [path, properties] of resources) {
      const refusal = await createIfMissing(arm, path, { location, properties });
      if (refusal) arm.warn(`Could not create ${path.split("?")[0]}: the emulator answered ${refusal}.`);
    }
  } catch (error) {
    arm.signal.throwIfAborted();
    const cause = messageOf((error instanceof Error && error.cause) || error);
    const hint = /certificate/.test(cause) ? " Name its certificate in NODE_EXTRA_CA_CERTS." : "";
    arm.warn(`Cannot reach ARM at ${arm.url}: ${cause}.${hint}`);
  }
}

/** Returns the status of a refusal. */
async function createIfMissing(arm: ExternalArm, path: string, body: object): Promise<number | undefined> {
  if ((await send(arm, "GET", path)).status !== 404) return undefined;
  let reply = await send(arm, "PUT", path, body);
  if (reply.status >= 300) return reply.status;
  for (let tries = 0; tries < 50 && /"provisioningState":\s*"(Creating|Updating)"/.test(reply.text); tries++) {
    await sleep(200);
    reply = await send(arm, "GET", path);
  }
  return undefined;
}

async function send(
  arm: ExternalArm,
  method: string,
  path: string,
  body?: object,
): Promise<{ status: number; text: string }> {
  const response = await fetch(`${arm.url}${path}`, {
    method,
    headers: { authorization: `Bearer ${arm.token}`, "content-type": "application/json" },
    ...(body && { body: JSON.stringify(body) }),
    redirect: "manual",
    signal: AbortSignal.any([arm.signal, AbortSignal.timeout(10_000)]),
  });
  return { status: response.status, text: await response.text() };
}
