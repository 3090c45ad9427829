// Patches a live load balancer with what its Services want. All else goes back as it came.
import { type Failure, refusal } from "../../azure/failure.ts";
import { balancerId, refersTo } from "../../azure/ids.ts";
import { localPoolName, OWNER_TAG, prefixIn, SHARED_PROBE, sharedPoolKind } from "../../azure/names.ts";
import type { ArmFrontend, ArmRule, LoadBalancer } from "../../azure/resources.ts";
import { mergeTags } from "../../azure/tags.ts";
import { mergeParts, ownedNames } from "../../state/owned-parts.ts";
import {
  type LoadBalancerSpec,
  portConflict,
  portsClash,
  type Probe,
  type Rule,
  rulesOf,
  sharedProbeOf,
} from "../../state/specs.ts";
import { equal } from "../../util/json.ts";
import { sortedSet } from "../../util/lists.ts";
import { sameName } from "../../util/text.ts";
import type { Difference, Plan, PlanItem, PlanOutcome } from "../../writer/plan.ts";
import {
  isFilled,
  isNicBased,
  isPreconfigured,
  poolAddresses,
  poolBody,
  type PoolContext,
} from "../backend-pool/plan.ts";
import { LoadBalancerDraft } from "./draft.ts";
import { bindFrontends } from "./frontends.ts";
import {
  frontendsOf,
  heldAddress,
  isOwned,
  nameIn,
  ownedPartsOf,
  poolsOf,
  probeSettings,
  ruleSettings,
} from "./live.ts";

export interface BalancerContext extends PoolContext {
  zones: string[];
  /** Lower-case names of the frontends that carry a Private Link service. */
  linked: ReadonlySet<string>;
}

/** One Service's part in the plan. */
interface Work extends PlanItem<LoadBalancerSpec> {
  want: LoadBalancerSpec | null;
  prefixes: string[];
  outcome: PlanOutcome;
}

interface Job extends BalancerContext {
  draft: LoadBalancerDraft;
  /** Lower-case frontend name → the Services that stand on it, even with no rule. */
  standing: Map<string, Set<string>>;
  /** The prefixes of all Services with an account here. */
  known: Set<string>;
}

export function planBalancer(
  context: BalancerContext,
  live: LoadBalancer | undefined,
  choices: readonly PlanItem<LoadBalancerSpec>[],
): Plan<LoadBalancer> {
  const works = choices.flatMap((choice): Work[] => {
    if (choice.want === undefined) return [];
    const prefixes = sortedSet([
      ...ownedNames(choice.entry, "prefix"),
      ...(choice.want === null ? [] : [choice.record.claim.prefix]),
    ]);
    return [{ ...choice, want: choice.want, prefixes, outcome: { differences: [], facts: { owned: {} } } }];
  });
  const outcomes = new Map(works.map(({ record, outcome }) => [record.name, outcome]));
  const barred = refusalToTouch(context, live);
  if (barred !== undefined) {
    for (const { want, entry, outcome } of works)
      if (want !== null || entry?.spec !== undefined) outcome.refusal = barred;
    return { body: live ?? null, outcomes, common: [] };
  }

  const known = new Set(choices.flatMap(({ record, entry }) => [record.claim.prefix, ...ownedNames(entry, "prefix")]));
  const job: Job = { ...context, draft: new LoadBalancerDraft(live), standing: new Map(), known };
  for (const { record, entry, want } of choices)
    if (want !== null) stand(job, record.name, ownedNames(entry, "frontend"));
  for (const work of works) removeRules(job, work);
  for (const work of works) work.outcome.refusal = work.want === null ? undefined : apply(job, work, work.want);
  const vacated = removeUnused(job, works, choices);
  return { outcomes, ...finish(job, live, works, vacated) };
}

export function refusalToTouch({ config, balancer }: PoolContext, live: LoadBalancer | undefined): Failure | undefined {
  if (!isOwned(live, config)) {
    return refusal(
      "ResourceConflict",
      `Load balancer ${balancer} lacks the tag ${OWNER_TAG}=${config.clusterName}, so it is not Berth's to change. Configure another name, or restore the tag.`,
    );
  }
  return sameName(live?.sku?.name, "Basic")
    ? refusal("ResourceConflict", `Load balancer ${balancer} is of the Basic SKU. Upgrade it to Standard.`)
    : undefined;
}

