import { expect, test } from "vitest";
import { task } from "../../shared/state/tasks.ts";
import {
  addressesOf,
  azureNameOf,
  endpointSlice,
  example,
  INTERNAL,
  readinessOf,
  reasonIs,
  serve,
  served,
  service,
} from "../support/services.ts";
import { sharedStack } from "../support/stack.ts";

const stack = await sharedStack();
const { kube, arm, azure } = stack;
const BALANCERS = ["lb1", "lb1-internal", "lb2", "lb2-internal"];
const ONLY_LB1 = { "azure-load-balancer-configurations": "lb1" };

const configIn = (path, timing = {}) => ({ azure: example(path)[0].clusters[0].azure, timing });
const step = (name) => example(`placement/${name}.yaml`)[0];
const writesToLb2 = () => stack.armWrites().filter(({ name }) => name.startsWith("lb2"));

function homesOf(live) {
  const holds = ({ frontends = [] }) => frontends.some(({ name }) => name === azureNameOf(live));
  return (azure().loadBalancers ?? []).filter(holds).map(({ name }) => name);
}

function reconcileAll(...names) {
  const tasks = [...names.map((name) => task("service", `default/${name}`)), task("placement"), task("drift")];
  return stack.reconcile(...tasks, task("firewall"), ...BALANCERS.map((name) => task("balancer", name)));
}

async function places() {
  const { services, backends } = await stack.state();
  return {
    services: Object.fromEntries([...services].map(([name, { assignment }]) => [name, assignment?.configuration])),
    nodes: Object.fromEntries(Object.entries(backends?.nodes ?? {}).map(([name, node]) => [name, node.configuration])),
  };
}

test.each([
  { from: "lb1", to: "lb1-internal", before: {}, after: INTERNAL },
  { from: "lb1-internal", to: "lb1", before: INTERNAL, after: {} },
])(
  "a Service flipped from $from stays on $to, through reconciles and a restart (F1)",
  async ({ from, to, before, after }) => {
    await stack.reset({ config: configIn("berth.yaml") });
    const web = await serve(kube, service("web", { annotations: before }), from);
    // With a neighbour on the new side, a fresh choice would fall on the empty lb2.
    await serve(kube, service("neighbour", { annotations: { ...after, ...ONLY_LB1 } }), to);

    const flipped = await serve(kube, service("web", { annotations: after }), to);

    await expect.poll(() => azure().loadBalancers.map(({ name }) => name)).toEqual([to]);
    await expect.poll(() => JSON.stringify(azure())).not.toContain(`"${addressesOf(web)[0]}"`);
    await reconcileAll("web");
    const writes = stack.armWrites().length;
    await reconcileAll("web");
    await stack.killHosts();
    await reconcileAll("web");

    expect(homesOf(web)).toEqual([to]);
    expect(addressesOf(await served(kube, web, to))).toEqual(addressesOf(flipped));
    expect(stack.armWrites().slice(writes)).toEqual([]);
    expect(writesToLb2()).toEqual([]);
  },
);

test("a flip that Azure refuses keeps serving, and ends on the same configuration after a restart", async () => {
  await stack.reset({ config: configIn("berth.yaml", { backoffMaxSeconds: 1 }) });
  const web = await serve(kube, service("web"), "lb1");
  const before = azure();
  const when = ({ kind, name }) => kind === "write" && name === "lb1-internal";
  const fault = arm.inject({ when, refuse: { status: 400, code: "SubnetIsFull" } });

  await kube.apply(service("web", { annotations: INTERNAL }));
  await reasonIs(kube, web, "AzureRejected", `Still serving at ${addressesOf(web)[0]}.`);
  await stack.killHosts();
  const { fired } = fault;
  await expect.poll(() => fault.fired).toBeGreaterThan(fired);

  expect(azure()).toEqual(before);
  expect(addressesOf(await kube.get(web))).toEqual(addressesOf(web));
  fault.remove();
  await served(kube, web, "lb1-internal");
  await expect.poll(azure).toEqual({ loadBalancers: [expect.objectContaining({ name: "lb1-internal" })] });
  expect(writesToLb2()).toEqual([]);
});

