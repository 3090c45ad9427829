// The sole writer of which node backs which pool. It is apart from `placement` so that a burst of Services lists no nodes.
import type { Run } from "../ports.ts";
import { readState, verifyCluster, type WakeDue } from "../runner/records.ts";
import { BACKENDS_ROWS, putBackends } from "../state/codec/backends-rows.ts";
import { equal } from "../util/data.ts";
import { demandOf, shareNodes } from "./backends.ts";

export async function nodesStep(run: Run, wakeDue: WakeDue): Promise<undefined> {
  const { cluster, config } = run;
  const state = await readState(run);
  if (state === undefined) return undefined;
  const demand = demandOf(state, config);
  const services = [...demand.local.values()].flat();
  const [listed, slices] = await Promise.all([
    cluster.listNodes(),
    services.length > 0 ? cluster.listEndpointSlices(services) : [],
  ]);
  const backends = shareNodes(config, demand, state.backends, { nodes: listed, slices });
  if (equal(backends, state.backends)) return undefined;

  await verifyCluster(run, state.registration);
  await run.commit(putBackends(backends, await run.list(BACKENDS_ROWS)));
  const unassigned = Object.keys(backends.nodes).filter((name) => backends.nodes[name]?.configuration === undefined);
  if (demand.active.length > 0 && unassigned.length > 0)
    run.log.warn({ nodes: unassigned.slice(0, 20) }, "no configuration in use takes these nodes");
  await wakeDue(run, { ...state, backends }, []);
  return undefined;
}
