// A small Kubernetes client over raw JSON, for the launcher and for tests.
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node";
import { messageOf } from "../../shared/util/text.ts";
import { isLoopback } from "../../shared/util/values.ts";
import { readText } from "./files.ts";

export interface RawObject {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    labels?: Record<string, string>;
    ownerReferences?: { kind: string; name: string }[];
  };
  spec?: Record<string, unknown>;
  status?: { conditions?: { type: string; status: string; message?: string }[]; [field: string]: unknown };
}

/** An object, or an API path such as `/api/v1/nodes/node-0`. */
export type ObjectOrPath = RawObject | string;

class KubeError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const CLUSTER_SCOPED = /^(Namespace|Node|CustomResourceDefinition|ClusterRole|ClusterRoleBinding|Validating.+)$/;
const TIMEOUT_MS = 30_000;

function collectionOf({ apiVersion, kind, metadata }: RawObject): string {
  const group = apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  const scope = CLUSTER_SCOPED.test(kind) ? "" : `/namespaces/${encodeURIComponent(metadata.namespace ?? "default")}`;
  return `${group}${scope}/${kind.toLowerCase().replace(/y$/, "ie").replace(/ss$/, "sse").replace(/s$/, "")}s`;
}

export function pathOf(target: ObjectOrPath): string {
  return typeof target === "string" ? target : `${collectionOf(target)}/${encodeURIComponent(target.metadata.name)}`;
}

function undefinedIfMissing(error: unknown): undefined {
  if (error instanceof KubeError && error.status === 404) return undefined;
  throw error;
}

function loadKubeconfig(file: string): KubeConfig {
  const content = readText(file, "kubeconfig");
  const config = new KubeConfig();
  try {
    config.loadFromString(content);
    config.makePathsAbsolute(dirname(file));
  } catch {
    // The parser's message quotes the file, credentials and all.
    throw new Error(`${file} is not a valid kubeconfig.`);
  }
  return config;
}

export class KubeClient {
  readonly server: string;
  readonly #config: KubeConfig;
  readonly #signal: AbortSignal | undefined;

  /** Throws unless the cluster is on loopback. Nothing is sent before that is known. */
  constructor(file: string, { context, signal }: { context?: string | undefined; signal?: AbortSignal } = {}) {
    this.#config = loadKubeconfig(file);
    this.#signal = signal;
    if (context) this.#config.setCurrentContext(context);
    const cluster = this.#config.getCurrentCluster();
    if (!cluster) throw new Error(`The kubeconfig ${file} has no current context with a cluster.`);
    if (!isLoopback(cluster.server) || cluster.proxyUrl) {
      throw new Error(
        `The kubeconfig ${file} leads to ${cluster.server}${cluster.proxyUrl ? " through a proxy" : ""}, which is ` +
          "not on loopback. The local stack gives Services made-up addresses, so it only uses a local cluster.",
      );
    }
    this.server = cluster.server.replace(/\/$/, "");
  }

  /** Server-side apply: the manifest is the whole desired object. */
  apply<T = RawObject>(manifest: RawObject, fieldManager = "berth-dev"): Promise<T> {
    const path = `${pathOf(manifest)}?fieldManager=${encodeURIComponent(fieldManager)}&force=true`;
    return this.request("PATCH", path, manifest, "application/apply-patch+yaml");
  }

  create<T = RawObject>(manifest: RawObject): Promise<T> {
    return this.request("POST", collectionOf(manifest), manifest);
  }

  get<T = RawObject>(target: ObjectOrPath): Promise<T | undefined> {
    return this.request<T>("GET", pathOf(target)).catch(undefinedIfMissing);
  }

  /** The items at a collection's path; none if the cluster lacks that kind. */
  async list<T = RawObject>(path: string): Promise<T[]> {
    return (await this.get<{ items: T[] }>(path))?.items ?? [];
  }

  /** A JSON merge patch: null removes a field. */
  patch<T = RawObject>(target: ObjectOrPath, patch: object): Promise<T> {
    return this.request("PATCH", pathOf(target), patch, "application/merge-patch+json");
  }

  patchStatus<T = RawObject>(target: ObjectOrPath, status: object): Promise<T> {
    return this.patch(`${pathOf(target)}/status`, { status });
  }

  /** Does not wait for finalizers, and does not mind if the object is gone. */
  async delete(target: ObjectOrPath): Promise<void> {
    await this.request("DELETE", pathOf(target)).catch(undefinedIfMissing);
  }

  async request<T>(method: string, path: string, body?: unknown, type = "application/json"): Promise<T> {
    const response = await this.#send(method, path, body === undefined ? undefined : JSON.stringify(body), type);
    const content = await text(response);
    const parsed = response.headers["content-type"]?.includes("json") ? JSON.parse(content) : content;
    const status = response.statusCode ?? 0;
    if (status >= 300) throw new KubeError(status, `${method} ${path}: ${status} ${parsed.message ?? content}`);
    return parsed as T;
  }

  async #send(method: string, path: string, body: string | undefined, type: string): Promise<IncomingMessage> {
    const options: RequestOptions = { method, headers: { "content-type": type }, timeout: TIMEOUT_MS };
    await this.#config.applyToHTTPSOptions(options);
    // The default agent keeps connections open; the library's would shake hands for every request.
    delete options.agent;
    const signal = this.#signal && AbortSignal.any([this.#signal]);
    const send = this.server.startsWith("https:") ? httpsRequest : httpRequest;
    return new Promise((resolve, reject) => {
      const request = send(`${this.server}${path}`, { ...options, signal }, resolve);
      request.on("timeout", () => request.destroy(new Error("no answer")));
      request.on("error", (error) => reject(new Error(`Cannot reach ${this.server}: ${messageOf(error)}`)));
      request.end(body);
    });
  }
}

export function conditionOf(
  object: RawObject | undefined,
  type: string,
): { status: string; message?: string } | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}