function stand(job: Job, service: string, frontends: readonly string[]): void {
  for (const name of frontends) job.standing.set(name, (job.standing.get(name) ?? new Set()).add(service));
}

function note({ outcome }: Work, action: Difference["action"], what: string): void {
  outcome.differences.push({ action, what });
}

function removeRules({ draft }: Job, work: Work): void {
  const wanted = new Set(rulesOf(work.want ?? undefined).map(({ name }) => name.toLowerCase()));
  for (const name of draft.namesUnder(work.prefixes)) {
    const rule = draft.rules.get(name);
    if (rule === undefined || wanted.has(name)) continue;
    draft.removeRule(name);
    note(work, "remove", `rule ${rule.name}`);
    // Whatever a rule of ours stood on is ours to clear away.
    work.entry = {
      ...work.entry,
      owned: mergeParts(work.entry?.owned, { frontend: frontendsOf(rule) }),
    };
  }
}

function isOwn({ prefixes }: Work, name: string): boolean {
  return prefixes.includes(prefixIn(name) ?? "");
}

function apply(job: Job, work: Work, want: LoadBalancerSpec): Failure | undefined {
  const { draft, standing, linked } = job;
  const { record, entry, outcome } = work;
  const isShared = ({ name }: ArmFrontend): boolean =>
    linked.has(name.toLowerCase()) ||
    draft.rulesOn(name).some((rule) => !isOwn(work, rule.name)) ||
    [...(standing.get(name.toLowerCase()) ?? [])].some((service) => service !== record.name);
  const before = new Set(draft.namesUnder(work.prefixes).filter((name) => draft.frontends.has(name)));
  const frontends = bindFrontends({ ...job, isShared }, work, want.frontends);
  if (!Array.isArray(frontends)) return frontends;
  stand(
    job,
    record.name,
    frontends.map(({ name }) => name.toLowerCase()),
  );

  // A Service that is stuck on an earlier spec must not pull the shared probe back to it.
  for (const probe of want.probes)
    putProbe(job, work, (sameName(probe.name, SHARED_PROBE) && sharedProbeOf(job.config)) || probe);
  const addresses = [];
  for (const [i, frontend] of frontends.entries()) {
    const wanted = want.frontends[i]!;
    if (!draft.isLive(frontend))
      note(work, before.has(frontend.name.toLowerCase()) ? "change" : "add", `frontend ${frontend.name}`);
    const problem =
      wanted.rules.slice(0, 1).map(({ pool }) => putPool(job, work, pool))[0] ??
      putRules(job, work, frontend, wanted.rules);
    if (problem !== undefined) return problem;
    addresses.push(...heldAddress(record.claim.prefix, wanted, frontend));
  }
  const remembered = entry?.addresses?.filter(({ address }) => !entry.abandoned?.includes(address));
  const held = want.frontends.length === 0 ? remembered : addresses;
  const abandoned = entry?.abandoned?.filter((one) => !held?.some(({ address }) => address === one));
  outcome.facts = {
    ...outcome.facts,
    owned: ownedPartsOf(record.claim.prefix, want, frontends),
    addresses: held?.length ? held : undefined,
    abandoned,
  };
  return undefined;
}

function putProbe({ draft }: Job, work: Work, { name, ...settings }: Probe): void {
  const existing = draft.probes.get(name.toLowerCase());
  const same = existing !== undefined && equal(probeSettings(existing), settings);
  if (!same)
    draft.probes.set(name.toLowerCase(), {
      name,
      ...existing,
      properties: { ...existing?.properties, requestPath: undefined, ...settings },
    });
  if (!same || !draft.isLive(existing))
    note(work, existing && draft.isLive(existing) ? "change" : "add", `probe ${name}`);
}

