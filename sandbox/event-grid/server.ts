import { eventsIn, keyMatches, refusal, serve } from "../host/http.ts";
import type { Reply, ReceivedRequest } from "../host/http.ts";
import { checkEvents } from "./cloud-event.ts";
import { EventSubscription } from "./subscription.ts";
import type { Counters, DeliveryLimits } from "./subscription.ts";
import { Webhook } from "./webhook.ts";

export type Topic = "cluster" | "azure";

export interface EventGridOptions {
  /** Base URLs of the live hosts. */
  endpoints: () => string[];
  webhookKey: string;
  topicKey: string;
  limits?: Partial<DeliveryLimits>;
}

export interface EventGrid {
  clusterTopicUrl: string;
  azureTopicUrl: string;
  /** Publishes as the resource group would. Throws if it is not a CloudEvent. */
  publishAzure: (event: object) => void;
  counters: (topic: Topic) => Counters;
  /** While on, the topic accepts events and loses them. */
  dropDeliveries: (topic: Topic, drop: boolean) => void;
  close: () => Promise<void>;
}

const PATHS = { cluster: "/topics/cluster/api/events", azure: "/topics/azure/api/events" };
// Azure first retries after ten seconds, which is too long to wait for a local host that has restarted.
const LIMITS: DeliveryLimits = {
  maxPendingBytes: 32 * 1024 * 1024,
  maxAttempts: 30,
  firstRetryMs: 100,
  maxRetryMs: 2000,
};

/** The relay's custom topic and the resource groups' system topic, each with its subscription. */
export async function startEventGrid({
  endpoints,
  webhookKey,
  topicKey,
  limits,
}: EventGridOptions): Promise<EventGrid> {
  const subscribe = (functionName: string): EventSubscription =>
    new EventSubscription(new Webhook(endpoints, functionName, webhookKey), { ...LIMITS, ...limits });
  const topics = { cluster: subscribe("clusterEvent"), azure: subscribe("azureEvent") };

  const server = await serve(0, (request) => {
    if (request.url.pathname === PATHS.azure) return publish(topics.azure, request);
    if (request.url.pathname !== PATHS.cluster) return refusal(404, "There is no such topic");
    if (!keyMatches(request.headers["aeg-sas-key"], topicKey)) return refusal(401, "aeg-sas-key is missing or wrong");
    return publish(topics.cluster, request);
  });

  return {
    clusterTopicUrl: server.url + PATHS.cluster,
    azureTopicUrl: server.url + PATHS.azure,
    publishAzure(event) {
      const checked = checkEvents([event]);
      if ("problem" in checked) throw new Error(checked.problem);
      if (!topics.azure.offer(checked.events)) topics.azure.counters.failed++;
    },
    counters: (topic) => ({ ...topics[topic].counters }),
    dropDeliveries: (topic, drop) => void (topics[topic].dropping = drop),
    async close() {
      for (const subscription of Object.values(topics)) subscription.close();
      await server.stop();
    },
  };
}

function publish(subscription: EventSubscription, request: ReceivedRequest): Reply {
  if (request.method !== "POST") return refusal(405, "Events are published by POST");
  const candidates = eventsIn(request.body);
  if (!candidates) return refusal(400, "The body must be a CloudEvent or an array of them, as JSON");
  const checked = checkEvents(candidates);
  if ("problem" in checked) return refusal(checked.status, checked.problem);
  return subscription.offer(checked.events) ? { status: 200 } : refusal(503, "Too many events await delivery");
}
