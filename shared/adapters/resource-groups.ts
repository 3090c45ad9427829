// Resource groups, for `berth verify`. They have an API version of their own, and take no conditions.
import type { AzureConfig } from "../config/config.ts";
import type { ResourceGroups } from "../operator/commands/verify/scratch-group.ts";
import type { Clock } from "../ports.ts";
import type { ArmTransport } from "./arm-transport.ts";
import { armCloud } from "./cloud.ts";

const GROUPS_API = "2021-04-01";

export function armResourceGroups(
  transport: ArmTransport,
  azure: AzureConfig,
  clock: Pick<Clock, "now">,
): ResourceGroups {
  const idOf = (name: string): string => `/subscriptions/${azure.subscriptionId}/resourceGroups/${name}`;
  const forGroups: ArmTransport = (request) => {
    const url = new URL(request.url);
    url.searchParams.set("api-version", GROUPS_API);
    return transport({ ...request, url: url.href, headers: {} });
  };
  const cloud = armCloud(forGroups, azure, clock);

  /** Only the status tells a group that was created from one that was there. */
  async function put(name: string, body: object): Promise<"created" | "updated"> {
    let status = 0;
    const noting: ArmTransport = async (request) => {
      const response = await forGroups(request);
      status = response.status;
      return response;
    };
    await armCloud(noting, azure, clock).write(idOf(name), body, undefined);
    return status === 201 ? "created" : "updated";
  }

  return {
    get: (name) => cloud.get(idOf(name)),
    put,
    delete: (name) => cloud.write(idOf(name), undefined, undefined),
  };
}
