// One seed, from an empty cluster through edits and faults to convergence, silence and an empty Azure again.
import { readyConditionOf } from "../../shared/kubernetes/objects.ts";
import type { Message } from "../../shared/state/tasks.ts";
import { messageOf } from "../../shared/util/text.ts";
import type { InjectedFault } from "../arm/simulator.ts";
import type { WorldOptions } from "../memory/world.ts";
import { create, editSomething, free, submit } from "./edits.ts";
import { rejectPoison, startFaults } from "./faults.ts";
import { leaked, unsettled } from "./outcome.ts";
import { Broken, must, watchPromises } from "./promises.ts";
import { Scene, TIMING } from "./scene.ts";
import { traceOf } from "./trace.ts";

export interface Result {
  seed: number;
  /** How often each edit was made and each fault fired. */
  counts: Map<string, number>;
  /** The broken promise, and the trace that led to it. */
  failure?: string;
}

export interface SimulationOptions {
  /** Other steps than the real ones, to show that the checks notice. */
  steps?: WorldOptions["steps"];
  traceLines?: number;
}

export async function simulate(seed: number, { steps, traceLines = 40 }: SimulationOptions = {}): Promise<Result> {
  const scene = new Scene(seed, steps);
  try {
    await play(scene);
    const bug = scene.world.logs.find(({ fields }) => fields.stack);
    must(!bug, "of sound code", String(bug?.fields.stack));
    return { seed, counts: scene.counts };
  } catch (error) {
    const cause = error instanceof Broken || !(error instanceof Error) ? messageOf(error) : error.stack;
    return { seed, counts: scene.counts, failure: `Seed ${seed}: ${cause}\n${traceOf(scene, traceLines)}` };
  } finally {
    scene.world.stop();
  }
}

async function play(scene: Scene): Promise<void> {
  const { world, dice, actors } = scene;
  world.watch = watchPromises(scene);
  const poison = rejectPoison(scene);
  for (const actor of actors) if (dice.chance(0.6)) create(scene, actor);
  await world.runFor(dice.pick([0, 12, 12]));

  const stopFaults = dice.chance(0.1) ? stopSweeps(scene) : startFaults(scene);
  for (let edits = dice.between(4, 14); edits > 0; edits--) {
    editSomething(scene);
    await world.runFor(dice.pick([0, 0.1, 1, 2, 5, 15]) * (0.5 + dice.random()));
  }
  scene.tell("faults and edits stop");
  await stopFaults();
  await converge(scene, unsettled);
  await checkBackoff(scene, poison);

  for (const actor of actors.filter(({ wish }) => wish?.mistake ?? wish?.paused)) {
    free(actor, ["traffic"]);
    submit(scene, actor, { ...actor.wish!, mistake: undefined, paused: false }, "fix");
  }
  await converge(scene, unsettled);
  await checkSilence(scene);

  for (const actor of actors) {
    free(actor);
    submit(scene, actor, undefined, "delete");
  }
  await converge(scene, leaked);
}

/** With no fault, every wake arrives, so nothing may have to wait for a sweep. */
function stopSweeps(scene: Scene): () => Promise<void> {
  const { world } = scene;
  const normal = world.route;
  world.route = (channel, body) =>
    (body as Partial<Message>).tasks?.[0]?.step === "sweep" ? [] : normal(channel, body);
  scene.tell("no faults, and no sweeps");
  scene.count("calm: no faults, and no sweeps");
  return async () => {
    await converge(scene, unsettled);
    world.route = normal;
  };
}

async function converge(scene: Scene, problemIn: (scene: Scene) => string | undefined): Promise<void> {
  // Long enough for a dead host's messages to come back, and for the watch on a stalled worker to end.
  const deadline = scene.world.clock.now() + 800_000;
  for (;;) {
    // A user whose Service was still being deleted when they applied it again tries once more.
    for (const actor of scene.actors)
      if (actor.wish && !actor.declared && !actor.cluster.services.has(actor.name))
        submit(scene, actor, actor.wish, "create again");
    await scene.world.runFor(8);
    const problem = problemIn(scene);
    if (problem === undefined) return;
    must(scene.world.clock.now() < deadline, "6", problem);
  }
}

/** While Azure rejects a Service, events about it must not bring its attempts forward. */
async function checkBackoff(scene: Scene, poison: InjectedFault): Promise<void> {
  const { world } = scene;
  const culprits = scene.actors.filter(
    ({ wish, history }) => wish && history.some(({ mistake }) => mistake === "port"),
  );
  if (!culprits.some(({ wish }) => wish?.mistake === "port")) return;
  await world.runFor(2 * TIMING.backoffMaxSeconds);
  const before = poison.fired;
  for (let second = 0; second < TIMING.backoffMaxSeconds; second++) {
    for (const { cluster, name } of culprits) cluster.annotate(name, { "example.com/churn": String(second) });
    await world.runFor(1);
  }
  const attempts = poison.fired - before;
  // A lost table can leave the rejected content as all that is known, and then every write carries it.
  must(
    attempts <= 6 * culprits.length || scene.tableLost,
    "3",
    `${attempts} rejected writes within one backoff ceiling`,
  );
}

async function checkSilence(scene: Scene): Promise<void> {
  const { world } = scene;
  const retrying = (): boolean =>
    scene.actors.some(({ cluster, name }) =>
      /AzureRejected|AddressNotFound|AddressInUse|PortConflict|Unplaceable|PolicyViolation/.test(
        cluster.services.has(name) ? (readyConditionOf(cluster.services.get(name)!)?.reason ?? "") : "",
      ),
    );
  // Stragglers, such as an expiring hold or a late worker, may each break the silence once.
  for (let tries = 0; ; tries++) {
    const from = { azure: world.arm.requests.length, cluster: world.clusterWrites.length };
    await world.runFor(TIMING.driftSeconds + 5);
    const writes = [
      ...world.arm.requests
        .slice(from.azure)
        .filter(({ kind }) => kind === "write")
        .map(({ name }) => name),
      ...world.clusterWrites.slice(from.cluster).map(({ method }) => method),
    ];
    if (writes.length === 0 || retrying()) return converge(scene, unsettled);
    must(tries < 3, "6", `it does not go quiet: ${writes.join(", ")}`);
  }
}
