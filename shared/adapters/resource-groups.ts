// Resource groups, for `berth verify`. They have an API version of their own, and take no conditions.
import type { AzureConfig } from "../config/config.ts";
import type { ResourceGroups } from "../operator/commands/verify/scratch-group.ts";
import type { Clock, Receipt } from "../ports.ts";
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

  /** Only the status tells a group that was created from one that was there, and one that was deleted from none. */
  async function write(name: string, body: object | undefined): Promise<Receipt & { status: number }> {
    let status = 0;
    const noting: ArmTransport = async (request) => {
      const response = await forGroups(request);
      status = response.status;
      return response;
    };
    const receipt = await armCloud(noting, azure, clock).write(idOf(name), body, undefined);
    return { ...receipt, status };
  }

  return {
    get: (name) => armCloud(forGroups, azure, clock).get(idOf(name)),
    put: async (name, body) => ((await write(name, body)).status === 201 ? "created" : "updated"),
    async delete(name) {
      const { status, operation } = await write(name, undefined);
      return { found: status !== 404, operation };
    },
  };
}
