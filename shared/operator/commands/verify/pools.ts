// The assumptions about backend pools, and how they share a load balancer with its other parts.
import { ANNOTATIONS } from "../../../annotations/table.ts";
import { failureKindOf } from "../../../azure/errors.ts";
import { CloudError, faultOf } from "../../../azure/failure.ts";
import { balancerId } from "../../../azure/ids.ts";
import { clusterPoolName } from "../../../azure/names.ts";
import { type ArmPool, type LoadBalancer, named, stateOf } from "../../../azure/resources.ts";
import type { ClusterConfig } from "../../../config/config.ts";
import { addressesDown, poolAddresses, type PoolMember } from "../../../resources/backend-pool/members.ts";
import { poolBody } from "../../../resources/backend-pool/plan.ts";
import { equal } from "../../../util/data.ts";
import { describeFault, isObstacle } from "../../verify/report.ts";
import { balancerBody, sampleService, tcpPort } from "../../verify/samples.ts";
import { type Assumption, check, planningFacts, type Prerequisite, prerequisite, refusedWith } from "./assumption.ts";
import { etagChanges, ifMatch, ifNoneMatch, withAnotherTag } from "./conditions.ts";
import type { ScratchCloud } from "./scratch-cloud.ts";
import { isThrottle } from "./session.ts";

const BALANCER = "pools-internal";
/** No rule uses it, so it can be deleted. */
const SPARE = "spare";

function members(...states: PoolMember["adminState"][]): PoolMember[] {
  return states.map((adminState, i) => ({ node: `member-${i}`, address: `10.224.0.${200 + i}`, adminState }));
}

const BOTH_UP = members("None", "None");
const ONE_DOWN = members("None", "Down");

function poolIn(balancer: LoadBalancer, name: string): ArmPool | undefined {
  return named(balancer.properties.backendAddressPools, name);
}

function describeMembers(pool: ArmPool | undefined): string {
  const down = addressesDown(pool);
  const all = poolAddresses(pool).map((address) => (down.includes(address) ? `${address} (Down)` : address));
  return all.sort().join(", ") || "no member";
}

function holds(pool: ArmPool | undefined, desired: readonly PoolMember[]): boolean {
  const addresses = (some: readonly PoolMember[]): string[] => some.map(({ address }) => address);
  const down = desired.filter(({ adminState }) => adminState === "Down");
  return equal(poolAddresses(pool).sort(), addresses(desired)) && equal(addressesDown(pool).sort(), addresses(down));
}

