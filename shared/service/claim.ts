// What the record should claim, given a direct read of the Service.
import { AnnotationReader, isMeantForBerth } from "../annotations/reader.ts";
import { ANNOTATIONS } from "../annotations/table.ts";
import { invalid } from "../azure/failure.ts";
import { groupOfRef } from "../azure/ids.ts";
import { prefixOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { ingressOf, LOAD_BALANCER_CLASS, type Service } from "../kubernetes/objects.ts";
import { keysOf, type Labels } from "../kubernetes/selector.ts";
import { narrowAccess } from "../rollout/access.ts";
import { appliedStatesOf, type Claim, occupies, type ServiceRecord } from "../state/records.ts";
import type { Intent, PublicIpSpec } from "../state/specs.ts";
import { equal, fingerprint } from "../util/json.ts";
import { memoize } from "../util/memoize.ts";
import { sameName } from "../util/text.ts";
import type { FindAddress } from "./read-address.ts";
import { isServed, readService } from "./read-service.ts";

export function isWanted(
  service: Service | undefined,
  config: ClusterConfig,
): service is Service & { spec: { type: "LoadBalancer" } } {
  return service !== undefined && service.metadata.deletionTimestamp === undefined && isServed(service, config);
}

export function hasFinalizer(service: Service | undefined, config: ClusterConfig): boolean {
  // Other controllers use the standard finalizer too, on Services of their own class.
  const theirs =
    config.mode === "instead" && ![undefined, LOAD_BALANCER_CLASS].includes(service?.spec.loadBalancerClass);
  return !theirs && service?.metadata.finalizers?.includes(config.finalizer) === true;
}

/** Azure may already hold something for it, so it must not be taken for new just because it has no record. */
export function hasPast(service: Service, config: ClusterConfig): boolean {
  return hasFinalizer(service, config) || (isServed(service, config) && ingressOf(service).length > 0);
}

export function isVacated(record: ServiceRecord): boolean {
  return record.claim.state === "gone" && !appliedStatesOf(record).some(occupies);
}

export function blankClaim(service: Service, now: number, prefix = prefixOf(service.metadata.uid)): Claim {
  const { uid, creationTimestamp } = service.metadata;
  const createdAt = Date.parse(creationTimestamp ?? "") || now;
  return {
    uid,
    prefix,
    epoch: fingerprint([uid, now]),
    state: "active",
    inputs: "",
    createdAt,
    changedAt: now,
    retryRequestedAt: 0,
  };
}

export function isBeingRecreated({ claim, hold }: ServiceRecord, now: number): boolean {
  return hold?.uid === claim.uid && (hold.until ?? Infinity) > now;
}

/** Whose the record is, and whether it is alive. `revise` then reads a wanted Service's spec into it. */
export function lifeOf(
  record: ServiceRecord | undefined,
  service: Service | undefined,
  config: ClusterConfig,
  now: number,
): Claim | undefined {
  const wanted = isWanted(service, config) ? service : undefined;
  if (record === undefined || isVacated(record)) return wanted ? blankClaim(wanted, now) : record?.claim;
  const { claim } = record;
  const same = service?.metadata.uid === claim.uid ? service : undefined;
  if (claim.state === "gone" || (same && wanted && claim.state === "active")) return claim;

  const deleted = same === undefined || same.metadata.deletionTimestamp !== undefined;
  const retained = (same && new AnnotationReader(same).get(ANNOTATIONS.retain)) ?? claim.retainSeconds ?? 0;
  const heldUntil =
    claim.state === "held" ? claim.heldUntil : deleted && retained > 0 ? now + retained * 1000 : undefined;
  if (wanted && (record.hold?.uid === claim.uid || heldUntil !== undefined)) {
    return {
      ...blankClaim(wanted, now, claim.prefix),
      epoch: claim.epoch,
      createdAt: claim.createdAt,
      retryRequestedAt: claim.retryRequestedAt,
    };
  }
  const recreating =
    deleted &&
    isBeingRecreated(record, now) &&
    (service === undefined || service.metadata.deletionTimestamp !== undefined);
  // The old Service keeps serving for as long as somebody else's finalizer keeps it in being.
  if (recreating && same && claim.state === "active") return claim;
  const state = recreating || (heldUntil ?? 0) > now ? "held" : "gone";
  return state === claim.state ? claim : { ...claim, state, heldUntil, changedAt: now, retryRequestedAt: now };
}

function labelsOf({ metadata }: Service, config: ClusterConfig): Labels | undefined {
  const keys = config.configurations.flatMap(({ serviceLabelSelector }) => keysOf(serviceLabelSelector));
  const labels = Object.entries(metadata.labels ?? {}).filter(([key]) => keys.includes(key));
  return labels.length > 0 ? Object.fromEntries(labels) : undefined;
}

/** The settings that go into an intent. */
const settingsOf = memoize(({ azure, policy, mode, multiple, localPools }: ClusterConfig) =>
  fingerprint([
    azure.subnetName,
    azure.vnetName,
    azure.vnetResourceGroup,
    azure.disableOutboundSNAT,
    azure.sharedProbe,
    policy,
    mode,
    multiple,
    localPools,
  ]),
);

/** Status, resourceVersion, finalizers and foreign metadata are not inputs. */
export function inputsOf(service: Service, config: ClusterConfig): string {
  const { spec, metadata } = service;
  return fingerprint([
    Object.fromEntries(Object.entries(metadata.annotations ?? {}).filter(([key]) => isMeantForBerth(key))),
    labelsOf(service, config),
    spec.ports?.map(({ name, port, protocol, nodePort, appProtocol }) => [name, port, protocol, nodePort, appProtocol]),
    [
      spec.ipFamilies,
      spec.loadBalancerIP,
      spec.loadBalancerSourceRanges,
      spec.externalTrafficPolicy,
      spec.healthCheckNodePort,
      spec.sessionAffinity,
    ],
    settingsOf(config),
  ]);
}

export function retryRequestOf(claim: Claim, service: Service, now: number): Pick<Claim, "retry" | "retryRequestedAt"> {
  const text = new AnnotationReader(service).get(ANNOTATIONS.retry);
  const retry = text === undefined ? claim.retry : fingerprint(text);
  // A value that was there from the start asks for nothing.
  return {
    retry,
    retryRequestedAt:
      retry === claim.retry || claim.inputs === "" ? claim.retryRequestedAt : Math.max(now, claim.retryRequestedAt + 1),
  };
}

export interface ClaimSource {
  service: Service;
  config: ClusterConfig;
  record: ServiceRecord | undefined;
  find: FindAddress;
  now: number;
}

/** Whatever is wrong with an edit, the last good intent stays in force. */
export function revise(
  claim: Claim,
  { service, config, record, find, now }: ClaimSource,
  lookup?: Claim["lookupBackoff"],
): Claim {
  const reader = new AnnotationReader(service);
  const reading = readService(service, config, claim.prefix, find);
  const inputs = inputsOf(service, config);
  const retainSeconds = reader.get(ANNOTATIONS.retain) ?? (reader.errors.size > 0 ? claim.retainSeconds : undefined);
  const base: Claim = {
    ...claim,
    ...retryRequestOf(claim, service, now),
    inputs,
    changedAt: inputs === claim.inputs ? claim.changedAt : now,
    warnings: reading.warnings.length > 0 ? reading.warnings : undefined,
    problem: reading.problem,
    lookupBackoff: lookup,
    retainSeconds,
    paused: undefined,
    reclaim: record && appliedStatesOf(record).some(({ addresses }) => addresses) ? undefined : claim.reclaim,
  };
  const intent = lookup ? undefined : reading.intent && keepAddressNames(reading.intent, claim, record);
  const wish = { intent, labels: labelsOf(service, config), allowed: reading.allowed };
  const { unreadable } = reading;
  const unreadableSources = unreadable && invalid("InvalidSource", unreadable.message);
  const paused = reader.get(ANNOTATIONS.paused) === true;
  if (intent !== undefined && !paused) return { ...base, ...wish, unreadableSources, accessLimit: undefined };

  // The edit is refused, or waits. A source that cannot be read closes all the same.
  const last = claim.intent;
  const closed = unreadable && last?.access ? { ...last, access: narrowAccess(last.access, unreadable.access) } : last;
  const idle = intent !== undefined && equal(wish, { intent: last, labels: claim.labels, allowed: claim.allowed });
  const pause = idle ? "idle" : "editWaiting";
  return {
    ...base,
    intent: closed,
    unreadableSources,
    accessLimit: last ? undefined : unreadable?.access,
    paused: paused ? pause : undefined,
  };
}

/** Adding or dropping a family changes the usual name of the other's public IP, but must not change its address. */
function keepAddressNames(intent: Intent, claim: Claim, record: ServiceRecord | undefined): Intent {
  const known = [
    ...Object.values(record?.publicIps ?? {}).flatMap(({ spec: applied }) => applied ?? []),
    ...(claim.intent?.publicIps ?? []),
  ];
  const stem = (ref: string): string => ref.slice(ref.toLowerCase().indexOf(claim.prefix)).replace(/-IPv[46]$/i, "");
  const rename = (use: PublicIpSpec): PublicIpSpec => {
    if (!use.generated) return use;
    const kin = known.filter(
      ({ ref }) =>
        ref.toLowerCase().includes(claim.prefix) &&
        sameName(stem(ref), stem(use.ref)) &&
        sameName(groupOfRef(ref), groupOfRef(use.ref)),
    );
    const before = kin.find(({ family }) => family === use.family);
    if (before !== undefined) return sameName(before.ref, use.ref) ? use : { ...use, ref: before.ref };
    return kin.some(({ ref }) => sameName(ref, use.ref)) ? { ...use, ref: `${use.ref}-${use.family}` } : use;
  };
  const addresses = intent.publicIps.map(rename);
  const frontends = intent.loadBalancer.frontends.map((frontend, i) =>
    frontend.publicIp === undefined ? frontend : { ...frontend, publicIp: addresses[i]?.ref },
  );
  return { ...intent, publicIps: addresses, loadBalancer: { ...intent.loadBalancer, frontends } };
}
