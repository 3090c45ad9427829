import { fullId, fullType, groupId } from "./ids.ts";
import type { AcceptedWrite } from "./operations.ts";

export type ResourceEvent = {
  specversion: "1.0";
  id: string;
  time: string;
  type: string;
  source: string;
  subject: string;
  data: {
    operationName: string;
    resourceUri: string;
    resourceProvider: string;
    status: "Succeeded" | "Failed";
    correlationId: string;
    subscriptionId: string;
    authorization: { scope: string; action: string; evidence: { principalId: string } };
    claims: { appid: string; [claim: string]: string };
  };
};

/** Azure's events do not agree on the letter case of an id. */
function respell(id: string, group: string, chance: number): string {
  if (chance < 0.4) return id;
  if (chance < 0.6) return id.replace("/resourceGroups/", "/resourcegroups/");
  if (chance < 0.8) return id.replace(`/resourceGroups/${group}/`, () => `/resourceGroups/${group.toUpperCase()}/`);
  return id.toLowerCase();
}

export function resourceEvent(
  { method, target, caller }: AcceptedWrite,
  succeeded: boolean,
  { id, now, chance }: { id: string; now: number; chance: number },
): ResourceEvent {
  const verb = method === "PUT" ? "Write" : "Delete";
  const operationName = `Microsoft.Network/${fullType(target)}/${verb.toLowerCase()}`;
  const subject = respell(fullId(target), target.group, chance);
  return {
    specversion: "1.0",
    id,
    time: new Date(now).toISOString(),
    type: `Microsoft.Resources.Resource${verb}${succeeded ? "Success" : "Failure"}`,
    source: groupId(target.subscription, target.group),
    subject,
    data: {
      operationName,
      resourceUri: subject,
      resourceProvider: "Microsoft.Network",
      status: succeeded ? "Succeeded" : "Failed",
      correlationId: id,
      subscriptionId: target.subscription,
      authorization: { scope: subject, action: operationName, evidence: { principalId: caller } },
      claims: { appid: caller, "http://schemas.microsoft.com/identity/claims/objectidentifier": caller },
    },
  };
}
