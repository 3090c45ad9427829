import { ArmError, refuse } from "./errors.ts";
import { Faults } from "./faults.ts";
import { fullType, parsePath, type ListTarget, type PathTarget } from "./ids.ts";
import { clone } from "./json.ts";
import type { ReadLag } from "./lag.ts";
import { NetworkThrottle, type NetworkCall } from "./network-throttle.ts";
import type { Operations, AcceptedWrite } from "./operations.ts";
import { durationMs, retryAfterSeconds, type PaceSettings } from "./pace.ts";
import { computeProvider, listPage, lookUp, notFound, requireGroup, resourceNotFound } from "./reads.ts";
import { RequestLog, type LoggedRequest } from "./request-log.ts";
import { deleteGroup, groupBody, isGroupDeleted, putGroup } from "./resource-groups.ts";
import type { ResourceStore } from "./store.ts";
import { RateLimiter } from "./throttle.ts";
import { checkPreconditions, planDelete, planPut } from "./writes.ts";

export interface SimulatorRequest {
  method: string;
  url: string;
  headers?: Record<string, string | string[] | undefined>;
  body?: unknown;
}

export interface SimulatorResponse {
  status: number;
  headers: Record<string, string>;
  body?: unknown;
  /** The request was carried out, but its caller must see a broken connection. */
  lost?: true;
  /** How long the operation that the request started will run, for whoever drives the simulator's clock. */
  operationMs?: number;
}

export interface ProtocolSettings extends PaceSettings {
  pageSize: number;
  tokenBuckets: boolean;
  networkLimits: boolean;
}

interface ProtocolOptions {
  store: ResourceStore;
  operations: Operations;
  settings: ProtocolSettings;
  lag: ReadLag;
  random: () => number;
  baseUrl: string | undefined;
  onRefusedWrite: (write: AcceptedWrite) => void;
}

interface Exchange {
  url: URL;
  request: LoggedRequest;
  /** The response's headers. */
  headers: Record<string, string>;
}

type Answer = Pick<SimulatorResponse, "status" | "body" | "operationMs">;

function describe(target: PathTarget | undefined): { type: string; name: string } {
  switch (target?.kind) {
    case "resource":
      return { type: fullType(target), name: target.child ? `${target.name}/${target.child.name}` : target.name };
    case "list":
      return { type: target.type, name: "" };
    case "group":
      return { type: "resourceGroups", name: target.group };
    case "compute":
      return { type: "providers", name: "Microsoft.Compute" };
    case "groupDeletion":
    case "operations":
    case "operationResults":
      return { type: "operations", name: target.name };
    default:
      return { type: "", name: "" };
  }
}

function kindOf(method: string, type: string): LoggedRequest["kind"] {
  if (method !== "GET") return "write";
  return type === "operations" ? "poll" : "read";
}

function toLoggedRequest(sent: SimulatorRequest, url: URL, target: PathTarget | undefined, at: number): LoggedRequest {
  const headers = new Map(
    Object.entries(sent.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value?.toString()]),
  );
  const method = sent.method.toUpperCase();
  const { type, name } = describe(target);
  return {
    at,
    method,
    path: url.pathname,
    type,
    name,
    kind: kindOf(method, type),
    status: 0,
    caller: /^Bearer (\S.*)$/i.exec(headers.get("authorization") ?? "")?.[1] ?? "",
    ifMatch: headers.get("if-match"),
    ifNoneMatch: headers.get("if-none-match"),
    body: method === "GET" ? undefined : sent.body,
  };
}

function setRetryAfter(headers: Record<string, string>, seconds: number): void {
  if (seconds > 0) headers["retry-after"] = String(seconds);
}

/** ARM's REST protocol: from a request to a reply. */
export class Protocol {
  readonly log = new RequestLog();
  readonly faults = new Faults();
  readonly throttle = new RateLimiter();
  readonly networkThrottle: NetworkThrottle;
  readonly #options: ProtocolOptions;

  constructor(options: ProtocolOptions) {
    this.#options = options;
    this.networkThrottle = new NetworkThrottle(options.store.limits);
  }

