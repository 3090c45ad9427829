import { z } from "zod";
import { eventsIn, hasFunctionsKey, json, refusal } from "./http.ts";
import type { Reply, ReceivedRequest } from "./http.ts";
import type { AppFunction } from "./worker.ts";

export const WEBHOOK_PATH = "/runtime/webhooks/eventgrid";

const validationEvent = z.object({ data: z.object({ validationCode: z.string() }) });

export async function answerWebhook(request: ReceivedRequest, functions: AppFunction[], key?: string): Promise<Reply> {
  if (!hasFunctionsKey(request, key)) return refusal(401, "The Event Grid key is missing or wrong");
  const name = request.url.searchParams.get("functionName") ?? "";
  const fn = functions.find((candidate) => candidate.name.toLowerCase() === name.toLowerCase());
  if (!fn) return refusal(404, `There is no Event Grid function named "${name}"`);

  if (request.method === "OPTIONS") {
    return { status: 200, headers: { "webhook-allowed-origin": "eventgrid.azure.net" } };
  }
  if (request.method !== "POST") return refusal(405, "Events are delivered by POST");
  const events = eventsIn(request.body);
  if (!events) return refusal(400, "The body must be a JSON event or an array of them");

  switch (String(request.headers["aeg-event-type"]).toLowerCase()) {
    case "subscriptionvalidation":
      return validate(events[0]);
    case "notification":
      return deliver(fn, events);
    default:
      return refusal(400, "The header aeg-event-type must be Notification or SubscriptionValidation");
  }
}

function validate(event: unknown): Reply {
  const parsed = validationEvent.safeParse(event);
  if (!parsed.success) return refusal(400, "The validation event has no data.validationCode");
  return json(200, { validationResponse: parsed.data.data.validationCode });
}

async function deliver(fn: AppFunction, events: Record<string, unknown>[]): Promise<Reply> {
  const outcomes = await Promise.all(
    events.map((event) => fn.invoke({ json: JSON.stringify(event) }, { data: { json: JSON.stringify(event.data) } })),
  );
  const failed = outcomes.filter((outcome) => !outcome.ok).length;
  return failed === 0 ? { status: 202 } : refusal(500, `${failed} of ${events.length} invocations failed`);
}
