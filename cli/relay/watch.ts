import type { Logger } from "pino";
import { ApiError, linesOf, textOf } from "./cluster.ts";
import type { Get } from "./cluster.ts";
import { idOf } from "./objects.ts";
import type { KubeObject } from "./objects.ts";
import { backOff, describe } from "./retry.ts";
import type { RetryDelays } from "./retry.ts";

export interface Observer {
  /** The object is new, changed, or listed again. */
  changed(object: KubeObject): void;
  deleted(object: KubeObject): void;
  /** Called when a list is complete, with the ids of all the objects that exist. */
  listed(ids: Set<string>): void;
}

export interface WatchTiming {
  /** The server is asked to end each watch after this long, so a longer silence is a dead connection. */
  watchSeconds: number;
  stallMs: number;
  backoff: RetryDelays;
}

export interface WatchOptions {
  get: Get;
  path: string;
  /** The resource may be absent or forbidden. */
  optional?: boolean;
  observer: Observer;
  timing: WatchTiming;
  log: Logger;
  signal: AbortSignal;
}

interface Page {
  items: KubeObject[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

type WatchEvent =
  | { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: KubeObject }
  | { type: "ERROR"; object: { code?: number; message?: string } };

const PAGE_SIZE = "500";
const LIST_IDLE_MS = 70_000;
/** A watch that ends sooner than this counts as a failure, or a server that hangs up at once would be hammered. */
const HEALTHY_WATCH_MS = 1000;

/** Lists one resource and then follows it, until the signal says stop. */
export class Watch {
  /** Resolves after the first list, or once an optional resource is known to be unavailable. */
  readonly ready: Promise<void>;
  readonly #options: WatchOptions;
  readonly #markReady: () => void;
  /** Where to resume; absent when a list is needed. */
  #version?: string;
  #problem?: string;

  constructor(options: WatchOptions) {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.ready = promise;
    this.#markReady = resolve;
    this.#options = options;
  }

  async run(): Promise<void> {
    const { signal, timing } = this.#options;
    let failures = 0;
    while (!signal.aborted) {
      try {
        this.#version ??= await this.#list();
        failures = (await this.#follow(this.#version)) >= HEALTHY_WATCH_MS ? 0 : failures + 1;
      } catch (error) {
        if (signal.aborted) return;
        this.#failed(error);
        failures++;
      }
      if (failures > 0) await backOff(failures, timing.backoff, signal);
    }
  }

  async #list(): Promise<string> {
    const { observer } = this.#options;
    const ids = new Set<string>();
    let page: Page | undefined;
    do {
      const next = page?.metadata.continue;
      const body = await this.#get({ limit: PAGE_SIZE, ...(next && { continue: next }) }, LIST_IDLE_MS);
      page = JSON.parse(await textOf(body)) as Page;
      if (page.items === undefined || !page.metadata?.resourceVersion) throw new Error("the answer is not a list");
      for (const object of page.items ?? []) {
        ids.add(idOf(object.metadata));
        observer.changed(object);
      }
    } while (page.metadata.continue);
    observer.listed(ids);
    this.#markReady();
    return page.metadata.resourceVersion;
  }

  /** Follows one watch to its end, and returns how long it lasted. */
  async #follow(resourceVersion: string): Promise<number> {
    const { timing, log } = this.#options;
    const query = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds: String(timing.watchSeconds) };
    const body = await this.#get({ ...query, resourceVersion }, timing.stallMs);
    const started = performance.now();
    if (this.#problem) log.info("watch established");
    this.#problem = undefined;
    try {
      for await (const line of linesOf(body)) this.#apply(JSON.parse(line) as WatchEvent);
    } catch (error) {
      const expired = error instanceof ApiError && error.status === 410;
      const dropped = (error as NodeJS.ErrnoException).code === "ECONNRESET";
      if (!expired && !dropped) throw error;
      log.debug({ reason: describe(error) }, "watch ended");
      if (expired) this.#version = undefined;
    }
    return performance.now() - started;
  }

  #apply(event: WatchEvent): void {
    if (event.type === "ERROR") throw new ApiError(event.object.code ?? 500, event.object.message ?? "watch failed");
    if (event.type === "DELETED") this.#options.observer.deleted(event.object);
    else if (event.type !== "BOOKMARK") this.#options.observer.changed(event.object);
    this.#version = event.object.metadata.resourceVersion;
  }

  #failed(error: unknown): void {
    const { optional, log } = this.#options;
    const status = error instanceof ApiError ? error.status : undefined;
    // An unreachable API server may come back restored from a backup, where the old resourceVersion means nothing.
    if (status !== 429) this.#version = undefined;
    const unavailable = optional && (status === 403 || status === 404);
    if (unavailable) this.#markReady();

    const reason = describe(error);
    if (reason === this.#problem) return;
    this.#problem = reason;
    if (unavailable) log.info({ reason }, "not available; will keep looking");
    else if (status === 410) log.debug({ reason }, "watch ended");
    else log.warn({ reason }, "cannot watch; will retry");
  }

  #get(query: Record<string, string>, idleMs: number): Promise<AsyncIterable<string>> {
    const { get, path, signal } = this.#options;
    return get(`${path}?${new URLSearchParams(query).toString()}`, { idleMs, signal });
  }
}
