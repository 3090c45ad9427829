// In beside mode, AKS's own load balancers use some of each node's 300 rules.
import { expect, test } from "vitest";
import { answerStatus, readStatus } from "../../shared/operator/commands/inspect.ts";
import { plan } from "../../shared/operator/commands/plan.ts";
import { readManifest } from "../../shared/operator/views/manifests.ts";
import { ClusterError } from "../../shared/ports.ts";
import { operatorOf } from "../cli/world-operator.ts";
import { aksNode, aksWorld, nicOf, NODE_GROUP, NODES, VNET } from "../support/aks.ts";
import { port, service } from "../support/services.ts";
import { AZURE, idOf, type TestWorld, TWO } from "../support/world.ts";

const DRIFT_PASS = 320;
const berths = (name: string, ports: number) =>
  service(name, { loadBalancerClass: "berth.dev/azure", ports: Array.from({ length: ports }, (_, i) => port(80 + i)) });
const viewOf = async (world) => (await readStatus(operatorOf(world)[0] as any)).clusters[0]!;
const counted = async (world) => (await viewOf(world)).configurations.map(({ otherRules }) => otherRules);
const rejected = (world: TestWorld) =>
  world
    .writes()
    .filter(({ status }) => status >= 400)
    .map(({ code }) => code);
const isNodeGroupList = ({ kind, path }) => kind !== "write" && path.includes(NODE_GROUP.toLowerCase());

/** A load balancer of AKS's with one pool, whose members are the nodes' NICs or their addresses. */
function putBalancer(world: TestWorld, name: string, rules: number, options: any = {}) {
  const { nodes = NODES, by = "nic", group = NODE_GROUP, network = VNET, natRules = [] } = options;
  const id = idOf(`loadBalancers/${name}`, group);
  const pool = `${id}/backendAddressPools/kubernetes`;
  const frontendIPConfiguration = { id: `${id}/frontendIPConfigurations/front` };
  const rule = (number: number, target: object) => ({
    name: `rule-${number}`,
    properties: { protocol: "Tcp", frontendPort: number, backendPort: number, frontendIPConfiguration, ...target },
  });
  world.arm.put(id, {
    location: "eastus",
    sku: { name: "Standard" },
    properties: {
      frontendIPConfigurations: [{ name: "front", properties: { subnet: { id: `${network}/subnets/nodes` } } }],
      backendAddressPools: [{ name: "kubernetes", properties: {} }],
      loadBalancingRules: Array.from({ length: rules }, (_, i) => rule(1000 + i, { backendAddressPool: { id: pool } })),
      inboundNatRules: natRules.map((nic, i) => rule(50_000 + i, { backendIPConfiguration: { id: nic } })),
    },
  });
  if (by === "address") {
    const members = nodes.map((node) => ({ name: node.name, properties: { ipAddress: node.ips[0] } }));
    world.arm.put(pool, { properties: { virtualNetwork: { id: network }, loadBalancerBackendAddresses: members } });
    return;
  }
  const nics = nodes.map((node) => `${options.nicOf?.(node) ?? nicOf(node)}/ipConfigurations/ipconfig1`);
  for (const [i, nic] of nics.entries()) world.arm.setNicAddress(nic, VNET, nodes[i].ips[0]);
  world.arm.setNicMembers(pool, nics);
}

