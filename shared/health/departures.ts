// Pools whose nodes are all going. Berth keeps one member of such a pool up, so nothing else shows that it is at risk.
import { sharedPoolKind } from "../azure/names.ts";
import type { Departure } from "../kubernetes/nodes.ts";
import { hasDepartingNode, membersOf } from "../nodes/backends.ts";
import { isPreconfigured, type PoolContext } from "../resources/backend-pool/members.ts";
import { rulesOf } from "../state/specs.ts";
import { own, sortedSet } from "../util/data.ts";
import { listSome } from "../util/text.ts";
import { currentOutage } from "./failures.ts";
import { type HealthFacts, platformProblem, type ProblemDraft } from "./problem.ts";

/** A Service's own pool follows its Pods, which every drain leaves on a departing node for a while. */
const PODS_MOVE_MS = 5 * 60_000;

interface ServiceOnPool {
  service: string;
  balancer: string;
  pool: string;
}

export function departingPools({ config, state: { services, backends } }: HealthFacts): ProblemDraft[] {
  if (!hasDepartingNode(backends)) return [];
  const users = [...services.values()]
    .filter((record) => record.claim.state === "active" && currentOutage(record, config) === undefined)
    .flatMap(({ name: service, balancers }) =>
      Object.entries(balancers).flatMap(([balancer, { spec }]) =>
        sortedSet(rulesOf(spec).flatMap(({ pool }) => pool ?? [])).map((pool): ServiceOnPool => ({
          service,
          balancer,
          pool,
        })),
      ),
    );
  return [...Map.groupBy(users, ({ balancer, pool }) => `${balancer}/${pool}`).values()].flatMap((same) => {
    const user = same[0]!;
    const problem = departingPool({ config, balancer: user.balancer, backends }, user);
    return problem ? { ...problem, services: same.map(({ service }) => service) } : [];
  });
}

function departingPool(context: PoolContext, { service, pool }: ServiceOnPool): ProblemDraft | undefined {
  const { config, balancer, backends } = context;
  const nodes = [...(membersOf(backends, config, balancer, pool)?.values() ?? [])];
  const departures: (Departure | undefined)[] = nodes.map((node) => own(backends?.nodes, node)?.departure);
  if (isPreconfigured(context) || nodes.length === 0 || departures.includes(undefined)) return undefined;

  const allStopped = departures.every((departure) => departure === "stopped");
  const severity = allStopped ? "critical" : "warning";
  const start = `Every node of pool ${pool} on load balancer ${balancer} (${listSome(nodes, 3)})`;
  const message = allStopped
    ? `${start} is shut down or out of service, so none can take traffic.`
    : `${start} is draining or out of service. Berth keeps one up, and traffic stops when that one goes.`;
  if (sharedPoolKind(config, pool) !== undefined) {
    const fix = "Add a node that this load balancer's configuration takes, or return one of these to service.";
    return { ...platformProblem("NodesDeparting", severity, `load balancer ${balancer}`), message, fix };
  }
  const fix = "Get the Service's Pods onto a node that stays. Look for a disruption budget, or a lack of room.";
  return { ...platformProblem("NodesDeparting", severity, `Service ${service}`), message, fix, graceMs: PODS_MOVE_MS };
}
