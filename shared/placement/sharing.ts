// Which Services share an address, and whether another may join them. An address's key is that of `addressKey`.
import { type Failure, refusal } from "../azure/failure.ts";
import { balancerName, configurationOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { splitName } from "../kubernetes/objects.ts";
import { addressKey, addressKeys, isAttached } from "../rollout/target.ts";
import type { State } from "../state/documents.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { assignmentOf, type ServiceRecord } from "../state/records.ts";
import { type Intent, type LoadBalancerSpec, portConflict, portsClash } from "../state/specs.ts";

export const CROSSES_NAMESPACES: Failure = refusal(
  "PolicyViolation",
  "The address is used in another namespace. Choose another, or set policy.shareAcrossNamespaces.",
);

interface SpecOnBalancer {
  balancer: string;
  spec: LoadBalancerSpec;
}

/** The spec in the Service's assignment. An adopted Service may have none, and then its applied specs count. */
function assignedSpecs(record: ServiceRecord): SpecOnBalancer[] {
  const { configuration, intent } = assignmentOf(record) ?? {};
  if (configuration === undefined) return [];
  return intent === undefined
    ? appliedSpecs(record)
    : [{ balancer: balancerName(configuration, intent.side), spec: intent.loadBalancer }];
}

function appliedSpecs({ balancers }: ServiceRecord): SpecOnBalancer[] {
  return Object.entries(balancers).flatMap(([balancer, { spec }]) => (spec ? [{ balancer, spec }] : []));
}

/** During a move, the spec that the Service returns to if Azure rejects the move. */
function rollbackSpecs(record: ServiceRecord): SpecOnBalancer[] {
  const { configuration = "", intent } = assignmentOf(record)?.from ?? {};
  return intent ? [{ balancer: balancerName(configuration, intent.side), spec: intent.loadBalancer }] : [];
}

export function specsInUse(record: ServiceRecord): SpecOnBalancer[] {
  return [...appliedSpecs(record), ...assignedSpecs(record), ...rollbackSpecs(record)];
}

export function assignedKeys(record: ServiceRecord): string[] {
  return assignedSpecs(record).flatMap(({ balancer, spec }) => addressKeys(record, balancer, spec));
}

/** The addresses that Azure has confirmed for the Service on one configuration. */
function appliedKeys(record: ServiceRecord, configuration: string | undefined): string[] {
  return appliedSpecs(record)
    .filter(({ balancer }) => configurationOf(balancer) === configuration)
    .flatMap(({ balancer, spec }) => addressKeys(record, balancer, spec));
}

export function desiredKeys(record: ServiceRecord, intent: Intent): string[] {
  return addressKeys(record, balancerName(assignmentOf(record)?.configuration ?? "", intent.side), intent.loadBalancer);
}

export class Sharing {
  readonly #assignedTo = new Map<string, Map<string, ServiceRecord>>();
  /** The configuration where each address is attached. `service` is unset if something foreign uses it. */
  readonly #attachments = new Map<string, { configuration: string; service?: string }>();
  readonly #attachedTo = new Map<string, ServiceRecord[]>();
  readonly #pinned = new Set<string | undefined>();
  readonly #foreignKeys = new Set<string>();
  readonly #linkedKeys = new Set<string>();
  readonly #mayCrossNamespaces: boolean;

  constructor(config: ClusterConfig, { services, writers: { balancers } }: Pick<State, "services" | "writers">) {
    this.#mayCrossNamespaces = config.policy.shareAcrossNamespaces;
    for (const [balancer, { foreignUsage }] of balancers) {
      for (const key of foreignUsage?.linkedAddresses ?? []) this.#linkedKeys.add(key);
      for (const key of foreignUsage?.foreignAddresses ?? []) {
        this.#foreignKeys.add(key);
        this.#attachments.set(key, { configuration: configurationOf(balancer) });
      }
    }
    for (const record of services.values()) {
      this.replace(record, record);
      const intents = [record.claim.intent, record.assignment?.intent];
      const specs = [...intents.map((intent) => intent?.loadBalancer), ...appliedSpecs(record).map(({ spec }) => spec)];
      for (const { pinned } of specs.flatMap((spec) => spec?.frontends ?? [])) this.#pinned.add(pinned);
      for (const { balancer, spec } of rollbackSpecs(record))
        this.#attach(record, balancer, addressKeys(record, balancer, spec));
      for (const [balancer, applied] of record.claim.state === "gone" ? [] : Object.entries(record.balancers))
        if (isAttached(applied) && applied.spec) this.#attach(record, balancer, ownedNames(applied, "address"));
    }
  }

  #attach(record: ServiceRecord, balancer: string, keys: readonly string[]): void {
    for (const key of keys) {
      this.#attachments.set(key, { configuration: configurationOf(balancer), service: record.name });
      this.#attachedTo.set(key, [...(this.#attachedTo.get(key) ?? []), record]);
    }
  }

  replace(before: ServiceRecord, after: ServiceRecord): void {
    for (const key of assignedKeys(before)) this.#assignedTo.get(key)?.delete(before.name);
    for (const key of assignedKeys(after))
      this.#assignedTo.set(key, (this.#assignedTo.get(key) ?? new Map<string, ServiceRecord>()).set(after.name, after));
  }

  /** The other Services that use these addresses, directly or through a dual-stack sharer's second address. */
  sharers(record: ServiceRecord, keys: readonly string[]): ServiceRecord[] {
    const found = new Map<string, ServiceRecord>();
    const reached = new Set(keys);
    const current = assignmentOf(record)?.configuration;
    const attachedHere = appliedKeys(record, current);
    for (const key of reached) {
      for (const [name, user] of this.#isShared(key) ? (this.#assignedTo.get(key) ?? []) : []) {
        if (name === record.name || found.has(name)) continue;
        // A Service that was assigned this address elsewhere, while it was detached, must not pull this one there.
        if (attachedHere.includes(key) && user.assignment?.configuration !== current) continue;
        found.set(name, user);
        for (const next of assignedKeys(user)) reached.add(next);
      }
    }
    return [...found.values()];
  }

  /** A public IP's key has a slash. An unpinned private address on two records was reallocated, and is not shared. */
  #isShared(key: string): boolean {
    return key.includes("/") || this.#pinned.has(key);
  }

  /** What keeps these addresses from moving: a foreign rule, a Private Link service, or a Service yet to detach. */
  moveBlocker(record: ServiceRecord, keys: readonly string[], sharers: readonly ServiceRecord[]): string | undefined {
    if (keys.some((key) => this.#linkedKeys.has(key))) return "a Private Link service";
    if (keys.some((key) => this.#foreignKeys.has(key))) return "something that is not Berth's";
    const current = assignmentOf(record)?.configuration;
    const moving = [record, ...sharers].map(({ name }) => name);
    const stays = (key: string): ServiceRecord[] =>
      (this.#attachedTo.get(key) ?? []).filter(
        (one) => !moving.includes(one.name) && appliedKeys(one, current).includes(key),
      );
    const [other] = keys.filter((key) => this.#isShared(key)).flatMap(stays);
    return other && `Service ${other.name} still`;
  }

  /** The configuration where something else keeps one of these addresses attached. */
  attachedConfiguration(record: ServiceRecord, keys: readonly string[]): string | undefined {
    const assigned = assignedKeys(record);
    const attachments = keys
      .filter((key) => !assigned.includes(key) && this.#isShared(key))
      .flatMap((key) => this.#attachments.get(key) ?? []);
    return attachments.find(({ service }) => service !== record.name)?.configuration;
  }

  refusalOf(record: ServiceRecord, intent: Intent, sharers: readonly ServiceRecord[]): Failure | undefined {
    if (!this.#mayCrossNamespaces && sharesAcrossNamespaces(record, intent, sharers)) return CROSSES_NAMESPACES;
    // A port stays taken until its rule is gone from Azure, since the edit that frees it may yet fail or be undone.
    const holders = desiredKeys(record, intent)
      .filter((key) => this.#isShared(key))
      .flatMap((key) => this.#attachedTo.get(key) ?? [])
      .filter(({ name }) => name !== record.name);
    return [...sharers, ...holders]
      .map((sharer) => portClash(record, intent, sharer))
      .find((clash) => clash !== undefined);
  }
}

export function inDifferentNamespaces(a: ServiceRecord, b: ServiceRecord): boolean {
  return splitName(a.name).namespace !== splitName(b.name).namespace;
}

/** If two Services already share when the policy comes to forbid it, only the newer one is refused. */
function sharesAcrossNamespaces(record: ServiceRecord, intent: Intent, sharers: readonly ServiceRecord[]): boolean {
  const assigned = assignedKeys(record);
  const joining = desiredKeys(record, intent).some((key) => !assigned.includes(key));
  return sharers.some((sharer) => inDifferentNamespaces(record, sharer) && (joining || byCreation(sharer, record) < 0));
}

/** The owner of each address that these Services share: the Service that it was made for, or else its oldest user. */
export function ownersAmong(group: readonly ServiceRecord[]): ServiceRecord[] {
  const uses = group.toSorted(byCreation).flatMap((record) =>
    assignedSpecs(record).flatMap(({ balancer, spec }) =>
      spec.frontends.map((frontend) => ({
        record,
        key: addressKey(record, balancer, frontend),
        wasMadeForIt: frontend.publicIp?.toLowerCase().includes(record.claim.prefix) ?? frontend.pinned === undefined,
      })),
    ),
  );
  return [...Map.groupBy(uses, ({ key }) => key)]
    .filter(([key, users]) => key !== undefined && users.length > 1)
    .map(([, users]) => (users.find(({ wasMadeForIt }) => wasMadeForIt) ?? users[0]!).record);
}

export function byCreation(a: ServiceRecord, b: ServiceRecord): number {
  return a.claim.createdAt - b.claim.createdAt || (a.name < b.name ? -1 : 1);
}

interface AddressPort {
  key: string | undefined;
  protocol: string;
  frontendPort: number;
}

function portsOf(record: ServiceRecord, specs: readonly SpecOnBalancer[]): AddressPort[] {
  return specs.flatMap(({ balancer, spec }) =>
    spec.frontends.flatMap((frontend) =>
      frontend.rules.map((rule) => ({ ...rule, key: addressKey(record, balancer, frontend) })),
    ),
  );
}

function portClash(record: ServiceRecord, intent: Intent, sharer: ServiceRecord): Failure | undefined {
  const balancer = balancerName(assignmentOf(record)?.configuration ?? "", intent.side);
  const theirs = portsOf(sharer, specsInUse(sharer));
  const held = portsOf(record, [...appliedSpecs(record), ...rollbackSpecs(record)]);
  const isHeld = ({ key, protocol, frontendPort }: AddressPort): boolean =>
    held.some((one) => one.key === key && one.protocol === protocol && one.frontendPort === frontendPort);
  const clash = portsOf(record, [{ balancer, spec: intent.loadBalancer }]).find(
    (mine) => theirs.some((other) => mine.key === other.key && portsClash(mine, other)) && !isHeld(mine),
  );
  return clash && portConflict(clash, `Service ${sharer.name}`);
}
