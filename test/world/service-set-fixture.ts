// A world with one ServiceSet.
import { expect } from "vitest";
import { RUNNER_ROWS } from "../../shared/state/rows.ts";
import { prefixed } from "../support/services.ts";
import { type Block, TestWorld } from "../support/world.ts";

export const CLASS = { loadBalancerClass: "berth.dev/azure" };
const FOREIGN = "example.com/slow";
export const SET = "default/shop";

export class Shop extends TestWorld {
  readonly sets = this.cluster.sets;

  /** One LoadBalancer, `web`, unless `more` says otherwise. */
  declare(spec: object = {}, { annotations = {}, retry = "", ...more }: any = {}) {
    const template = {
      name: "front",
      metadata: { annotations: prefixed(annotations) },
      spec: { type: "LoadBalancer", ports: [{ name: "http", port: 80 }], ...spec },
    };
    this.sets.applySet({
      metadata: { name: "shop", annotations: { "berth.dev/retry": retry } },
      spec: { templates: [template], services: [{ name: "web", template: "front" }], ...more },
    });
  }

  async edit(spec?: object, more?: object) {
    this.declare(spec, more);
    await this.settle();
  }

  get verdict() {
    const [ready] = this.sets.getSet(SET)?.status?.conditions ?? [];
    return `${ready?.reason}: ${ready?.message}`;
  }

  sent(method: string) {
    return this.clusterWrites.filter((call) => call.method === method);
  }

  finalize(name: string, present: boolean) {
    const live = this.live(name);
    const finalizers = (live.metadata.finalizers ?? []).filter((one: string) => one !== FOREIGN);
    if (present) finalizers.push(FOREIGN);
    this.cluster.store({ ...live, metadata: { ...live.metadata, finalizers } });
  }

  async expectQuiet() {
    const count = () => [this.writes().length, this.clusterWrites.length];
    const before = count();
    await this.runFor(130);
    expect(count()).toEqual(before);
    expect(this.sets.earlyCreates).toBe(0);
    expect(this.state().sets.size).toBe(0);
  }

  expectNothingLeft() {
    expect(this.cluster.services.size).toBe(0);
    expect(this.view()).toEqual({});
    expect([this.state().services.size, this.state().sets.size]).toEqual([0, 0]);
    expect(this.store.rows("test", RUNNER_ROWS).filter(({ key }) => /Set|confirm/.test(key))).toEqual([]);
  }
}

export async function shop(more: object = {}, block: Block = {}) {
  const world = new Shop(block);
  await world.edit({}, more);
  expect(world.verdict).toMatch(/^Ready/);
  const { uid } = world.live("web").metadata;
  return { world, uid, address: world.address("web"), place: world.place("web") };
}

/** A recreation whose old Service is held up by somebody's finalizer. */
export async function blocked(block?: Block) {
  const before = await shop({}, block);
  before.world.finalize("web", true);
  await before.world.edit(CLASS);
  expect(before.world.live("web").metadata).toMatchObject({
    finalizers: [FOREIGN],
    deletionTimestamp: expect.any(String),
  });
  return before;
}