  /** Returns the request without logging it, so that listeners can see its body before the log may drop it. */
  exchange(sent: SimulatorRequest, now: number): { response: SimulatorResponse; request: LoggedRequest } {
    const url = new URL(sent.url, "https://arm.invalid");
    const target = parsePath(url.pathname);
    const request = toLoggedRequest(sent, url, target, now);
    const headers: Record<string, string> = { "x-ms-request-id": this.#options.store.guid() };
    let response: SimulatorResponse;
    try {
      const { status, body, operationMs } = this.#answer({ url, request, headers }, target);
      response = { status, headers, body: clone(body), operationMs };
      request.status = status;
      if (this.faults.losesReply(request)) response.lost = request.lost = true;
    } catch (error) {
      if (!(error instanceof ArmError)) throw error;
      if (error.retryAfter !== undefined) headers["retry-after"] = String(error.retryAfter);
      response = {
        status: error.status,
        headers,
        body: { error: { code: error.code, message: error.message, details: error.details } },
      };
      request.status = error.status;
      request.code = error.code;
      request.detail = error.details[0]?.code;
      request.retryAfter = error.retryAfter;
    }
    if (response.body !== undefined) headers["content-type"] = "application/json; charset=utf-8";
    return { response, request };
  }

  #answer(exchange: Exchange, target: PathTarget | undefined): Answer {
    const { url, request } = exchange;
    const { method, caller } = request;
    if (!caller)
      throw new ArmError(
        401,
        "AuthenticationFailed",
        "Authentication failed. The 'Authorization' header has no bearer token.",
      );
    if (!url.searchParams.get("api-version")) {
      refuse(
        "MissingApiVersionParameter",
        "The api-version query parameter (?api-version=) is required for all requests.",
      );
    }
    if (!target) refuse("InvalidResourceType", `The simulator does not serve the path '${request.path}'.`);
    this.#admit(exchange, target);
    if (method === "GET") {
      this.#checkReachable(request, target);
      return this.#read(exchange, target);
    }
    if (target.kind === "group" && (method === "PUT" || method === "DELETE")) return this.#writeGroup(exchange, target);
    if (target.kind !== "resource" || (method !== "PUT" && method !== "DELETE")) {
      throw new ArmError(405, "MethodNotAllowed", `The simulator does not serve ${method} of '${request.path}'.`);
    }
    try {
      this.#checkReachable(request, target);
      return this.#write(exchange, { method, target, caller });
    } catch (error) {
      // Azure publishes no Event Grid event for a throttled write, or for one to a resource group that does not exist.
      if (error instanceof ArmError && error.status !== 429 && error.code !== "ResourceGroupNotFound") {
        this.#options.onRefusedWrite({ method, target, caller });
      }
      throw error;
    }
  }

  #admit({ request, headers }: Exchange, target: PathTarget): void {
    const { settings, operations } = this.#options;
    const { subscription } = target;
    if (settings.tokenBuckets) this.throttle.admit(subscription, request, headers);
    if (!/\/providers\/microsoft\.network\//i.test(request.path)) return;
    const call: NetworkCall = { subscription, kind: request.kind === "write" ? "writes" : "reads", at: request.at };
    this.networkThrottle.checkImposed(call);
    if (!settings.tokenBuckets && !settings.networkLimits) return;
    this.networkThrottle.admit(call);
    if (request.kind === "write" && request.type === "publicIPAddresses")
      this.networkThrottle.admitPublicIpOperation(call, operations.countRunning(subscription, "publicIPAddresses"));
  }

  #checkReachable(request: LoggedRequest, target: PathTarget): void {
    const refusal = this.faults.refusal(request);
    if (refusal) throw refusal;
    if ("group" in target && target.group) requireGroup(this.#options.store, target.subscription, target.group);
  }

