import { QueueClient } from "@azure/storage-queue";
import type { DequeuedMessageItem } from "@azure/storage-queue";
import { statusOf } from "../../shared/adapters/storage.ts";
import { messageOf } from "../../shared/util/text.ts";
import type { TypedData } from "./core.ts";
import { appSetting, expandSettings, MIN_POLL_MS } from "./host-json.ts";
import type { QueueSettings } from "./host-json.ts";
import { listen, pause } from "./listener.ts";
import type { Listener } from "./listener.ts";
import type { AppFunction } from "./worker.ts";

interface QueueBinding {
  fn: AppFunction;
  settings: QueueSettings;
  queue: QueueClient;
  /** Where messages go after too many failures. Absent when `queue` is itself a poison queue. */
  poison?: QueueClient;
}

const BASE64 = /^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/;
const CLIENT_OPTIONS = { retryOptions: { maxTries: 3, retryDelayInMs: 100, maxRetryDelayInMs: 500 } };

export function decodeMessage(text: string, encoding: QueueSettings["messageEncoding"]): string | undefined {
  if (encoding === "none") return text;
  return BASE64.test(text) ? Buffer.from(text, "base64").toString() : undefined;
}

/** The wait after `emptyPolls` empty polls in a row; `random` is in [0, 1). */
export function pollDelay(emptyPolls: number, maxMs: number, random: number): number {
  if (emptyPolls <= 1) return MIN_POLL_MS;
  return Math.min(maxMs, MIN_POLL_MS * 2 ** (emptyPolls - 1) * (0.8 + 0.4 * random));
}

export function listenToQueue(fn: AppFunction, settings: QueueSettings): Listener {
  const connection = appSetting(fn.trigger.connection || "AzureWebJobsStorage");
  const name = expandSettings(fn.trigger.queueName ?? "").toLowerCase();
  const queue = new QueueClient(connection, name, CLIENT_OPTIONS);
  const poison = name.endsWith("-poison") ? undefined : new QueueClient(connection, `${name}-poison`, CLIENT_OPTIONS);
  return listen((stopped) => poll({ fn, settings, queue, poison }, stopped));
}

async function poll(source: QueueBinding, stopped: AbortSignal): Promise<void> {
  const { fn, settings } = source;
  const running = new Set<Promise<void>>();
  let emptyPolls = 0;
  let lastProblem: string | undefined;

  while (!stopped.aborted) {
    let messages: DequeuedMessageItem[] = [];
    try {
      messages = await receive(source);
      lastProblem = undefined;
    } catch (error) {
      const problem = messageOf(error).split("\n")[0];
      if (problem !== lastProblem) fn.log("warning", `Cannot poll ${source.queue.name}: ${problem}`);
      lastProblem = problem;
    }
    for (const message of messages) {
      const work: Promise<void> = handle(source, message)
        .catch((error) => fn.log("warning", `Cannot settle message ${message.messageId}: ${messageOf(error)}`))
        .finally(() => running.delete(work));
      running.add(work);
    }
    emptyPolls = messages.length > 0 ? 0 : emptyPolls + 1;
    if (emptyPolls > 0) await pause(pollDelay(emptyPolls, settings.maxPollingIntervalMs, Math.random()), stopped);
    while (running.size > settings.newBatchThreshold) await Promise.race(running);
  }
  await Promise.all(running);
}

// Never aborted: a fetch cut short would hide its messages with nobody to run them.
async function receive({ queue, settings }: QueueBinding): Promise<DequeuedMessageItem[]> {
  try {
    const options = { numberOfMessages: settings.batchSize, visibilityTimeout: settings.invisibilityMs / 1000 };
    return (await queue.receiveMessages(options)).receivedMessageItems;
  } catch (error) {
    if (statusOf(error) === 404) return [];
    throw error;
  }
}

async function handle(source: QueueBinding, message: DequeuedMessageItem): Promise<void> {
  const { fn, queue, settings } = source;
  const text = decodeMessage(message.messageText ?? "", settings.messageEncoding);
  if (text === undefined) return giveUp(source, message, "is not base64");
  if (message.dequeueCount > settings.maxDequeueCount) {
    return giveUp(source, message, `was fetched ${message.dequeueCount} times`);
  }

  const stopRenewing = keepHidden(source, message);
  const outcome = await fn.invoke({ string: text }, metadataOf(message, text));
  await stopRenewing();

  if (outcome.ok) await queue.deleteMessage(message.messageId, message.popReceipt);
  else if (message.dequeueCount < settings.maxDequeueCount) await hide(queue, message, settings.retryDelayMs);
  else await giveUp(source, message, `failed ${message.dequeueCount} times`);
}

/** Renews the invisibility at half time. The function returned stops that, and waits for the newest receipt. */
function keepHidden({ fn, queue, settings }: QueueBinding, message: DequeuedMessageItem): () => Promise<void> {
  let renewal = Promise.resolve();
  const timer = setInterval(() => {
    renewal = renewal
      .then(() => hide(queue, message, settings.invisibilityMs))
      .catch((error) => fn.log("warning", `Cannot keep message ${message.messageId} hidden: ${messageOf(error)}`));
  }, settings.invisibilityMs / 2);
  return () => {
    clearInterval(timer);
    return renewal;
  };
}

async function hide(queue: QueueClient, message: DequeuedMessageItem, ms: number): Promise<void> {
  const updated = await queue.updateMessage(message.messageId, message.popReceipt, undefined, Math.ceil(ms / 1000));
  message.popReceipt = updated.popReceipt ?? message.popReceipt;
}

async function giveUp({ fn, queue, poison }: QueueBinding, message: DequeuedMessageItem, why: string): Promise<void> {
  if (!poison) return fn.log("warning", `Message ${message.messageId} ${why}; it stays in ${queue.name}`);
  await poison.createIfNotExists();
  await poison.sendMessage(message.messageText ?? "");
  await queue.deleteMessage(message.messageId, message.popReceipt);
  fn.log("warning", `Message ${message.messageId} ${why}; moved to ${poison.name}`);
}

function metadataOf(message: DequeuedMessageItem, text: string): Record<string, TypedData> {
  return {
    QueueTrigger: { string: text },
    DequeueCount: { json: String(message.dequeueCount) },
    Id: { string: message.messageId },
    PopReceipt: { string: message.popReceipt },
    InsertionTime: { json: JSON.stringify(message.insertedOn) },
    ExpirationTime: { json: JSON.stringify(message.expiresOn) },
    NextVisibleTime: { json: JSON.stringify(message.nextVisibleOn) },
  };
}
