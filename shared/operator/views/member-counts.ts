// How many members of a pool are up, down and gone, from its last read and the nodes that the cluster has now.
import type { Backends } from "../../state/documents.ts";
import type { PoolSummary } from "../../state/writer-state.ts";
import { memoize } from "../../util/data.ts";

export type MemberCounts = Record<"up" | "down" | "gone", number>;

/** The records keep the last nodes of a cluster that has none left, so that no pool is emptied. */
export function currentNodes(backends: Backends | undefined): Backends["nodes"] {
  return backends === undefined || backends.emptyList?.confirmed ? {} : backends.nodes;
}

const addressesOfNodes = memoize(
  (backends: Backends) => new Set(Object.values(currentNodes(backends)).flatMap(({ IPv4, IPv6 }) => [IPv4, IPv6])),
);

/** Only a sample of a large pool is stored. Its other members count as they were read, while one of the sample is left. */
export function countMembers(summary: PoolSummary, backends: Backends | undefined): MemberCounts {
  if (backends === undefined) return { up: summary.up, down: summary.down, gone: 0 };
  const addresses = addressesOfNodes(backends);
  const nodes = Object.keys(currentNodes(backends)).length;
  const remaining = (total: number, sample: readonly string[]): number => {
    const gone = sample.filter((address) => !addresses.has(address)).length;
    return gone === sample.length ? 0 : Math.min(total - gone, nodes);
  };
  const [up, down] = [remaining(summary.up, summary.someUp), remaining(summary.down, summary.someDown)];
  return { up, down, gone: summary.up + summary.down - up - down };
}