function putPool(job: Job, work: Work, name: string | undefined): Failure | undefined {
  if (name === undefined) return undefined;
  const { draft, config, balancer } = job;
  const pool = draft.pools.get(name.toLowerCase()) ?? poolBody(job, name, undefined);
  draft.pools.set(name.toLowerCase(), pool);
  if (!draft.isLive(pool)) note(work, "add", `pool ${name}`);
  if (isNicBased(pool) && !isPreconfigured(job)) {
    return refusal(
      "ResourceConflict",
      `Pool ${name} of load balancer ${balancer} is NIC-based, and Berth leaves it untouched. Migrate it to an IP-based pool first.`,
    );
  }
  const shared = sharedPoolKind(config, name) !== undefined;
  const isNew = !shared && !ownedNames(work.entry, "pool").includes(name.toLowerCase());
  // A generated rule on it is an earlier namesake's, even if a lost table has made that an orphan.
  const isForeignUser = (rule: ArmRule): boolean =>
    prefixIn(rule.name) === undefined && poolsOf(rule).includes(name.toLowerCase());
  if (isNew && draft.isLive(pool) && draft.allRules().some(isForeignUser)) {
    return refusal(
      "ResourceConflict",
      `Pool ${name} of load balancer ${balancer} is not Berth's. Rename the Service, or that pool.`,
    );
  }
  work.outcome.unfilled ||= (shared || isLocalPool(job, work, name)) && !isFilled(job, pool);
  if (shared && !isPreconfigured(job) && poolAddresses(pool).length === 0) {
    work.outcome.facts.warning = `No node backs load balancer ${balancer}. Check its primaryVMSet and nodeSelector, and the nodes' addresses.`;
  }
  return undefined;
}

function isLocalPool({ config }: Job, { record, prefixes }: Work, name: string): boolean {
  return prefixes.some((prefix) =>
    (["IPv4", "IPv6"] as const).some((family) => sameName(name, localPoolName(config, record.name, prefix, family))),
  );
}

function putRules(job: Job, work: Work, frontend: ArmFrontend, rules: readonly Rule[]): Failure | undefined {
  const { draft, config, balancer } = job;
  const reference = (kind: string, child: string | undefined): { id: string } | undefined =>
    child === undefined ? undefined : { id: `${balancerId(config.azure, balancer)}/${kind}/${child}` };
  for (const { name, pool, probe, ...settings } of rules) {
    const existing = draft.rules.get(name.toLowerCase());
    if (existing && equal(ruleSettings(existing), settings) && isWired(existing, frontend.name, pool, probe)) continue;
    const rival = draft.rulesOn(frontend.name).find((other) => !isOwn(work, other.name) && takesPort(other, settings));
    if (rival !== undefined) return portConflict(settings, `rule ${rival.name} of load balancer ${balancer}`);
    const wiring = {
      frontendIPConfiguration: reference("frontendIPConfigurations", frontend.name),
      backendAddressPool: reference("backendAddressPools", pool),
      // Azure mirrors the pool here, and the two must not disagree.
      backendAddressPools: undefined,
      probe: reference("probes", probe),
    };
    draft.setRule({ name, ...existing, properties: { ...existing?.properties, ...settings, ...wiring } });
    note(work, existing ? "change" : "add", `rule ${name}`);
  }
  return undefined;
}

function isWired(rule: ArmRule, frontend: string, pool: string | undefined, probe: string | undefined): boolean {
  const { frontendIPConfiguration, probe: probeReference } = rule.properties;
  return (
    refersTo(frontendIPConfiguration, frontend) &&
    sameName(poolsOf(rule)[0], pool) &&
    sameName(nameIn(probeReference), probe)
  );
}

function takesPort(other: ArmRule, wanted: Pick<Rule, "protocol" | "frontendPort">): boolean {
  const {
    frontendPort,
    frontendPortRangeStart: from,
    frontendPortRangeEnd: to = 0,
    frontendIPConfigurations: outbound,
  } = other.properties;
  if (outbound?.length) return false;
  const port = from ? Math.min(Math.max(wanted.frontendPort, from), to) : (frontendPort ?? 0);
  return portsClash({ protocol: ruleSettings(other).protocol, frontendPort: port }, wanted);
}

