// One Functions host process on the virtual clock. Each call that it makes to storage, the cluster or ARM can be
// delayed, made to fail, or interrupted by a crash.
import type { ArmRequest, ArmResponse } from "../../shared/adapters/arm-transport.ts";
import { armCloud } from "../../shared/adapters/cloud.ts";
import type { Config } from "../../shared/config/config.ts";
import { type Controller, createController } from "../../shared/controller/controller.ts";
import type { STEPS } from "../../shared/controller/steps.ts";
import type { Cluster, Log, Queue, Store } from "../../shared/ports.ts";
import { clone } from "../arm/json.ts";
import type { ArmSimulator } from "../arm/simulator.ts";
import type { VirtualClock } from "./clock.ts";
import type { SeededRandom } from "./random.ts";

const CALLER = "berth";

export interface Call {
  port: "store" | "queue" | "cluster" | "arm";
  method: string;
  args: unknown[];
  isWrite: boolean;
  /** The cluster that the call is made for. Undefined for the store and the queue. */
  cluster: string | undefined;
}

/** `stall` holds the call for that many milliseconds; `answer` replaces its result. */
export type Effect = "crash" | { stall: number } | { error: Error } | { answer: unknown } | undefined;

export type Interceptor = (call: Call, phase: "before" | "after") => Effect;

export interface LogLine {
  at: number;
  level: string;
  message: string;
  fields: Record<string, unknown>;
}

/** Everything outside a host's process. All hosts share it, and it outlives their crashes. */
export interface HostEnvironment {
  readonly config: Config;
  readonly steps: typeof STEPS;
  readonly filtersEchoes: boolean;
  readonly clock: VirtualClock;
  readonly rng: SeededRandom;
  readonly arm: ArmSimulator;
  readonly store: Store;
  readonly queue: Queue;
  readonly logs: LogLine[];
  readonly intercept: Interceptor | undefined;
  /** The cluster that this name's kubeconfig leads to. */
  reach(name: string): Cluster;
  /** Called after each write that was carried out. */
  wrote(call: Call): void;
  crash(host: Host): void;
}

const READS = /^(get|list|identity|GET|check|dryRun)/;
const never = (): Promise<never> => new Promise(() => {});

export class Host {
  readonly controller: Controller;
  alive = true;
  readonly #environment: HostEnvironment;

  constructor(environment: HostEnvironment) {
    this.#environment = environment;
    const { config, clock, rng } = environment;
    const clusterClients = config.clusters.map((cluster) => {
      const transport = (request: ArmRequest): Promise<ArmResponse> =>
        this.#call(
          {
            port: "arm",
            method: request.method,
            args: [request],
            isWrite: request.method !== "GET",
            cluster: cluster.name,
          },
          async () => this.#sendToArm(request),
        );
      return {
        config: cluster,
        cluster: this.#wrap("cluster", () => environment.reach(cluster.name), cluster.name),
        cloud: armCloud(transport, cluster.azure, clock),
      };
    });
    this.controller = createController({
      config,
      clusters: clusterClients,
      store: this.#wrap("store", () => environment.store),
      queue: this.#wrap("queue", () => environment.queue),
      clock,
      random: rng.random,
      log: this.#log({}),
      steps: environment.steps,
      clientId: environment.filtersEchoes ? CALLER : undefined,
    });
  }

  #sendToArm({ headers, body, ...request }: ArmRequest): ArmResponse {
    const { arm, clock } = this.#environment;
    const response = arm.handle({
      ...request,
      body: clone(body),
      headers: { ...headers, authorization: `Bearer ${CALLER}` },
    });
    if (request.method !== "GET") clock.after(arm.latencyMs, () => arm.advance());
    if (response.lost) throw new Error("socket hang up");
    return response;
  }

  #wrap<T extends object>(port: Call["port"], target: () => T, cluster?: string): T {
    return new Proxy({} as T, {
      get: (_, method: string) => {
        const member = (): unknown => Reflect.get(target(), method);
        if (typeof member() === "object") return this.#wrap(port, member as () => object, cluster);
        return (...args: unknown[]) =>
          this.#call({ port, method, args, isWrite: !READS.test(method), cluster }, () =>
            Reflect.apply(member() as () => Promise<unknown>, target(), args),
          );
      },
    });
  }

  async #call<T>(call: Call, perform: () => Promise<T>): Promise<T> {
    const { clock, rng } = this.#environment;
    await clock.sleep(rng.between(1, call.port === "arm" ? 40 : 12));
    const instead = await this.#applyEffect(call, "before");
    if (instead !== undefined) return instead.answer as T;
    const result = await perform();
    if (call.isWrite) this.#environment.wrote(call);
    await this.#applyEffect(call, "after");
    return result;
  }

  async #applyEffect(call: Call, phase: "before" | "after"): Promise<{ answer: unknown } | undefined> {
    if (!this.alive) return never();
    const effect = this.#environment.intercept?.(call, phase);
    if (effect === "crash") this.#environment.crash(this);
    else if (effect === undefined || "answer" in effect) return effect;
    else if ("error" in effect) throw effect.error;
    else await this.#environment.clock.sleep(effect.stall);
    return this.alive ? undefined : never();
  }

  #log(bound: object): Log {
    const { logs, clock } = this.#environment;
    const at =
      (level: string) =>
      (fields: object, message: string): void => {
        logs.push({ at: clock.now(), level, message, fields: { ...bound, ...fields } });
      };
    return {
      debug: at("debug"),
      info: at("info"),
      warn: at("warn"),
      error: at("error"),
      child: (fields) => this.#log({ ...bound, ...fields }),
    };
  }
}
