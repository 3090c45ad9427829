// Makes records for Services that Azure may already serve. Nothing is placed until its first run is complete.
import { faultOf, httpStatusOf } from "../azure/failure.ts";
import { prefixOf } from "../azure/names.ts";
import { nameOf, type Service } from "../kubernetes/objects.ts";
import type { Run, Step } from "../ports.ts";
import { KINDS } from "../resources/index.ts";
import { mayHaveResources } from "../service/claim.ts";
import { isServed } from "../service/read-service.ts";
import { putDocument } from "../state/codec/documents.ts";
import { insertRecord } from "../state/codec/service-row.ts";
import { stateFrom } from "../state/codec/state.ts";
import type { State } from "../state/documents.ts";
import { checkIdentity, identityOf } from "../state/identity.ts";
import { type Change, STATE_ROWS } from "../state/rows.ts";
import { task } from "../state/tasks.ts";
import { rebuildRecords } from "./adoption.ts";
import { backOffInventory, takeInventory } from "./step-inventory.ts";

export const adoptStep: Step = async (run) => {
  const { config, cluster, clock } = run;
  const state = stateFrom(await run.list(STATE_ROWS));
  const { identity, backoff } = state.registration ?? {};
  if (backoff !== undefined && backoff.notBefore > clock.now()) return backoff.notBefore;

  const services = await cluster.listServices();
  const clusterUid = await cluster.identity();
  if (identity !== undefined) checkIdentity(identity, config, clusterUid);
  const unknown = services.filter(
    (service) =>
      !state.services.has(nameOf(service)) && (mayHaveResources(service, config) || isServed(service, config)),
  );
  const toAdopt = unknown.filter((service) => identity === undefined || mayHaveResources(service, config));
  if (identity !== undefined && toAdopt.length === 0 && backoff === undefined) return undefined;
  // A Service created after the list was made is woken by the sweep, or by its own event.
  run.wake(...unknown.map((service) => task("service", nameOf(service))));

  try {
    const changes = await recordsFor(run, state, toAdopt, services);
    await run.commit([
      ...changes,
      putDocument("registration", { identity: identity ?? identityOf(config, clusterUid) }),
    ]);
  } catch (error) {
    const fault = faultOf(error);
    const next = backOffInventory(run, backoff, fault, httpStatusOf(fault) === 429 ? "throttled" : "unavailable");
    await run.commit([putDocument("registration", { identity, backoff: next })]);
    return next.notBefore;
  }
  run.log.info({ services: toAdopt.length }, "adopted what Azure holds");
  if (identity === undefined) run.wake(task("sweep"));
  return undefined;
};

async function recordsFor(
  run: Run,
  state: State,
  toAdopt: readonly Service[],
  all: readonly Service[],
): Promise<Change[]> {
  const { config } = run;
  const inventory = await takeInventory(run.cloud, { config, state, purpose: { type: "adopt", services: toAdopt } });
  const facts = { config, inventory };
  const known = [...state.services.values()];
  const taken = [...all.map(({ metadata }) => prefixOf(metadata.uid)), ...known.map(({ claim }) => claim.prefix)];
  const records = rebuildRecords(facts, toAdopt, taken, run.clock.now());
  const inserts = records.map(insertRecord);
  if (state.registration?.identity !== undefined) return inserts;

  const nodes = await run.cluster.listNodes();
  const documents = KINDS.flatMap(({ adoption }) => adoption?.documents?.(facts, [...known, ...records], nodes) ?? []);
  return [...inserts, ...documents];
}
