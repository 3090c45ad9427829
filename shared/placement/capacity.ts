// Counts the rules on each configuration's nodes: both sides, whether applied or only assigned so far.
import { balancerName, configurationOf, sharedPoolKind, type Side } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { State } from "../state/documents.ts";
import type { ServiceRecord } from "../state/records.ts";
import { countRules, type Intent, type LoadBalancerSpec, rulesOf } from "../state/specs.ts";
import { specsInUse } from "./sharing.ts";

/** A Service, and the intent that it would be admitted with. */
export interface Placeable {
  record: ServiceRecord;
  intent: Intent;
}

type RuleCounts = Map<string, number>;

function add(counts: RuleCounts, key: string, rules: number): void {
  counts.set(key, (counts.get(key) ?? 0) + rules);
}

export class Capacity {
  readonly #config: ClusterConfig;
  readonly #byConfiguration: RuleCounts = new Map();
  readonly #byBalancer: RuleCounts = new Map();

  constructor(config: ClusterConfig, { services, writers: { balancers } }: Pick<State, "services" | "writers">) {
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
   * The configuration that would overflow if these Services ended up with these intents on `configuration`.
   * A change that adds no rules always fits, so a flip never costs a Service its place.
   */
  overflow(configuration: string, group: readonly Placeable[]): string | undefined {
    const growth: RuleCounts = new Map();
    for (const { record, intent } of group) {
      for (const [balancer, current] of footprint(record)) this.#charge(growth, configurationOf(balancer), current, -1);
      this.#charge(growth, configuration, intent.loadBalancer, 1);
    }
    return this.#config.configurations.find(
      ({ name, maxRules }) => (growth.get(name) ?? 0) > 0 && this.used(name) + (growth.get(name) ?? 0) > maxRules,
    )?.name;
  }

  /** cloud-provider-azure's order: an empty load balancer, then one not yet made, then the fewest rules. */
  choose(candidates: readonly string[], side: Side): { configuration: string; why: string } | undefined {
    // 0.5 puts a load balancer that does not exist yet between an empty one and one with a rule.
    const rank = (name: string): number => this.#byBalancer.get(balancerName(name, side)) ?? 0.5;
    const [configuration] = candidates.toSorted((a, b) => rank(a) - rank(b));
    if (configuration === undefined) return undefined;
    const among =
      rank(configuration) < 1 ? "the first eligible one with no rules" : "the eligible one with the fewest rules";
    const why = `it was ${candidates.length === 1 ? "the only eligible configuration with room" : among}`;
    return { configuration, why };
  }

  #count(record: ServiceRecord, sign: number): void {
    for (const [balancer, spec] of footprint(record)) {
      add(this.#byBalancer, balancer, sign * countRules(spec));
      this.#charge(this.#byConfiguration, configurationOf(balancer), spec, sign);
    }
  }

  #charge(counts: RuleCounts, configuration: string, spec: LoadBalancerSpec, sign: number): void {
    const everywhere = sharedPoolKind(this.#config, rulesOf(spec)[0]?.pool ?? "")?.nodes === "all";
    const names = everywhere ? this.#config.configurations.map(({ name }) => name) : [configuration];
    for (const name of names) add(counts, name, sign * countRules(spec));
  }
}

/** For each load balancer, whichever of the Service's applied and assigned specs has the most rules. */
function footprint(record: ServiceRecord): Map<string, LoadBalancerSpec> {
  const specs = new Map<string, LoadBalancerSpec>();
  for (const { balancer, spec } of specsInUse(record))
    if (countRules(spec) >= countRules(specs.get(balancer))) specs.set(balancer, spec);
  return specs;
}
