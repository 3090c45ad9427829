// The operator's view of the in-memory world. Azure answers at once, and waiting moves the world's clock.
import { armCloud } from "../../shared/adapters/cloud.ts";
import { MemoryStore } from "../../shared/adapters/memory-store.ts";
import type { TestWorld } from "../support/world.ts";

export function operatorOf(world: TestWorld, { withStorage = true } = {}) {
  const config = world.config.clusters[0]!;
  const clock = { now: world.clock.now, sleep: (ms: number) => world.runFor(ms / 1000) };
  const transport = async ({ headers, ...request }: any): Promise<any> =>
    world.arm.handle({ ...request, headers: { ...headers, authorization: "Bearer operator" } });
  const clients: any = { config, cluster: world.cluster, cloud: armCloud(transport, config.azure, clock) };
  const storage = { store: world.store, queue: world.queue, hasTable: async () => true, queueLength: async () => 0 };
  const operator = {
    timing: world.config.timing,
    clusters: [clients],
    storage: withStorage ? storage : undefined,
    clock,
    scratch: () => new MemoryStore(),
  };
  return [operator, clients] as const;
}