  #read(exchange: Exchange, target: PathTarget): Answer {
    const { store, lag } = this.#options;
    switch (target.kind) {
      case "resource": {
        const parent = store.get(target.id);
        if (parent && lag.visible([parent], "get", exchange.request.at).length === 0) throw resourceNotFound(target);
        const found = lookUp(store, target);
        if (!found) throw notFound(store, target);
        if (found.etag) exchange.headers.etag = found.etag;
        return { status: 200, body: found };
      }
      case "list":
        return this.#list(exchange, target);
      case "group":
        return { status: 200, body: groupBody(requireGroup(store, target.subscription, target.group)) };
      case "groupDeletion":
        return { status: isGroupDeleted(target.name, exchange.request.at) ? 200 : 202 };
      case "compute":
        return { status: 200, body: computeProvider(target.subscription) };
      case "operations":
      case "operationResults":
        return this.#poll(exchange, target.name, target.kind === "operations");
    }
  }

  #list({ url, request }: Exchange, target: ListTarget): Answer {
    const after = Buffer.from(url.searchParams.get("$skiptoken") ?? "", "base64url").toString();
    const { value, next } = listPage(this.#options.store, target, after, this.#options.settings.pageSize);
    const nextLink = next && `${this.#link(url, url.pathname)}&$skiptoken=${Buffer.from(next).toString("base64url")}`;
    return { status: 200, body: { value: this.#options.lag.visible(value, "list", request.at), nextLink } };
  }

  /** `Azure-AsyncOperation` tells the state in its body, and `Location` in its status code. */
  #poll({ headers }: Exchange, id: string, inBody: boolean): Answer {
    const state = this.#options.operations.status(id);
    if (!state) throw new ArmError(404, "NotFound", `Operation ${id} not found.`);
    if ("running" in state) {
      setRetryAfter(headers, retryAfterSeconds(this.#options.settings, state.running, "poll"));
      return inBody ? { status: 200, body: { status: "InProgress" } } : { status: 202 };
    }
    if (!state.failure) return inBody ? { status: 200, body: { status: "Succeeded" } } : { status: 204 };
    return { status: inBody ? 200 : 400, body: { status: "Failed", error: { ...state.failure, details: [] } } };
  }

  #write({ url, request, headers }: Exchange, write: AcceptedWrite): Answer {
    const { store, operations, settings, lag, random } = this.#options;
    const { method, target } = write;
    checkPreconditions(store, target, request.ifMatch, request.ifNoneMatch);
    operations.checkIdle(target);
    const existed = lookUp(store, target) !== undefined;
    const content = method === "PUT" ? planPut(store, target, request.body) : planDelete(store, target);
    if (!content) return { status: 204 };

    const operationMs = durationMs(settings, target, random);
    const { id, due } = operations.start(write, content, request.at + operationMs, this.faults.failure(request));
    if (!existed && !target.child) lag.noteCreation(target.id, due);
    const region = `/subscriptions/${target.subscription}/providers/Microsoft.Network/locations/${content.location}`;
    headers["x-ms-request-id"] = id;
    headers["azure-asyncoperation"] = this.#link(url, `${region}/operations/${id}`);
    setRetryAfter(headers, retryAfterSeconds(settings, write, "reply"));
    if (method === "PUT") return { status: existed ? 200 : 201, body: lookUp(store, target), operationMs };
    headers.location = this.#link(url, `${region}/operationResults/${id}`);
    return { status: 202, operationMs };
  }

  #writeGroup({ url, request, headers }: Exchange, target: PathTarget & { kind: "group" }): Answer {
    const { store, operations, settings } = this.#options;
    const refusal = this.faults.refusal(request);
    if (refusal) throw refusal;
    if (request.method === "PUT") return putGroup(store, target, request.body);
    const operation = deleteGroup(store, operations, target, request.at + settings.latencyMs);
    headers.location = this.#link(url, `/subscriptions/${target.subscription}/operationresults/${operation}`);
    return { status: 202 };
  }

  #link(from: URL, path: string): string {
    const base = (this.#options.baseUrl ?? from.origin).replace(/\/$/, "");
    return `${base}${path}?api-version=${encodeURIComponent(from.searchParams.get("api-version") ?? "")}`;
  }
}
