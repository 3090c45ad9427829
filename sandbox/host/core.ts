import Module from "node:module";
import type { Level, HostLog } from "./log.ts";

export interface Binding {
  type: string;
  direction: string;
  queueName?: string;
  connection?: string;
  schedule?: string;
  runOnStartup?: boolean;
  useMonitor?: boolean;
  authLevel?: string;
  methods?: string[];
  route?: string;
}

export interface FunctionMetadata {
  name: string;
  bindings: Record<string, Binding>;
}

export interface TypedData {
  string?: string;
  json?: string;
  int?: number;
  bytes?: Uint8Array;
  http?: {
    method?: string;
    url?: string;
    params?: Record<string, string>;
    statusCode?: string;
    headers?: Record<string, string>;
    body?: TypedData | null;
  };
}

export interface CoreInvocation {
  invocationId: string;
  metadata: FunctionMetadata;
  request: object;
  state?: "preInvocationHooks" | "invocation" | "postInvocationHooks";
  log(level: Level, category: string, message: string): void;
}

export type Callback = (...args: unknown[]) => unknown;

interface ProgrammingModel {
  getInvocationModel(invocation: CoreInvocation): {
    getArguments(): Promise<{ context: unknown; inputs: unknown[] }>;
    invokeFunction(context: unknown, inputs: unknown[], callback: Callback): Promise<unknown>;
    getResponse(context: unknown, result: unknown): Promise<{ returnValue?: TypedData | null }>;
  };
}

/** What the app has told the host through `@azure/functions-core`. */
export interface Registry {
  model?: ProgrammingModel;
  functions: { metadata: FunctionMetadata; callback: Callback }[];
  hooks: Record<"appStart" | "appTerminate" | "preInvocation" | "postInvocation" | "log", Set<Callback>>;
  /** Set once the app has started; no function may be registered after that. */
  sealed: boolean;
}

class Disposable {
  readonly dispose: () => void;

  constructor(dispose: () => void) {
    this.dispose = dispose;
  }
}

/** Answers `require("@azure/functions-core")`. Call it before loading the app: the library looks only once. */
export function installCore(log: HostLog): Registry {
  const registry: Registry = {
    functions: [],
    hooks: {
      appStart: new Set(),
      appTerminate: new Set(),
      preInvocation: new Set(),
      postInvocation: new Set(),
      log: new Set(),
    },
    sealed: false,
  };
  const core = coreApi(registry, log);
  Module.prototype.require = new Proxy(Reflect.get(Module.prototype, "require"), {
    apply: (original, module, args: [string]) =>
      args[0] === "@azure/functions-core" ? core : Reflect.apply(original, module, args),
  });
  return registry;
}

function coreApi(registry: Registry, log: HostLog): object {
  return {
    version: "3.10.0",
    hostVersion: "4.1036.0",
    Disposable,
    setProgrammingModel: (model: ProgrammingModel) => void (registry.model = model),
    getProgrammingModel: () => registry.model,
    log: (level: Level, _category: string, message: string) => log({ level, category: "Worker", message }),
    registerFunction(metadata: FunctionMetadata, callback: Callback): Disposable {
      if (registry.sealed) throw new Error(`Function ${metadata.name} was registered after the app had started`);
      if (registry.functions.some((other) => other.metadata.name.toLowerCase() === metadata.name.toLowerCase())) {
        throw new Error(`Function ${metadata.name} is registered twice`);
      }
      const registration = { metadata, callback };
      registry.functions.push(registration);
      return new Disposable(() => {
        registry.functions = registry.functions.filter((other) => other !== registration);
      });
    },
    registerHook(name: string, callback: Callback): Disposable {
      if (!Object.hasOwn(registry.hooks, name)) throw new RangeError(`There is no hook named ${name}`);
      const hooks = registry.hooks[name as keyof Registry["hooks"]];
      hooks.add(callback);
      return new Disposable(() => hooks.delete(callback));
    },
  };
}