test.each(["nic", "address"])("from the first Service on, only what fits beside pools by %s is sent", async (by) => {
  const world = aksWorld();
  putBalancer(world, "kubernetes", 200, { by });
  putBalancer(world, "kubernetes-internal", 90, { by });
  await world.apply(berths("big", 11), berths("web", 10));
  expect([world.place("web"), rejected(world)]).toEqual(["berth", []]);
  expect(world.says("big")).toMatch(/^Unplaceable: .*no room within maxRules, which also counts other load balancers'/);

  const { configurations, problems } = await viewOf(world);
  expect(configurations).toMatchObject([{ rules: 300, otherRules: 290 }]);
  expect(problems.find(({ subject }) => subject === "configuration berth")!.message).toBe(
    "It has 300 of its 300 rules. That includes 290 on its nodes from kubernetes, kubernetes-internal, which Berth does not manage.",
  );
  const { body } = await answerStatus(operatorOf(world)[0] as any, { format: "prometheus", accept: null });
  expect(body).toContain('berth_configuration_other_rules{cluster="test",configuration="berth"} 290\n');

  world.arm.setNicMembers(idOf("loadBalancers/kubernetes/backendAddressPools/kubernetes", NODE_GROUP), []);
  world.arm.remove(idOf("loadBalancers/kubernetes", NODE_GROUP));
  await world.runFor(DRIFT_PASS);
  expect([world.place("big"), (await viewOf(world)).problems]).toEqual(["berth", []]);
});

test("until the next drift pass, it is Azure that refuses what AKS's new rules leave no room for", async () => {
  const world = aksWorld();
  await world.apply(berths("web", 1));
  putBalancer(world, "kubernetes", 295);
  await world.apply(berths("late", 5));
  expect(world.says("late")).toMatch(/^AzureRejected: .*LoadBalancerRuleCountLimitReachedForNic/);
});

test("a rise past maxRules is reported, and takes no Service's place, even if the table is lost", async () => {
  const world = aksWorld({ configurations: [{ ...TWO[0], maxRules: 20 }] });
  await world.apply(berths("web", 10));
  putBalancer(world, "kubernetes", 50);
  expect(await world.writesOf(() => world.runFor(DRIFT_PASS))).toEqual([]);
  expect((await viewOf(world)).problems).toMatchObject([
    { kind: "RuleCapacity", message: expect.stringContaining("60 of its 20 rules") },
  ]);
  world.loseTable();
  expect(await world.writesOf(() => world.runFor(DRIFT_PASS))).toEqual([]);
  expect([world.place("web"), await counted(world)]).toEqual(["lb1", [50]]);
});

test("each configuration counts the busiest of its own nodes", async () => {
  const world = aksWorld({ configurations: TWO });
  await world.apply(berths("one", 1), berths("two", 1));
  putBalancer(world, "kubernetes", 280, { by: "address", nodes: NODES.slice(0, 1) });
  putBalancer(world, "second", 100, { by: "address", nodes: NODES.slice(1) });
  await world.runFor(DRIFT_PASS);
  await world.apply(berths("web", 30));
  expect([await counted(world), world.place("web"), rejected(world)]).toEqual([[280, 100], "lb2", []]);
});

const OTHER_VNET = idOf("virtualNetworks/other");
const STRANGER = { name: "vm-9", pool: "jump", ips: ["10.224.200.99"] };

test.each([
  ["NAT rules, each for its own NIC", { natRules: [0, 0, 1].map((i) => `${nicOf(NODES[i]!)}/ipConfigurations/a`) }, 7],
  ["a load balancer in Berth's resource group", { group: AZURE.resourceGroup }, 5],
  ["other machines' NICs", { nodes: [STRANGER] }, 0],
  ["the same addresses in another network", { by: "address", network: OTHER_VNET }, 0],
])("5 rules with %s", async (_, options, expected) => {
  const world = aksWorld();
  const subnets = [{ name: "nodes", properties: { addressPrefix: "10.224.0.0/16" } }];
  world.arm.put(OTHER_VNET, { location: "eastus", properties: { subnets } });
  putBalancer(world, "theirs", 5, options);
  await world.apply(berths("web", 3));
  await world.runFor(DRIFT_PASS);
  expect((await viewOf(world)).configurations).toMatchObject([{ otherRules: expected, rules: expected + 3 }]);
});

test("machines outside a scale set count the busiest NIC of their resource group", async () => {
  const world = aksWorld();
  for (const spec of NODES) {
    const node = aksNode(spec);
    node.spec.providerID = node.spec.providerID.replace(/virtualMachineScaleSets.*/, `virtualMachines/${spec.name}`);
    world.put(node);
  }
  putBalancer(world, "kubernetes", 40, { nicOf: ({ name }) => idOf(`networkInterfaces/nic-of-${name}`, NODE_GROUP) });
  await world.settle();
  expect(await counted(world)).toEqual([40]);
});

test("the node resource group is listed once for each drift pass, however many Services come", async () => {
  const world = aksWorld();
  await world.settle();
  const lists = () => world.arm.requests.filter(isNodeGroupList).length;
  const before = lists();
  await world.apply(...Array.from({ length: 10 }, (_, i) => berths(`s${i}`, 1)));
  expect(lists()).toBe(before);
  await world.runFor(DRIFT_PASS);
  expect(lists()).toBe(before + 1);
});

test.each([
  [{ status: 403, code: "AuthorizationFailed" }, 1, /Microsoft.Network\/loadBalancers\/read/],
  [{ status: 500, code: "InternalServerError" }, 3, /keeps trying/],
])("when the list gets %o, Berth keeps its last count, serves, and says so", async (refuse, passes, fix) => {
  const world = aksWorld();
  putBalancer(world, "kubernetes", 20);
  await world.settle();
  const fault = world.arm.inject({ when: isNodeGroupList, refuse });
  for (let pass = 0; pass < passes; pass++) {
    expect((await viewOf(world)).problems).toEqual([]);
    await world.runFor(DRIFT_PASS + 60);
  }
  await world.apply(berths("web", 1));
  expect([world.place("web"), await counted(world)]).toEqual(["berth", [20]]);
  expect((await viewOf(world)).problems).toMatchObject([
    { kind: "RuleCapacity", subject: `resource group ${NODE_GROUP.toLowerCase()}`, fix: expect.stringMatching(fix) },
  ]);
  fault.remove();
  await world.runFor(DRIFT_PASS);
  expect((await viewOf(world)).problems).toEqual([]);
});

test("Berth starts even if it may never read the node resource group", async () => {
  const world = aksWorld();
  world.arm.inject({ when: isNodeGroupList, refuse: { status: 403, code: "AuthorizationFailed" } });
  await world.apply(berths("web", 1));
  expect([world.place("web"), (await viewOf(world)).problems.length]).toEqual(["berth", 1]);
});

test("while the cluster is down, drift passes go on with the last count", async () => {
  const world = aksWorld();
  putBalancer(world, "kubernetes", 20);
  await world.settle();
  const { at } = world.state().driftReport!;
  world.intercept = ({ port: used }, phase) =>
    used === "cluster" && phase === "before" ? { error: new ClusterError(0, "No answer.") } : undefined;
  await world.runFor(DRIFT_PASS);
  expect([world.state().driftReport!.at > at, await counted(world)]).toEqual([true, [20]]);
});

test.each([true, false])("plan reads AKS's rules afresh, with storage: %s", async (withStorage) => {
  const world = aksWorld();
  await world.settle();
  putBalancer(world, "kubernetes", 295);
  const manifest = readManifest(berths("web", 6), "file", "default");
  const { refused, warnings, resources } = await plan(...operatorOf(world, { withStorage }), [manifest]);
  expect([refused, resources]).toMatchObject([[{ name: "default/web", reason: "Unplaceable" }], []]);
  expect(warnings.map(({ message }) => message).join()).toContain("includes 295 on its nodes from kubernetes,");
});