test(
  "a flip and a move end in the right place, though the host is killed after every write",
  { timeout: 240_000 },
  async ({ onTestFinished }) => {
    await stack.reset({ config: configIn("placement/berth.yaml", { leaseSeconds: 2, resyncSeconds: 1 }) });
    const shop = await serve(kube, step("1-create"), "lb1");
    const restarts = [];
    onTestFinished(arm.onWrite(() => restarts.push(stack.killHosts())));
    const endsOn = async (name, addresses) => {
      await expect.poll(azure, { timeout: 100_000 }).toEqual({
        loadBalancers: [expect.objectContaining({ name, pools: [{ name: "kubernetes", addresses }] })],
      });
      const live = await served(kube, shop, name);
      expect(azure().loadBalancers).toMatchObject([
        { frontends: [{ address: addressesOf(live)[0] }], rules: [{}, {}] },
      ]);
      await Promise.all(restarts);
      return addressesOf(live);
    };
    const everyNode = ["10.224.200.10", "10.224.200.11", "10.224.200.12"];

    await kube.apply(step("2-flip"));
    const flipped = await endsOn("lb1-internal", everyNode);
    expect(restarts.length).toBeGreaterThanOrEqual(5);
    expect(writesToLb2()).toEqual([]);

    await kube.apply(step("4-move"));
    expect(await endsOn("lb2-internal", everyNode)).toEqual(flipped);
    expect(restarts.length).toBeGreaterThanOrEqual(8);
    await expect
      .poll(async () => Object.keys((await stack.state()).services.get("default/shop").balancers))
      .toEqual(["lb2-internal"]);
  },
);

test("a Service with no room says why, and is placed once a move makes room", async () => {
  await stack.reset({ config: configIn("placement/berth.yaml") });
  await serve(kube, step("1-create"), "lb1");
  const flipped = await serve(kube, step("2-flip"), "lb1-internal");

  const mail = await kube.apply(step("3-no-room"));
  await reasonIs(kube, mail, "Unplaceable", "lb1: no room within maxRules; lb2: serviceLabelSelector does not match");
  const moved = await serve(kube, step("4-move"), "lb2-internal");

  expect(addressesOf(moved)).toEqual(addressesOf(flipped));
  await served(kube, mail, "lb1");
});

test("nothing moves on a restart with Services pending (F3), nor when the table is lost", async () => {
  await stack.reset({ config: configIn("berth.yaml", { backoffMaxSeconds: 1 }) });
  const manifests = ["a", "b", "c", "d"].map((name, i) => service(name, { annotations: i < 2 ? {} : INTERNAL }));
  const placed = await Promise.all(manifests.map((manifest) => serve(kube, manifest)));
  await stack.reconcile();
  const first = await places();
  expect(new Set(Object.values(first.services))).toEqual(new Set(["lb1", "lb2"]));

  const fault = arm.inject({ when: ({ kind }) => kind === "write", refuse: { status: 503 } });
  const pending = await Promise.all(["e", "f"].map((name) => kube.create(service(name))));
  await expect.poll(() => fault.fired).toBeGreaterThan(0);
  await stack.killHosts();
  fault.remove();
  for (const live of pending) placed.push(await served(kube, live));
  await stack.reconcile();
  const second = await places();
  expect(second).toMatchObject(first);

  await stack.stopHosts(0);
  const [writes, view] = [stack.armWrites().length, azure()];
  await stack.emptyTable();
  await stack.startHosts();

  await expect.poll(places).toEqual(second);
  await reconcileAll("a", "b", "c", "d", "e", "f");
  expect(stack.armWrites().slice(writes)).toEqual([]);
  expect(azure()).toEqual(view);
  for (const was of placed) {
    const live = await kube.get(was);
    expect([addressesOf(live), readinessOf(live)]).toEqual([addressesOf(was), readinessOf(was)]);
  }
});

test("a Local Service's pool holds the nodes of all its EndpointSlices, and follows them (F14)", async () => {
  await stack.reset({ config: configIn("berth.yaml", { resyncSeconds: 3600 }) });
  const members = () => azure().loadBalancers[0].pools.find(({ name }) => name === "default-web")?.addresses;
  await kube.create(endpointSlice("web-1", "web", { "node-0": true }));
  const second = await kube.create(endpointSlice("web-2", "web", { "node-2": true }));
  await kube.create(endpointSlice("other-1", "other", { "node-1": true }));

  await serve(kube, service("web", { externalTrafficPolicy: "Local" }), "lb1");
  expect(members()).toEqual(["10.224.200.10", "10.224.200.12"]);

  await kube.apply(endpointSlice("web-1", "web", { "node-1": true }));
  await expect.poll(members).toEqual(["10.224.200.11", "10.224.200.12"]);
  await kube.delete(second);
  await expect.poll(members).toEqual(["10.224.200.11"]);
});
