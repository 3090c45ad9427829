// Who shares an address with whom, and whether one more may join.
import { type Failure, refusal } from "../azure/failure.ts";
import { balancerName, configurationOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { splitName } from "../kubernetes/objects.ts";
import { addressKey, addressKeys, isAttached } from "../rollout/target.ts";
import type { State } from "../state/documents.ts";
import { ownedNames } from "../state/owned-parts.ts";
import { appliedStatesOf, assignmentOf, type ServiceRecord } from "../state/records.ts";
import { type Intent, type LoadBalancerSpec, portConflict, portsClash } from "../state/specs.ts";

interface Place {
  balancer: string;
  holding: LoadBalancerSpec;
}

/** What a Service was let in with or, failing that, found with. */
function tenancy(record: ServiceRecord): Place[] {
  const { configuration, intent } = assignmentOf(record) ?? {};
  if (configuration === undefined) return [];
  return intent === undefined
    ? inAzure(record)
    : [{ balancer: balancerName(configuration, intent.side), holding: intent.loadBalancer }];
}

function inAzure({ balancers }: ServiceRecord): Place[] {
  return Object.entries(balancers).flatMap(([balancer, { spec: applied }]) =>
    applied ? [{ balancer, holding: applied }] : [],
  );
}

/** What it returns to if Azure rejects its move. */
function wayBack(record: ServiceRecord): Place[] {
  const { configuration = "", intent } = assignmentOf(record)?.from ?? {};
  return intent ? [{ balancer: balancerName(configuration, intent.side), holding: intent.loadBalancer }] : [];
}

export function keysHeld(record: ServiceRecord): string[] {
  return tenancy(record).flatMap(({ balancer, holding }) => addressKeys(record, balancer, holding));
}

/** The addresses that Azure has confirmed for it on one configuration. */
function keysAttached(record: ServiceRecord, configuration: string | undefined): string[] {
  return inAzure(record)
    .filter(({ balancer }) => configurationOf(balancer) === configuration)
    .flatMap(({ balancer, holding }) => addressKeys(record, balancer, holding));
}

export function keysWanted(record: ServiceRecord, intent: Intent): string[] {
  return addressKeys(record, balancerName(assignmentOf(record)?.configuration ?? "", intent.side), intent.loadBalancer);
}

export class Sharing {
  readonly #users = new Map<string, Map<string, ServiceRecord>>();
  /** Where each address is attached, and by which Service if by any. */
  readonly #anchors = new Map<string, { configuration: string; service?: string }>();
  readonly #attached = new Map<string, ServiceRecord[]>();
  readonly #pinned = new Set<string | undefined>();
  readonly #tiedDown: ReadonlySet<string>;
  readonly #records: ReadonlyMap<string, ServiceRecord>;

  constructor({ services, balancers }: Pick<State, "services" | "balancers">) {
    this.#records = services;
    this.#tiedDown = new Set(
      [...balancers.values()].flatMap(({ foreignUsage }) => foreignUsage?.foreignAddresses ?? []),
    );
    for (const [balancer, { foreignUsage }] of balancers) {
      for (const key of foreignUsage?.foreignAddresses ?? [])
        this.#anchors.set(key, { configuration: configurationOf(balancer) });
    }
    for (const record of services.values()) {
      this.replace(record, record);
      const intents = [record.claim.intent, record.assignment?.intent];
      const holdings = [
        ...intents.map((intent) => intent?.loadBalancer),
        ...inAzure(record).map(({ holding }) => holding),
      ];
      for (const { pinned } of holdings.flatMap((holding) => holding?.frontends ?? [])) this.#pinned.add(pinned);
      for (const { balancer, holding } of wayBack(record))
        this.#attach(record, balancer, addressKeys(record, balancer, holding));
      for (const [balancer, entry] of record.claim.state === "gone" ? [] : Object.entries(record.balancers))
        if (isAttached(entry) && entry.spec) this.#attach(record, balancer, ownedNames(entry, "address"));
    }
  }

  #attach(record: ServiceRecord, balancer: string, keys: readonly string[]): void {
    for (const key of keys) {
      this.#anchors.set(key, { configuration: configurationOf(balancer), service: record.name });
      this.#attached.set(key, [...(this.#attached.get(key) ?? []), record]);
    }
  }

  replace(before: ServiceRecord, after: ServiceRecord): void {
    for (const key of keysHeld(before)) this.#users.get(key)?.delete(before.name);
    for (const key of keysHeld(after))
      this.#users.set(key, (this.#users.get(key) ?? new Map<string, ServiceRecord>()).set(after.name, after));
  }

  /** Everyone tied to these addresses, directly or through a dual-stack Service's other one. */
  sharers(record: ServiceRecord, keys: readonly string[]): ServiceRecord[] {
    const found = new Map<string, ServiceRecord>();
    const reached = new Set(keys);
    const home = assignmentOf(record)?.configuration;
    const atHome = keysAttached(record, home);
    for (const key of reached) {
      for (const [name, user] of this.#isShared(key) ? (this.#users.get(key) ?? []) : []) {
        if (name === record.name || found.has(name)) continue;
        // Whoever has the address attached does not follow one that was let in elsewhere while it was free.
        if (atHome.includes(key) && user.assignment?.configuration !== home) continue;
        found.set(name, user);
        for (const next of keysHeld(user)) reached.add(next);
      }
    }
    return [...found.values()];
  }

  /** Unless someone pins it, a private address on two records was taken from one of them, and is not shared. */
  #isShared(key: string): boolean {
    return key.includes("/") || this.#pinned.has(key);
  }

  /** What would not move with these addresses: a foreign rule, a Private Link service, or a Service that has yet to leave. */
  moveBlocker(record: ServiceRecord, keys: readonly string[], sharers: readonly ServiceRecord[]): string | undefined {
    if (keys.some((key) => this.#tiedDown.has(key))) return "something that is not Berth's";
    const home = assignmentOf(record)?.configuration;
    const moving = [record, ...sharers].map(({ name }) => name);
    const stays = (key: string): ServiceRecord[] =>
      (this.#attached.get(key) ?? []).filter(
        (one) => !moving.includes(one.name) && keysAttached(one, home).includes(key),
      );
    const [other] = keys.filter((key) => this.#isShared(key)).flatMap(stays);
    return other && `Service ${other.name} still`;
  }

  /** The configuration where something else keeps one of these addresses attached. */
  attachedConfiguration(record: ServiceRecord, keys: readonly string[]): string | undefined {
    const held = keysHeld(record);
    const anchors = keys
      .filter((key) => !held.includes(key) && this.#isShared(key))
      .flatMap((key) => this.#anchors.get(key) ?? []);
    return anchors.find(({ service }) => service !== record.name)?.configuration;
  }

  objection(
    record: ServiceRecord,
    intent: Intent,
    sharers: readonly ServiceRecord[],
    config: ClusterConfig,
  ): Failure | undefined {
    const intruding = !config.policy.shareAcrossNamespaces && intrudes(record, intent, sharers);
    if (intruding || this.trespasses(record, intent, config).length > 0) {
      return refusal(
        "PolicyViolation",
        "The address is used in another namespace. Choose another, or set policy.shareAcrossNamespaces.",
      );
    }
    // A port is its holder's until Azure has let it go: the holder's edit may yet be refused, or taken back.
    const holders = keysWanted(record, intent)
      .filter((key) => this.#isShared(key))
      .flatMap((key) => this.#attached.get(key) ?? [])
      .filter(({ name }) => name !== record.name);
    return [...sharers, ...holders]
      .map((sharer) => portClash(record, intent, sharer))
      .find((clash) => clash !== undefined);
  }

  /** An additional address gets security rules, which would open or close its real owner. */
  trespasses(record: ServiceRecord, { additional }: Intent, config: ClusterConfig): string[] {
    if (config.policy.shareAcrossNamespaces || additional.length === 0) return [];
    const others = [...this.#records.values()].filter((other) => areStrangers(record, other));
    const theirs = others.flatMap(appliedStatesOf).flatMap(({ addresses }) => addresses ?? []);
    return additional.filter((one) => theirs.some(({ address }) => address === one));
  }
}

function areStrangers(a: ServiceRecord, b: ServiceRecord): boolean {
  return splitName(a.name).namespace !== splitName(b.name).namespace;
}

/** When the policy is tightened, it is the later of two users who is flagged. */
function intrudes(record: ServiceRecord, intent: Intent, sharers: readonly ServiceRecord[]): boolean {
  const held = keysHeld(record);
  const joining = keysWanted(record, intent).some((key) => !held.includes(key));
  return sharers.some((sharer) => areStrangers(record, sharer) && (joining || bySeniority(sharer, record) < 0));
}

export function bySeniority(a: ServiceRecord, b: ServiceRecord): number {
  return a.claim.createdAt - b.claim.createdAt || (a.name < b.name ? -1 : 1);
}

function portClash(record: ServiceRecord, intent: Intent, sharer: ServiceRecord): Failure | undefined {
  const portsOf = (
    owner: ServiceRecord,
    places: Place[],
  ): { key: string | undefined; protocol: string; frontendPort: number }[] =>
    places.flatMap(({ balancer, holding }) =>
      holding.frontends.flatMap((frontend) =>
        frontend.rules.map((rule) => ({ ...rule, key: addressKey(owner, balancer, frontend) })),
      ),
    );
  const balancer = balancerName(assignmentOf(record)?.configuration ?? "", intent.side);
  const theirs = portsOf(sharer, [...tenancy(sharer), ...inAzure(sharer), ...wayBack(sharer)]);
  const held = portsOf(record, [...inAzure(record), ...wayBack(record)]);
  const isHeld = ({ key, protocol, frontendPort }: (typeof theirs)[number]): boolean =>
    held.some((one) => one.key === key && one.protocol === protocol && one.frontendPort === frontendPort);
  const clash = portsOf(record, [{ balancer, holding: intent.loadBalancer }]).find(
    (mine) => theirs.some((other) => mine.key === other.key && portsClash(mine, other)) && !isHeld(mine),
  );
  return clash && portConflict(clash, `Service ${sharer.name}`);
}
