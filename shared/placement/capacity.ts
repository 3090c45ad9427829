// How many rules each configuration's nodes carry, counting both sides and all that is promised.
import { balancerName, configurationOf, sharedPoolKind, type Side } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { State } from "../state/documents.ts";
import { assignmentOf, type ServiceRecord } from "../state/records.ts";
import { countRules, type LoadBalancerSpec, rulesOf } from "../state/specs.ts";

type Counts = Map<string, number>;

function add(counts: Counts, key: string, rules: number): void {
  counts.set(key, (counts.get(key) ?? 0) + rules);
}

export class Capacity {
  readonly #config: ClusterConfig;
  readonly #byConfiguration: Counts = new Map();
  readonly #byBalancer: Counts = new Map();

  constructor(config: ClusterConfig, { services, balancers }: Pick<State, "services" | "balancers">) {
    this.#config = config;
    for (const [balancer, { foreignUsage }] of balancers) {
      if (foreignUsage === undefined) continue;
      add(this.#byBalancer, balancer, foreignUsage.foreignRules);
      add(this.#byConfiguration, configurationOf(balancer), foreignUsage.foreignRules);
    }
    for (const record of services.values()) this.#count(record, 1);
  }

  used(configuration: string): number {
    return this.#byConfiguration.get(configuration) ?? 0;
  }

  replace(before: ServiceRecord, after: ServiceRecord): void {
    this.#count(before, -1);
    this.#count(after, 1);
  }

  /**
   * The configuration that would overflow if these Services ended up with these holdings on `home`.
   * A change that adds no rules always fits, so a flip never costs a Service its place.
   */
  overflow(home: string, changes: readonly { record: ServiceRecord; holding: LoadBalancerSpec }[]): string | undefined {
    const growth: Counts = new Map();
    for (const { record, holding } of changes) {
      for (const [balancer, held] of footprint(record)) this.#charge(growth, configurationOf(balancer), held, -1);
      this.#charge(growth, home, holding, 1);
    }
    return this.#config.configurations.find(
      ({ name, maxRules }) => (growth.get(name) ?? 0) > 0 && this.used(name) + (growth.get(name) ?? 0) > maxRules,
    )?.name;
  }

  /** cloud-provider-azure's order: an empty load balancer, then one not yet made, then the fewest rules. */
  choose(candidates: readonly string[], side: Side): { configuration: string; why: string } | undefined {
    const rank = (name: string): number => this.#byBalancer.get(balancerName(name, side)) ?? 0.5;
    const [configuration] = candidates.toSorted((a, b) => rank(a) - rank(b));
    if (configuration === undefined) return undefined;
    const among =
      rank(configuration) < 1 ? "the first eligible one with no rules" : "the eligible one with the fewest rules";
    return {
      configuration,
      why: `it was ${candidates.length === 1 ? "the only eligible configuration with room" : among}`,
    };
  }

  #count(record: ServiceRecord, sign: number): void {
    for (const [balancer, holding] of footprint(record)) {
      add(this.#byBalancer, balancer, sign * countRules(holding));
      this.#charge(this.#byConfiguration, configurationOf(balancer), holding, sign);
    }
  }

  #charge(counts: Counts, home: string, holding: LoadBalancerSpec, sign: number): void {
    const everywhere = sharedPoolKind(this.#config, rulesOf(holding)[0]?.pool ?? "")?.nodes === "all";
    const names = everywhere ? this.#config.configurations.map(({ name }) => name) : [home];
    for (const name of names) add(counts, name, sign * countRules(holding));
  }
}

/** On each load balancer, the larger of what a Service has there and what it is promised. */
function footprint(record: ServiceRecord): Map<string, LoadBalancerSpec> {
  const holdings = new Map<string, LoadBalancerSpec>();
  const note = (balancer: string, holding: LoadBalancerSpec | undefined): void => {
    if (holding !== undefined && countRules(holding) >= countRules(holdings.get(balancer)))
      holdings.set(balancer, holding);
  };
  for (const [balancer, entry] of Object.entries(record.balancers)) note(balancer, entry.spec);
  const assignment = assignmentOf(record);
  for (const place of [assignment, assignment?.from]) {
    if (place?.configuration !== undefined && place.intent !== undefined)
      note(balancerName(place.configuration, place.intent.side), place.intent.loadBalancer);
  }
  return holdings;
}
