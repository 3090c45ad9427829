// Reads the load balancers that are not Berth's, such as AKS's own, for the rules that they put on the nodes.
import { faultOf, httpStatusOf } from "../azure/failure.ts";
import { balancersId, lastName } from "../azure/ids.ts";
import type { LoadBalancer } from "../azure/resources.ts";
import type { Node } from "../kubernetes/objects.ts";
import { collectionIn, nodeGroupsOf } from "../nodes/machines.ts";
import { countOtherRules, notBerths, withHigherCounts } from "../placement/other-rules.ts";
import { ClusterError, type Run } from "../ports.ts";
import { verifyCluster } from "../runner/records.ts";
import type { OtherBalancers, State, UnreadGroup } from "../state/documents.ts";
import { Halted } from "../state/identity.ts";
import { sameName } from "../util/text.ts";
import type { TakenInventory } from "./step-inventory.ts";

/**
 * In `instead` mode the cluster's load balancers are Berth's, so there is nothing to read. A failed read never fails
 * the step that asks. `listed` saves a list of the nodes, if that step has one.
 */
export async function readOtherBalancers(
  run: Run,
  state: State,
  inventory: TakenInventory,
  listed?: readonly Node[],
): Promise<OtherBalancers | undefined> {
  const { config } = run;
  if (config.mode !== "beside") return undefined;
  const last = state.driftReport?.otherBalancers;
  const nodes = listed ?? (await listNodes(run, state));
  if (nodes === undefined || nodes.length === 0) return last;

  const berthsCollection = balancersId(config.azure);
  const besideBerths = (inventory.found.get(berthsCollection) ?? []) as LoadBalancer[];
  const balancers = notBerths({ config, inventory }, besideBerths);
  const unread: UnreadGroup[] = [];
  // A cluster's cloud provider makes its load balancers in the resource group of the nodes.
  for (const group of nodeGroupsOf(nodes)) {
    const collection = collectionIn(group, "loadBalancers");
    try {
      if (!sameName(collection, berthsCollection)) balancers.push(...(await run.cloud.list<LoadBalancer>(collection)));
    } catch (error) {
      const fault = faultOf(error);
      unread.push({ name: lastName(group), code: fault.code, isDenied: httpStatusOf(fault) === 403 });
    }
  }
  const found = countOtherRules(config, balancers, nodes, state.backends);
  return { counts: unread.length > 0 ? withHigherCounts(last?.counts ?? [], found) : found, unread };
}

/** Undefined if the cluster does not answer, or is another one. The sweep reports either. */
async function listNodes(run: Run, state: State): Promise<Node[] | undefined> {
  try {
    const nodes = await run.cluster.listNodes();
    await verifyCluster(run, state.registration);
    return nodes;
  } catch (error) {
    if (error instanceof ClusterError || error instanceof Halted) return undefined;
    throw error;
  }
}