/** Frontends, probes and pools go with their last user. Returns the frontends that went, each with that user. */
function removeUnused(
  job: Job,
  works: readonly Work[],
  choices: readonly PlanItem<LoadBalancerSpec>[],
): [Work, ArmFrontend][] {
  const { draft, config, linked, known } = job;
  const needed = mergeParts(
    ...choices.filter(({ want }) => want === undefined).map(({ entry }) => entry?.owned),
    ...works.map(({ outcome }) => outcome.facts.owned),
    {
      probe: draft.allRules().flatMap((rule) => nameIn(rule.properties.probe) ?? []),
      pool: draft.allRules().flatMap(poolsOf),
    },
  );
  const vacated: [Work, ArmFrontend][] = [];
  for (const work of works) {
    const named = draft.namesUnder(work.prefixes);
    for (const name of [...named, ...ownedNames(work.entry, "probe")]) {
      const probe = draft.probes.get(name);
      if (probe && !needed.probe?.includes(name) && draft.probes.delete(name))
        note(work, "remove", `probe ${probe.name}`);
    }
    for (const name of ownedNames(work.entry, "pool")) {
      const pool = draft.pools.get(name);
      const ours =
        pool &&
        !isNicBased(pool) &&
        (sharedPoolKind(config, name) ? !isPreconfigured(job) : isLocalPool(job, work, name));
      if (ours && !needed.pool?.includes(name) && draft.pools.delete(name)) note(work, "remove", `pool ${pool.name}`);
    }
    for (const name of new Set([...named, ...ownedNames(work.entry, "frontend")])) {
      const frontend = draft.frontends.get(name);
      if (frontend === undefined || prefixIn(name) === undefined || needed.frontend?.includes(name)) continue;
      const users = draft.rulesOn(name);
      if (linked.has(name) || users.some((rule) => !known.has(prefixIn(rule.name) ?? ""))) leave(work, frontend);
      else if (users.length === 0 && draft.frontends.delete(name)) vacated.push([work, frontend]);
    }
  }
  return vacated;
}

/** Something foreign needs the frontend. It stays on record, to be removed when that is no longer so. */
function leave({ outcome }: Work, frontend: ArmFrontend): void {
  outcome.facts.owned = mergeParts(outcome.facts.owned, { frontend: [frontend.name] });
}

function finish(
  job: Job,
  live: LoadBalancer | undefined,
  works: readonly Work[],
  vacated: [Work, ArmFrontend][],
): Omit<Plan<LoadBalancer>, "outcomes"> {
  const { draft, config, balancer } = job;
  const foreign =
    isPreconfigured(job) ||
    [...draft.pools.values()].some((pool) => isNicBased(pool) || !sharedPoolKind(config, pool.name)) ||
    [...draft.probes.keys()].some((name) => prefixIn(name) === undefined && name !== SHARED_PROBE);
  // Azure allows no pool or probe without a frontend, so the last one stays for what is foreign.
  const [keeper, last] = (draft.frontends.size === 0 && foreign ? vacated.pop() : undefined) ?? [];
  if (keeper && last) {
    draft.setFrontend(last);
    leave(keeper, last);
  }
  for (const [work, frontend] of vacated) note(work, "remove", `frontend ${frontend.name}`);
  if (draft.frontends.size === 0) return { body: foreign ? (live ?? null) : null, common: [] };

  const { location, extendedLocation, tags: wanted, systemTags } = config.azure;
  const owner = live === undefined || config.mode === "beside" ? { [OWNER_TAG]: config.clusterName } : {};
  const tags = mergeTags(live?.tags, { ...wanted, ...owner }, systemTags);
  const retag = live !== undefined && !equal(tags, live.tags ?? {}) && works.some(({ want }) => want !== null);
  const base = live ?? { name: balancer, location, extendedLocation, sku: { name: "Standard" } };
  return {
    body: { ...base, tags, properties: { ...live?.properties, ...draft.parts() } },
    common: retag ? [{ action: "change", what: "tags" }] : [],
  };
}
