// What simulated users do, and which promises each edit releases Berth from.
import { ingressOf, SERVICE_NAME_LABEL, splitName } from "../../shared/kubernetes/objects.ts";
import type { Actor, Scene } from "./scene.ts";
import { declare, delayDeletion } from "./sets.ts";
import { manifestOf, somePorts, type Wish } from "./wish.ts";

interface Edit {
  change: (wish: Wish, scene: Scene, actor: Actor) => Partial<Wish>;
  /** What it may rightly change. A bad edit changes nothing, and neither do some good ones. */
  frees: ("place" | "address" | "traffic")[];
}

const EDITS: Record<string, Edit> = {
  flip: { change: ({ internal }) => ({ internal: !internal, pin: undefined }), frees: ["address", "traffic"] },
  ports: { change: (_, { dice }) => ({ ports: somePorts(dice) }), frees: ["traffic"] },
  policy: { change: ({ local }) => ({ local: !local }), frees: ["traffic"] },
  families: { change: ({ dual }) => ({ dual: !dual }), frees: ["traffic"] },
  floating: { change: ({ nodePorts }) => ({ nodePorts: !nodePorts }), frees: ["traffic"] },
  subnet: { change: ({ subnet }) => ({ subnet: !subnet, pin: undefined, dual: false }), frees: ["address", "traffic"] },
  sources: {
    change: (_, { dice }) => ({ ranges: dice.chance(0.6), tag: dice.chance(0.3), deny: dice.chance(0.5) }),
    frees: ["traffic"],
  },
  timeout: { change: (_, { dice }) => ({ timeout: dice.between(4, 30) }), frees: [] },
  label: {
    change: (_, { dice }, { site, name }) => ({ label: `${site}-${name.replace("/", "-")}-${dice.between(1, 2)}` }),
    frees: [],
  },
  move: {
    change: (_, { dice }, { site }) => ({
      configuration: dice.chance(0.8) ? `${site}${dice.between(1, 2)}` : undefined,
    }),
    frees: ["place", "traffic"],
  },
  relabel: { change: ({ gold }) => ({ gold: !gold }), frees: ["place", "traffic"] },
  share: { change: share, frees: ["place", "address", "traffic"] },
  pin: { change: pin, frees: ["place", "address", "traffic"] },
  retain: { change: ({ retain }) => ({ retain: !retain }), frees: [] },
  pause: { change: ({ paused }) => ({ paused: !paused }), frees: [] },
  retry: { change: ({ retry = 0 }) => ({ retry: retry + 1 }), frees: [] },
  type: { change: ({ clusterIp }) => ({ clusterIp: !clusterIp }), frees: ["place", "address", "traffic"] },
  mistake: {
    change: (_, { dice }) => ({
      mistake: dice.pick(["timeout", "internal", "port", "port", "subnet", "range", "tag"] as const),
    }),
    frees: [],
  },
  fix: { change: () => ({ mistake: undefined }), frees: [] },
};

const NAMES = [...Object.keys(EDITS), "flip", "flip", "move", "move", "share", "mistake"];

function share(_: Wish, scene: Scene, actor: Actor): Partial<Wish> {
  const others = scene.actors.filter(
    (other) => other !== actor && other.site === actor.site && other.served !== undefined,
  );
  const owner = others.length > 0 ? scene.dice.pick(others) : undefined;
  if (owner?.served === undefined) return { pin: undefined };
  scene.shared.add(actor).add(owner);
  const { internal, subnet } = owner.served.wish;
  return {
    pin: owner.served.addresses.find((address) => !address.includes(":")),
    internal,
    subnet,
    ports: somePorts(scene.dice),
  };
}

function pin({ internal, subnet, pin: pinned }: Wish, scene: Scene, actor: Actor): Partial<Wish> {
  if (pinned !== undefined || (!internal && actor.site !== "a")) return { pin: undefined };
  scene.shared.add(actor);
  return {
    pin: internal
      ? `10.${subnet ? 225 : 224}.0.${(actor.site === "a" ? 100 : 110) + scene.dice.between(0, 1)}`
      : scene.foreign.address,
  };
}

