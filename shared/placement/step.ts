// The sole writer of assignments.
import { selectsNamespaces } from "../config/config.ts";
import type { Run } from "../ports.ts";
import { momentOf, readState, verifyCluster, type WakeDue } from "../runner/records.ts";
import { mergeRecord } from "../state/codec/service-row.ts";
import { type Namespaces, place } from "./placement.ts";

export async function placementStep(run: Run, wakeDue: WakeDue): Promise<number | undefined> {
  const state = await readState(run);
  if (state === undefined || state.services.size === 0) return undefined;
  const namespaces = await readNamespaces(run);
  if (namespaces !== undefined) await verifyCluster(run, state.registration);
  const { assignments, againAt } = place({ state, config: run.config, namespaces, moment: momentOf(run) });
  if (assignments.size === 0) return againAt;

  await run.commit([...assignments].map(([service, assignment]) => mergeRecord(service, { assignment })));
  for (const [service, { configuration, why }] of assignments) {
    if (configuration !== state.services.get(service)?.assignment?.configuration)
      run.log.info({ service, configuration, why }, "placed");
  }
  await wakeDue(run, state, [...assignments.keys()]);
  return againAt;
}

export async function readNamespaces({ config, cluster }: Run): Promise<Namespaces> {
  if (!selectsNamespaces(config)) return undefined;
  return new Map((await cluster.listNamespaces()).map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
}
