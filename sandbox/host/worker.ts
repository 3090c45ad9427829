import { randomUUID } from "node:crypto";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { messageOf } from "../../shared/util/text.ts";
import { installCore } from "./core.ts";
import type { Binding, Callback, CoreInvocation, FunctionMetadata, Registry, TypedData } from "./core.ts";
import { readJson } from "./host-json.ts";
import type { Level, HostLog } from "./log.ts";

export type InvocationResult = { ok: true; value?: TypedData | null } | { ok: false };

/** A function of the app, as its trigger sees it. `invoke` never rejects: it logs a failure and reports it. */
export interface AppFunction {
  name: string;
  trigger: Binding;
  invoke(data: TypedData, triggerMetadata?: Record<string, TypedData>): Promise<InvocationResult>;
  /** Logs on behalf of the trigger. */
  log(level: Level, message: string): void;
}

export interface WorkerOptions {
  root: string;
  log: HostLog;
  timeoutMs?: number;
  /** Azure restarts the worker when an invocation times out. */
  onTimeout(reason: string): void;
}

const TRIGGERS = ["queueTrigger", "eventGridTrigger", "timerTrigger", "httpTrigger"];

/** Loads the app into this process and runs its functions and hooks. */
export class FunctionWorker {
  readonly #options: WorkerOptions;
  readonly #registry: Registry;
  readonly #appHookData = {};
  /** How to fail each invocation that is running. */
  readonly #running = new Set<(reason: Error) => void>();
  #crash?: Error;

  constructor(options: WorkerOptions) {
    this.#options = options;
    this.#registry = installCore(options.log);
  }

  async start(): Promise<AppFunction[]> {
    const { root } = this.#options;
    const manifest = z.object({ main: z.string() }).safeParse(readJson(join(root, "package.json")));
    if (!manifest.success) throw new Error(`${join(root, "package.json")} has no "main"`);
    await this.#load(resolve(root, manifest.data.main));
    await this.#runHooks("appStart", { ...this.#appContext(), functionAppDirectory: resolve(root) });
    this.#registry.sealed = true;
    if (this.#registry.functions.length === 0) {
      this.#options.log({ level: "warning", category: "Host.Startup", message: "The app has no functions." });
    }
    return this.#registry.functions.map(({ metadata, callback }) => this.#expose(metadata, callback));
  }

  async terminate(): Promise<void> {
    if (!this.#crash) await this.#runHooks("appTerminate", this.#appContext());
  }

  /** Fails every running and later invocation, as the death of the worker process would. */
  crash(reason: string): void {
    this.#crash = new Error(`The worker stopped: ${reason}`);
    for (const fail of this.#running) fail(this.#crash);
  }

  /**
   * Azure's worker reports an app that throws only if it has registered a function by then. Otherwise the host starts
   * with no functions, and the error reaches nothing but stderr.
   */
  async #load(file: string): Promise<void> {
    try {
      await import(pathToFileURL(file).href);
    } catch (error) {
      console.error(error instanceof Error ? error.stack : error);
      if (this.#registry.functions.length > 0) throw new Error(`The app cannot be indexed: ${messageOf(error)}`);
    }
  }

  #expose(metadata: FunctionMetadata, callback: Callback): AppFunction {
    const { name } = metadata;
    const [bindingName, trigger] = triggerOf(metadata);
    return {
      name,
      trigger,
      log: (level, message) => this.#options.log({ level, category: "Host.Triggers", function: name, message }),
      invoke: (data, triggerMetadata = {}) =>
        this.#invoke(metadata, callback, { inputData: [{ name: bindingName, data }], triggerMetadata }),
    };
  }

  async #invoke(metadata: FunctionMetadata, callback: Callback, request: object): Promise<InvocationResult> {
    const { log, timeoutMs } = this.#options;
    const ids = { function: metadata.name, invocationId: randomUUID() };
    const { promise: failed, reject: fail } = Promise.withResolvers<never>();
    const timer = timeoutMs
      ? setTimeout(
          () => this.#options.onTimeout(`${metadata.name} exceeded functionTimeout (${timeoutMs} ms)`),
          timeoutMs,
        )
      : undefined;
    this.#running.add(fail);
    try {
      if (this.#crash) throw this.#crash;
      return {
        ok: true,
        value: await Promise.race([this.#run(metadata, callback, request, ids.invocationId), failed]),
      };
    } catch (error) {
      const detail = error instanceof Error && error !== this.#crash ? error.stack : undefined;
      const message = `Invocation failed: ${detail ?? messageOf(error)}`;
      log({ level: "error", category: `Function.${metadata.name}`, ...ids, message });
      return { ok: false };
    } finally {
      clearTimeout(timer);
      this.#running.delete(fail);
    }
  }

  async #run(
    metadata: FunctionMetadata,
    functionCallback: Callback,
    request: object,
    invocationId: string,
  ): Promise<TypedData | null | undefined> {
    const traceParent = `00-${invocationId.replaceAll("-", "")}-${invocationId.slice(-12).padStart(16, "1")}-00`;
    const shared = { hookData: {}, appHookData: this.#appHookData, invocationContext: undefined as unknown };
    const invocation: CoreInvocation = {
      invocationId,
      metadata,
      request: { ...request, traceContext: { traceParent } },
      log: (level, category, message) => {
        const record = { ...shared, level, category, message };
        for (const hook of this.#registry.hooks.log) hook(record);
        this.#options.log({
          level: record.level,
          category: `Function.${metadata.name}${category === "user" ? ".User" : ""}`,
          function: metadata.name,
          invocationId,
          message: record.message,
        });
      },
    };
    const model = this.#registry.model!.getInvocationModel(invocation);
    const { context, inputs } = await model.getArguments();
    shared.invocationContext = context;

    const before = { ...shared, inputs, functionCallback };
    invocation.state = "preInvocationHooks";
    await this.#runHooks("preInvocation", before);

    const after = { ...shared, inputs: before.inputs, result: null as unknown, error: null as unknown };
    invocation.state = "invocation";
    try {
      after.result = await model.invokeFunction(context, before.inputs, before.functionCallback);
    } catch (error) {
      after.error = error ?? new Error("The function threw nothing");
    }

    invocation.state = "postInvocationHooks";
    await this.#runHooks("postInvocation", after);
    invocation.state = undefined;
    if (after.error !== null && after.error !== undefined) throw after.error;
    return (await model.getResponse(context, after.result)).returnValue;
  }

  #appContext(): object {
    return { hookData: this.#appHookData, appHookData: this.#appHookData };
  }

  async #runHooks(name: keyof Registry["hooks"], context: object): Promise<void> {
    for (const hook of this.#registry.hooks[name]) await hook(context);
  }
}

/** Refuses what the stand-in cannot do, so that no binding is silently ignored. */
function triggerOf({ name, bindings }: FunctionMetadata): [string, Binding] {
  const entries = Object.entries(bindings);
  const unsupported = entries.find(([, { type }]) => !TRIGGERS.includes(type) && type !== "http");
  if (unsupported) throw new Error(`Function ${name} has a ${unsupported[1].type} binding, which this host lacks`);
  const trigger = entries.find(([, { type }]) => TRIGGERS.includes(type));
  if (!trigger) throw new Error(`Function ${name} has no trigger`);
  return trigger;
}