export function free(actor: Actor, frees: Edit["frees"] = ["place", "address", "traffic"]): void {
  actor.mayMove ||= frees.includes("place");
  actor.mayChangeAddress ||= frees.includes("address");
  actor.mayGoDown ||= frees.includes("traffic");
}

export function submit(scene: Scene, actor: Actor, wish: Wish | undefined, why: string): void {
  // The second subnet has no IPv6.
  actor.wish = wish?.internal && wish.subnet ? { ...wish, dual: false } : wish;
  scene.tell(
    `${actor.site} ${actor.name}: ${why} ${JSON.stringify(actor.wish, (_, value: unknown) => value || undefined) ?? ""}`,
  );
  if (actor.wish !== undefined) actor.history.push(actor.wish);
  if (actor.declared) declare(actor);
  else if (actor.wish === undefined) actor.cluster.deleteService(actor.name);
  else if (!actor.cluster.services.get(actor.name)?.metadata.deletionTimestamp)
    actor.cluster.applyService(manifestOf(actor.name, actor.wish, actor.withClass));
}

export function create(scene: Scene, actor: Actor): void {
  const { dice } = scene;
  const sources = dice.chance(0.3) ? { ranges: true, deny: dice.chance(0.6) } : {};
  scene.count("edit: create");
  submit(
    scene,
    actor,
    { ports: somePorts(dice), internal: dice.chance(0.45), local: dice.chance(0.2), ...sources },
    "create",
  );
}

export function editSomething(scene: Scene): void {
  const { dice } = scene;
  const actor = dice.pick(scene.actors);
  const { wish } = actor;
  if (dice.chance(0.15)) return editNodes(scene, actor);
  if (wish === undefined) return create(scene, actor);
  if (dice.chance(0.1)) {
    free(actor);
    actor.recreations++;
    scene.count("edit: delete");
    return submit(scene, actor, undefined, "delete");
  }
  if (actor.declared && dice.chance(0.35)) {
    actor.recreations++;
    free(actor, ["traffic"]);
    if (dice.chance(0.5)) delayDeletion(scene, actor);
    scene.count("edit: recreation");
    return submit(scene, actor, { ...wish }, "recreation");
  }
  const name = dice.pick(NAMES);
  const { change, frees } = EDITS[name]!;
  const next = { ...wish, ...change(wish, scene, actor) };
  free(actor, frees);
  // A source that cannot be read closes the Service, as it should.
  if ([wish.mistake, next.mistake].some((mistake) => mistake === "range" || mistake === "tag"))
    free(actor, ["traffic"]);
  scene.count(`edit: ${name}`);
  submit(scene, actor, next, name);
}

function editNodes(scene: Scene, { cluster, site, name }: Actor): void {
  const { dice, world } = scene;
  const n = dice.between(3, 5);
  const host = `${site === "a" ? 1 : 2}${n}`;
  const live = cluster.services.get(name);
  const what = dice.pick(["node", "node", "endpoints", "status"] as const);
  scene.count(`edit: ${what}`);
  scene.tell(`${site}: ${what} ${what === "node" ? n : name}`);
  if (what === "status" && live) cluster.annotate(name, { "example.com/seen": String(ingressOf(live).length + n) });
  if (what === "node" && cluster.nodes.has(`node-${n}`)) cluster.deleteNode(`node-${n}`);
  else if (what === "node")
    cluster.applyNode(
      world.node({
        name: `node-${n}`,
        pool: dice.pick(["system", "user", "other"]),
        ips: [`10.224.202.${host}`, `fd00:224::ca:${host}`],
      }),
    );
  const { namespace, name: service } = splitName(name);
  const endpoints = [{ nodeName: `node-${dice.between(0, 2)}` }, { nodeName: `node-${n}` }];
  if (what === "endpoints")
    cluster.applySlice({
      metadata: { namespace, name: service, labels: { [SERVICE_NAME_LABEL]: service } },
      endpoints,
    });
}
