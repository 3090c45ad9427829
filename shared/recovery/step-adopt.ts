// Makes records for Services that Azure may already serve. Nothing is placed until its first run is complete.
import { faultOf, httpStatusOf } from "../azure/failure.ts";
import { prefixOf } from "../azure/names.ts";
import { managesMachines } from "../config/config.ts";
import { nameOf, type Service } from "../kubernetes/objects.ts";
import type { Run, Step } from "../ports.ts";
import { KINDS } from "../resources/index.ts";
import { mayHaveResources } from "../service/claim.ts";
import { warningEvent } from "../service/events.ts";
import { firstReportDueAt, isOnBalancer, otherDeployment, servedByOthers } from "../service/other-deployment.ts";
import { isServed } from "../service/read-service.ts";
import { recordEvents } from "../service/step-writes.ts";
import { putDocument } from "../state/codec/documents.ts";
import { insertRecord } from "../state/codec/service-row.ts";
import { stateFrom } from "../state/codec/state.ts";
import type { State } from "../state/documents.ts";
import { checkIdentity, identityOf } from "../state/identity.ts";
import { type Change, STATE_ROWS } from "../state/rows.ts";
import { task } from "../state/tasks.ts";
import { earliest } from "../util/data.ts";
import { rebuildRecords } from "./adoption.ts";
import { backOffStep, inventoryFailure, takeInventory } from "./step-inventory.ts";
import { readOtherBalancers } from "./step-other-balancers.ts";

interface AdoptionResult {
  changes: Change[];
  /** The Services that another deployment serves. */
  theirs: Service[];
  registers: boolean;
}

/** For each attempt, so that it ends within its lease. */
const MAX_EVENTS = 20;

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
  const candidates = unknown.filter((service) => identity === undefined || mayHaveResources(service, config));
  const waitUntil = (service: Service): number => (identity === undefined ? 0 : firstReportDueAt(service, run.timing));
  const listedAt = clock.now();
  const toAdopt = candidates.filter((service) => waitUntil(service) <= listedAt);
  const waiting = candidates.filter((service) => waitUntil(service) > listedAt);
  const againAt = earliest(waiting.map(waitUntil));
  // A Service that came while the cluster was not registered has only woken this step, which must wake it in return.
  run.wake(...unknown.filter((one) => !waiting.includes(one)).map((service) => task("service", nameOf(service))));
  if (identity !== undefined && toAdopt.length === 0 && backoff === undefined) return againAt;

  let adoption: AdoptionResult;
  try {
    adoption = await adopt(run, state, toAdopt, services);
  } catch (error) {
    const fault = faultOf(error);
    const next = backOffStep(
      run,
      backoff,
      inventoryFailure(run, fault, httpStatusOf(fault) === 429 ? "throttled" : "unavailable"),
    );
    await run.commit([putDocument("registration", { identity, backoff: next })]);
    return next.notBefore;
  }

  const { changes, theirs, registers } = adoption;
  const next = theirs[0] && backOffStep(run, backoff, otherDeployment(theirs[0]));
  const registered = registers ? (identity ?? identityOf(config, clusterUid)) : undefined;
  await run.commit([...changes, putDocument("registration", { identity: registered, backoff: next })]);
  if (registers) run.log.info({ services: toAdopt.length - theirs.length }, "adopted what Azure holds");
  if (registers && identity === undefined) run.wake(task("sweep"));
  for (const service of theirs.slice(0, MAX_EVENTS))
    await recordEvents(run, "Service", service, [warningEvent("OtherDeployment", otherDeployment(service).message)]);
  return next?.notBefore ?? againAt;
};

async function adopt(
  run: Run,
  state: State,
  toAdopt: readonly Service[],
  all: readonly Service[],
): Promise<AdoptionResult> {
  const { config } = run;
  const inventory = await takeInventory(run.cloud, { config, state, purpose: { type: "adopt", services: toAdopt } });
  const facts = { config, inventory, nodes: managesMachines(config) ? await run.cluster.listNodes() : undefined };
  const known = [...state.services.values()];
  const taken = [...all.map(({ metadata }) => prefixOf(metadata.uid)), ...known.map(({ claim }) => claim.prefix)];
  const rebuilt = rebuildRecords(facts, toAdopt, taken, run.clock.now());
  const seenBefore = state.registration?.backoff?.failure.reason === "OtherDeployment";
  const theirs = servedByOthers(toAdopt, rebuilt, facts, seenBefore);
  const theirNames = new Set(theirs.map(nameOf));
  const records = rebuilt.filter(({ name }) => !theirNames.has(name));
  const inserts = records.map(insertRecord);
  if (state.registration?.identity !== undefined) return { changes: inserts, theirs, registers: true };
  // A newcomer stays unregistered, which keeps it off every Service, new ones too.
  if (theirs.length > 0 && !records.some(isOnBalancer)) return { changes: [], theirs, registers: false };

  const nodes = facts.nodes ?? (await run.cluster.listNodes());
  const documents = KINDS.flatMap(({ adoption }) => adoption?.documents?.(facts, [...known, ...records], nodes) ?? []);
  const otherBalancers = await readOtherBalancers(run, state, inventory, nodes);
  if (otherBalancers) documents.push(putDocument("driftReport", { at: 0, changed: [], orphans: [], otherBalancers }));
  return { changes: [...inserts, ...documents], theirs, registers: true };
}
