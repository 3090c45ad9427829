// How the driver writes load balancers: what each should hold in each phase, and whose fault a rejection is.
import { isAddressTaken, missingGroupIsOutage } from "../../azure/errors.ts";
import { balancerId, lastName } from "../../azure/ids.ts";
import { sideOf } from "../../azure/names.ts";
import type { LoadBalancer } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { couldTakeAddress, freesOrTakesAddress } from "../../rollout/address-locks.ts";
import { mustStopServing } from "../../rollout/exposure.ts";
import type { Phase, PlacedPhase } from "../../rollout/phase.ts";
import { mustUnlink } from "../../rollout/private-links.ts";
import { addressOf, addressToKeep, DETACHED, isSettled, type Target } from "../../rollout/target.ts";
import { mergeParts, ownedNames } from "../../state/owned-parts.ts";
import { assignmentOf, type ServiceRecord } from "../../state/records.ts";
import type { Frontend, LoadBalancerSpec } from "../../state/specs.ts";
import { task } from "../../state/tasks.ts";
import { equal, fingerprint } from "../../util/data.ts";
import { mentions } from "../../util/text.ts";
import type { BatchItem, KindWriter } from "../../writer/kind.ts";
import { mayNeedConversion } from "../backend-pool/conversion.ts";
import { backendPoolWriter } from "../backend-pool/writer.ts";
import { planFailedOrphans, suspectedOrphans } from "./failed-orphans.ts";
import { gathersUntil } from "./gathering.ts";
import { foreignUsageOf, linkedFrontendsOf, privateLinkCollections, refusalToTouch } from "./live.ts";
import { machineDemandOf, planAfterDetaching, readByMachines } from "./machines.ts";
import { namesBusyPublicIp } from "./references.ts";

/** How often Berth asks for a private address that something else has taken before it does without. */
const TRIES_FOR_TAKEN_ADDRESS = 4;

export const loadBalancerWriter: KindWriter<LoadBalancerSpec, LoadBalancer> = {
  collection: "balancers",
  step: "balancer",
  schedule: { type: "each" },
  // Half of its Retry-After.
  lookEveryMs: 5000,
  child: {
    ...backendPoolWriter,
    plan: (observation, items) => [
      ...backendPoolWriter.plan(observation, items),
      ...planFailedOrphans(observation, items),
    ],
  },
  tasksAfterRun: (before, after) => (equal(readByMachines(before), readByMachines(after)) ? [] : [task("machines")]),
  desired(record, phase, config) {
    const specs = Object.entries(desiredBalancers(record, phase)).map(
      ([name, spec]) =>
        [name, spec && mustStopServing(record, config, name, spec) ? frontendsOnly(spec) : spec] as const,
    );
    const retry = targetAwaitingRetry(record, phase, config);
    return { ...Object.fromEntries(specs), ...(retry && { [retry.balancer]: retry.intent.loadBalancer }) };
  },
  isDeferred: ({ record, desired }, key, { phase, locks, config }) =>
    (phase.name === "deleting" && mustUnlink(record)) ||
    targetAwaitingRetry(record, phase, config)?.balancer === key ||
    (desired !== undefined && couldTakeAddress(record, key, desired, locks)),
  racesWithOthers: ({ record, desired }, key) => desired !== undefined && freesOrTakesAddress(record, key, desired),
  gathersUntil,
  idOf: ({ config, key }) => balancerId(config.azure, key),
  describe: ({ key }) => `load balancer ${key}`,

  lookups: ({ config, key, items }, live) => ({
    zones: sideOf(key) === "internal" && items.length > 0,
    related:
      live !== undefined && (items.some(mayLoseFrontend) || mayNeedConversion(config, key, live))
        ? privateLinkCollections(config.azure)
        : [],
    resources: suspectedOrphans(live, items),
  }),
  plan: planAfterDetaching,
  refersToBusyResource: namesBusyPublicIp,

  summarise(observation, items) {
    const { config, key, live } = observation;
    if (live === undefined || refusalToTouch(config, key, live) !== undefined) return { followsNodes: false };
    const owned = mergeParts(...items.map(({ applied }) => applied?.owned));
    return {
      followsNodes: true,
      foreignUsage: foreignUsageOf(live, config, owned, linkedFrontendsOf(observation)),
      machineDemand: machineDemandOf(observation, items),
    };
  },

  failureKind: missingGroupIsOutage,
  clues: (item, { key }) => [
    item.record.claim.prefix,
    `${item.record.claim.prefix}-`,
    ...rememberedAddresses(item, key),
    ...(item.desired?.frontends ?? [])
      .flatMap(({ publicIp, pinned, subnet }) => [publicIp && `/${lastName(publicIp)}`, pinned, subnet])
      .filter((clue) => clue !== undefined),
  ],

  /** A pinned address is waited for. One that Berth only remembers is not worth an outage without end. */
  valuesToAbandon(item, { failure, attempts }, key) {
    const { code = "", text = "" } = failure.azure ?? {};
    const isLost =
      /NotInSubnet|ReservedRange/i.test(code) || (attempts >= TRIES_FOR_TAKEN_ADDRESS && isAddressTaken(failure));
    const addresses = isLost ? rememberedAddresses(item, key) : [];
    const named = addresses.filter((address) => mentions(text, address));
    return named.length > 0 ? named : addresses;
  },
};

