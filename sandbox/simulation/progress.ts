// Slow work must finish even while new wakes for it keep arriving.
import { configurationOf } from "../../shared/azure/names.ts";
import { ingressOf } from "../../shared/kubernetes/objects.ts";
import { same } from "../arm/json.ts";
import { packetsTo } from "./desired-service.ts";
import { balancerOf, must } from "./promises.ts";
import type { Scenario } from "./scenario.ts";
import { routeOf } from "./traffic.ts";

const NEW_NODE = "10.224.203.1";

/** A new node must join a ready Service's pool, although another node comes and goes every few seconds. */
export async function checkProgress(scenario: Scenario, callSeconds: number): Promise<void> {
  const { world, services, configurations } = scenario;
  // A call that a fault has hung holds its step's lease until `functionTimeout`, long after the faults have stopped.
  await world.runFor(Math.max(0, scenario.slowCallsEnd - world.clock.now()) / 1000);
  const service = services.find(
    ({ cluster, name, desired }) => desired && !desired.local && balancerOf(cluster.services.get(name)),
  );
  if (service === undefined) return;
  const { cluster, clusterName, name, desired } = service;
  const live = cluster.services.get(name)!;
  const configuration = configurationOf(balancerOf(live)!);
  const pool = configurations[clusterName]!.find((one) => same(one.name, configuration))?.primaryVMSet ?? "user";
  const [packet] = packetsTo(
    ingressOf(live).filter((address) => !address.includes(":")),
    desired!,
  );
  scenario.note(`${clusterName}: a node joins ${pool}, while another comes and goes`);
  cluster.applyNode(world.node({ name: "joining", pool, ips: [NEW_NODE, "fd00:224::cb:1"] }));

  const seconds = 60 + 20 * callSeconds;
  const deadline = world.clock.now() + seconds * 1000;
  while (!routeOf(world.arm, packet!)?.members.includes(NEW_NODE)) {
    must(
      world.clock.now() < deadline,
      "6",
      `with calls of ${callSeconds} s, a new node has not joined in ${seconds} s`,
    );
    if (!cluster.nodes.has("flapping"))
      cluster.applyNode(world.node({ name: "flapping", pool, ips: ["10.224.203.2", "fd00:224::cb:2"] }));
    // Its machine stays. One that joined and left the outbound pool each time would change the load balancer's ETag
    // faster than any slow write with If-Match could arrive.
    else if (cluster === world.cluster) world.deleteNodeButNotMachine("flapping");
    else cluster.deleteNode("flapping");
    await world.runFor(4);
  }
}
