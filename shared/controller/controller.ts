// The handlers behind the Azure Functions triggers.
import type { Config } from "../config/config.ts";
import type { ClusterClients } from "../ports.ts";
import { outbox, sendTasks } from "../runner/outbox.ts";
import { park, parkedFrom } from "../runner/parked.ts";
import { handleMessage, HostState, type RunnerParts } from "../runner/runner.ts";
import { throttled } from "../runner/throttle.ts";
import { type Message, parseMessage, task } from "../state/tasks.ts";
import { messageOf } from "../util/text.ts";
import { UnreadableEvent, type Wake, wakesForAzureEvent, wakesForClusterEvent } from "./events.ts";

interface ControllerParts extends Omit<RunnerParts, "timing"> {
  config: Config;
  clusters: readonly ClusterClients[];
  /** Azure events from this caller are echoes of Berth's own writes. */
  clientId: string | undefined;
}

export interface Controller {
  config: Config;
  onClusterEvent(event: unknown): Promise<void>;
  onAzureEvent(event: unknown): Promise<void>;
  /** Rejects only for a message that cannot be read, which the host then parks. */
  onMessage(body: unknown): Promise<void>;
  onTimer(): Promise<void>;
  onPoison(body: unknown, id: string): Promise<void>;
}

export function createController(given: ControllerParts): Controller {
  const { config, queue, log, store, clock } = given;
  const parts = { ...given, timing: config.timing };
  const clusters = new Map(
    given.clusters.map((plain) => {
      const { name, azure } = plain.config;
      const clients = { ...plain, cloud: throttled(plain.cloud, azure.subscriptionId, parts) };
      return [name, { clients, host: new HostState(clock), send: outbox(queue, clock, name) }];
    }),
  );

  async function onEvent(read: () => Wake[]): Promise<void> {
    try {
      await Promise.all(read().map(async ({ cluster, tasks }) => clusters.get(cluster)?.send(tasks)));
    } catch (error) {
      // Event Grid would retry a failure for a day, and this event will be no more readable then.
      if (!(error instanceof UnreadableEvent)) throw error;
      log.warn({ problem: error.message }, "dropped an unreadable event");
    }
  }

  function parseOrWarn(body: unknown): Message {
    try {
      return parseMessage(body);
    } catch (error) {
      log.warn({ problem: messageOf(error) }, "cannot read a message");
      throw error;
    }
  }

  return {
    config,
    onClusterEvent: (event) => onEvent(() => wakesForClusterEvent(event, config)),
    onAzureEvent: (event) => onEvent(() => wakesForAzureEvent(event, config, given.clientId)),

    async onMessage(body) {
      const message = parseOrWarn(body);
      const { cluster } = message;
      const known = clusters.get(cluster);
      if (known === undefined) return log.warn({ cluster }, "dropped a message for a cluster that is not configured");
      await handleMessage(parts, known.clients, message, known.host);
    },

    // A message each, so that one cluster that cannot be reached delays no other.
    async onTimer() {
      await Promise.all([...clusters.keys()].map((cluster) => sendTasks(queue, cluster, [task("sweep")])));
    },

    async onPoison(body, id) {
      const parked = parkedFrom(body, id, clock.now());
      log.error({ messageId: id, problem: parked.problem, body: parked.body }, "parked an unreadable message");
      await park(store, parked);
    },
  };
}