function desiredBalancers(record: ServiceRecord, phase: Phase): Record<string, LoadBalancerSpec | undefined> {
  const current = Object.entries(record.balancers).flatMap(([name, { spec }]) =>
    spec === undefined ? [] : [{ name, spec }],
  );
  switch (phase.name) {
    case "deleting":
      return {};
    case "unplaced":
      return Object.fromEntries(current.map(({ name, spec }) => [name, spec]));
    case "held":
      return Object.fromEntries(current.map(({ name, spec }) => [name, frontendsOnly(spec)]));
    default: {
      const { target, waitsFor, obsolete } = phase;
      const detaches = (name: string): boolean => waitsFor === "detachment" && sideOf(name) === target.intent.side;
      const others = current
        .filter(({ name }) => !obsolete.includes(name))
        .map(({ name, spec }) => [name, detaches(name) ? DETACHED : spec] as const);
      return { ...Object.fromEntries(others), [target.balancer]: desiredOnTarget(record, phase) };
    }
  }
}

function desiredOnTarget(record: ServiceRecord, { target, waitsFor }: PlacedPhase): LoadBalancerSpec | undefined {
  if (waitsFor === "loadBalancer") return target.intent.loadBalancer;
  if (waitsFor === "privateAddress") return frontendsFirst(record, target);
  const reclaiming = waitsFor === "securityRules" ? frontendsToReclaim(record, target) : undefined;
  return reclaiming ?? record.balancers[target.balancer]?.spec;
}

/**
 * The applied spec, less the rules of each frontend that was deleted and whose address something else has taken. Asking
 * for that address cannot wait for security rules, which name it until it is won back or given up.
 */
function frontendsToReclaim(record: ServiceRecord, { balancer }: Target): LoadBalancerSpec | undefined {
  const { spec, backoff } = record.balancers[balancer] ?? {};
  if (spec === undefined || backoff === undefined || !isAddressTaken(backoff.failure)) return undefined;
  const isTaken = (frontend: Frontend): boolean => {
    const address = addressOf(record, balancer, frontend);
    return address !== undefined && mentions(backoff.failure.azure?.text ?? "", address);
  };
  if (!spec.frontends.some(isTaken)) return undefined;
  return withUsedProbes(
    spec.frontends.map((frontend) => (isTaken(frontend) ? withoutRules(frontend) : frontend)),
    spec,
  );
}

/**
 * The target, if its spec has failed before and now waits for security rules. That spec stays the desired one, and is
 * deferred: with the applied spec desired meanwhile, its backoff would be forgotten. Closing an exposed Service goes first.
 */
function targetAwaitingRetry(record: ServiceRecord, phase: Phase, config: ClusterConfig): Target | undefined {
  if (!("target" in phase) || phase.waitsFor !== "securityRules") return undefined;
  if (frontendsToReclaim(record, phase.target) !== undefined) return undefined;
  const { balancer, intent } = phase.target;
  const { spec, backoff } = record.balancers[balancer] ?? {};
  const hasFailed = backoff?.inputs === fingerprint(intent.loadBalancer) && !equal(spec, intent.loadBalancer);
  return hasFailed && !(spec && mustStopServing(record, config, balancer, spec)) ? phase.target : undefined;
}

/** New frontends without their rules, since Azure picks a private address only for a frontend that exists. */
function frontendsFirst(record: ServiceRecord, { balancer, intent }: Target): LoadBalancerSpec {
  const applied = record.balancers[balancer]?.spec;
  const frontends = intent.loadBalancer.frontends.map((frontend) => {
    const hasAddress = addressOf(record, balancer, frontend) !== undefined;
    const existing = hasAddress ? applied?.frontends.find(({ family }) => family === frontend.family) : undefined;
    return existing ?? withoutRules(frontend);
  });
  return withUsedProbes(frontends, applied);
}

function withUsedProbes(frontends: Frontend[], applied: LoadBalancerSpec | undefined): LoadBalancerSpec {
  const used = new Set(frontends.flatMap(({ rules }) => rules.map(({ probe }) => probe)));
  return { frontends, probes: applied?.probes.filter(({ name }) => used.has(name)) ?? [] };
}

function frontendsOnly({ frontends }: LoadBalancerSpec): LoadBalancerSpec {
  return { frontends: frontends.map(withoutRules), probes: [] };
}

function withoutRules(frontend: Frontend): Frontend {
  return { ...frontend, rules: [] };
}

function mayLoseFrontend({ record, applied, desired }: BatchItem<LoadBalancerSpec>): boolean {
  const hasSpareFrontend = ownedNames(applied, "frontend").length > (desired?.frontends.length ?? 0);
  // Placement tries an undone move again only once no Private Link service is known to be in its way.
  const awaitsMove = assignmentOf(record)?.moveBackoff !== undefined;
  return hasSpareFrontend || awaitsMove || (applied?.spec !== undefined && !isSettled(applied, desired));
}

/** The private addresses that Berth asks for on the Service's behalf, although it pins none. */
function rememberedAddresses({ record, desired }: BatchItem<LoadBalancerSpec>, balancer: string): string[] {
  const unpinned = desired?.frontends.filter(({ subnet, pinned }) => subnet !== undefined && pinned === undefined);
  return unpinned?.flatMap((frontend) => addressToKeep(record, balancer, frontend) ?? []) ?? [];
}