export function poolAssumptions(config: ClusterConfig, givenNetwork: Prerequisite<unknown>): Assumption[] {
  const id = balancerId(config.azure, BALANCER);
  const used = clusterPoolName(config, "IPv4");
  const poolId = (name: string): string => `${id}/backendAddressPools/${name}`;
  const checkPool = (balancer: LoadBalancer, name: string, desired: readonly PoolMember[], when: string): void =>
    check(holds(poolIn(balancer, name), desired), `${when}, the pool has ${describeMembers(poolIn(balancer, name))}.`);

  let port = 80;
  /** Each body moves the Service to another port, so that each write is a real change. */
  async function nextBody(azure: ScratchCloud): Promise<(live: LoadBalancer | undefined) => LoadBalancer> {
    const facts = await planningFacts(azure);
    const service = sampleService("pools", { [ANNOTATIONS.internal.key]: "true" }, { ports: [tcpPort(port++)] });
    return (live) => balancerBody(facts, BALANCER, live, service);
  }
  const putBalancer = async (azure: ScratchCloud): Promise<LoadBalancer> => azure.put(id, await nextBody(azure));
  const givenBalancer = prerequisite("make an internal load balancer", async (azure) => {
    await givenNetwork(azure);
    return (await azure.get<LoadBalancer>(id)) ?? putBalancer(azure);
  });
  /** Returns the load balancer, since that is where Berth reads its pools. */
  async function putPool(azure: ScratchCloud, name: string, desired: readonly PoolMember[]): Promise<LoadBalancer> {
    await azure.put<ArmPool>(poolId(name), (live) => poolBody(config, name, live, desired));
    return givenBalancer(azure);
  }
  const givenPool = (what: string, name: string, ...steps: PoolMember[][]): Prerequisite<LoadBalancer> =>
    prerequisite(what, async (azure) => {
      let balancer = await givenBalancer(azure);
      if (holds(poolIn(balancer, name), steps.at(-1)!)) return balancer;
      for (const step of steps) if (!holds(poolIn(balancer, name), step)) balancer = await putPool(azure, name, step);
      checkPool(balancer, name, steps.at(-1)!, "After its PUT");
      return balancer;
    });
  const givenMembers = givenPool("fill a pool", used, BOTH_UP);
  // Berth never adds a member that is Down, so it is added first.
  const givenDown = givenPool("set a member Down", used, BOTH_UP, ONE_DOWN);
  const givenSpare = givenPool("make a second pool", SPARE, members("None"));

  const pool = {
    key: "pool",
    noun: "pool",
    id: poolId(SPARE),
    given: async (azure: ScratchCloud) => poolIn(await givenSpare(azure), SPARE)!,
    changed: (live: ArmPool) => poolBody(config, SPARE, live, BOTH_UP),
  };
  const balancer = { key: "load-balancer", noun: "load balancer", id, given: givenBalancer, changed: withAnotherTag };

  return [
    {
      id: "pool-members",
      statement: "A pool's own PUT sets its members, and a read of the load balancer shows them",
      async test(azure) {
        await givenBalancer(azure);
        checkPool(await putPool(azure, used, BOTH_UP), used, BOTH_UP, "After its PUT");
        return "Both members were there.";
      },
    },
    {
      id: "shared-etag",
      statement: "A load balancer and all its children have one ETag",
      async test(azure) {
        const { etag, properties } = await givenBalancer(azure);
        const { frontendIPConfigurations, backendAddressPools, loadBalancingRules, probes } = properties;
        const children = [frontendIPConfigurations, backendAddressPools, loadBalancingRules, probes].flatMap(
          (list): { name: string; etag?: string }[] => list ?? [],
        );
        const others = children.filter((child) => child.etag !== etag).map(({ name }) => name);
        check(etag !== undefined, "The load balancer has no ETag.");
        check(others.length === 0, `These have another ETag: ${others.join(", ")}.`);
        return `All ${children.length} children had it.`;
      },
    },
    {
      id: "members-survive",
      statement: "A pool keeps its members through a PUT of its load balancer",
      async test(azure) {
        await givenMembers(azure);
        checkPool(await putBalancer(azure), used, BOTH_UP, "After the load balancer's PUT");
        return "Both members stayed.";
      },
    },
    {
      id: "admin-state",
      statement: "A member's admin state can be set to Down, and back to None",
      async test(azure) {
        await givenMembers(azure);
        checkPool(await putPool(azure, used, ONE_DOWN), used, ONE_DOWN, "With one member set Down");
        checkPool(await putPool(azure, used, BOTH_UP), used, BOTH_UP, "With it set back to None");
        return "Each state was read back.";
      },
    },
    {
      id: "admin-state-survives",
      statement: "A member stays Down through a PUT of the load balancer, and while another member is added",
      async test(azure) {
        await givenDown(azure);
        checkPool(await putBalancer(azure), used, ONE_DOWN, "After the load balancer's PUT");
        const three = members("None", "Down", "None");
        checkPool(await putPool(azure, used, three), used, three, "After a member was added");
        return "It stayed Down.";
      },
    },
    {
      id: "pool-changes-etag",
      statement: "A pool can be created by its own PUT, and that changes the load balancer's ETag",
      async test(azure) {
        const before = await givenBalancer(azure);
        const after = await putPool(azure, SPARE, members("None"));
        check(poolIn(after, SPARE) !== undefined, "The load balancer does not show the pool.");
        check(after.etag !== before.etag, "The load balancer's ETag is the same after the pool's PUT.");
        return "The ETag changed.";
      },
    },
    {
      id: "overlapping-writes",
      statement: "An accepted write shows at once, and Berth takes the refusal of an overlapping one for a collision",
      async test(azure) {
        const before = await givenSpare(azure);
        const finish = await azure.start(id, (await nextBody(azure))(before), before.etag);
        try {
          const during = await azure.peek(id);
          const shows = stateOf(during) === "busy" || during?.etag !== before.etag;
          check(shows, "Just after a write was accepted, the load balancer was Succeeded, with its old ETag.");
          const live = poolIn(before, SPARE)!;
          const second = azure.start(pool.id, pool.changed(live), live.etag, isThrottle);
          const fault = await second.then((finishSecond) => finishSecond()).then(() => undefined, faultOf);
          check(fault !== undefined, "Azure accepted two writes that were based on the same read.");
          if (failureKindOf(fault) === "contended") return refusedWith(fault);
          check(isObstacle(fault), `Berth does not take this for a collision: ${describeFault(fault)}`);
          throw new CloudError(fault);
        } finally {
          // The verdict is about the second write, however the first one ends.
          await finish().catch(faultOf);
        }
      },
    },
    ifNoneMatch(pool),
    ifMatch(pool),
    {
      id: "pool-delete",
      statement: "A pool that has members is removed by its own DELETE, and the other pools stay as they are",
      async test(azure) {
        const before = await givenSpare(azure);
        await azure.delete(pool.id);
        const after = await givenBalancer(azure);
        check(poolIn(after, SPARE) === undefined, "The load balancer still shows the pool.");
        const [was, is] = [describeMembers(poolIn(before, used)), describeMembers(poolIn(after, used))];
        check(was === is, `The other pool had ${was}, and now has ${is}.`);
        return "Only that pool went.";
      },
    },
    etagChanges(balancer),
    ifNoneMatch(balancer),
    ifMatch(balancer),
  ];
}
