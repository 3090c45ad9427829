// A load balancer takes one write at a time: a pool's members, or everything else.
import { type ArmPool, type LoadBalancer, stateOf } from "../../azure/resources.ts";
import { mayRepair, repairAgain } from "../../runner/backoff.ts";
import { includesParts, mergeParts } from "../../state/owned-parts.ts";
import { type LoadBalancerSpec, rulesOf } from "../../state/specs.ts";
import { fingerprint } from "../../util/json.ts";
import { sameName } from "../../util/text.ts";
import { decideBatch, type Write } from "../../writer/decide.ts";
import { attemptOf, isBackingOff } from "../../writer/items.ts";
import { gateOf, type Ledger } from "../../writer/writer.ts";
import { foreignUsageOf } from "../load-balancer/live.ts";
import { type BalancerContext, planBalancer, refusalToTouch } from "../load-balancer/plan.ts";
import { planPools, type PoolWrite } from "./plan.ts";

export type BalancerWrite = Write<LoadBalancer> | (Write<ArmPool> & { pool: string });

export function decideBalancer(
  ledger: Ledger<LoadBalancerSpec>,
  context: BalancerContext,
  live: LoadBalancer | undefined,
): BalancerWrite | undefined {
  const { memo, moment } = ledger;
  const ours = live !== undefined && refusalToTouch(context, live) === undefined;
  const willing = ledger.parties.filter((party) => !isBackingOff(party, moment.now)).map(({ record }) => record.name);
  const pools = (ours ? planPools(context, live, ledger.parties) : []).filter(
    ({ neededBy }) => neededBy.length === 0 || neededBy.some((name) => willing.includes(name)),
  );
  forgetSettled(ledger, pools);
  // On a Failed load balancer, a pool's write is worth trying only for traffic that already flows.
  const matters = ({ name }: PoolWrite): boolean =>
    stateOf(live) === "settled" ||
    ledger.parties.some(({ entry }) => rulesOf(entry?.spec).some(({ pool }) => sameName(pool, name)));
  const due = pools.find((pool) => pool.differs && matters(pool) && isAllowed(ledger, pool));

  // They take turns, so that neither a burst of Services nor one of nodes starves the other.
  const poolFirst = due !== undefined && ledger.landed?.pool === undefined && stateOf(live) === "settled";
  const deferred = new Set(pools.flatMap(({ neededBy }) => neededBy));
  const write = decideBatch(ledger, {
    live,
    plan: (choices) => planBalancer(context, live, choices),
    mayWrite: !poolFirst,
    deferred,
  });

  const traces = mergeParts(...ledger.parties.map(({ entry }) => entry?.owned));
  memo.foreignUsage = ours ? foreignUsageOf(live, context.config, traces, context.linked) : undefined;
  memo.backends = fingerprint(context.backends);
  return write ?? (due && live && writePool(ledger, due, live));
}

function nameOf(pool: PoolWrite): string {
  return pool.name.toLowerCase();
}

function forgetSettled(ledger: Ledger<LoadBalancerSpec>, pools: readonly PoolWrite[]): void {
  const { memo } = ledger;
  const gates = pools.map((pool) => gateOf({ pool: nameOf(pool) }));
  const troubled = gates.filter((_, i) => pools[i]?.differs);
  for (const gate of Object.keys(memo.backoffs ?? {}))
    if (gate.startsWith("pool:") && !troubled.includes(gate)) ledger.open(gate);
  const repairs = Object.entries(memo.repairs ?? {}).filter(([gate]) => gate === "write" || gates.includes(gate));
  const known = pools.flatMap((pool) =>
    pool.differs
      ? Object.entries(memo.pools ?? {}).filter(([name]) => name === nameOf(pool))
      : [[nameOf(pool), pool.inputs] as const],
  );
  memo.repairs = repairs.length > 0 ? Object.fromEntries(repairs) : undefined;
  memo.pools = known.length > 0 ? Object.fromEntries(known) : undefined;
}

/** The pool differs although the nodes are as they were when it was last right. */
function isDrift({ memo }: Ledger<LoadBalancerSpec>, pool: PoolWrite): boolean {
  return (
    pool.neededBy.length === 0 &&
    memo.pools?.[nameOf(pool)] === pool.inputs &&
    memo.backoffs?.[gateOf({ pool: nameOf(pool) })] === undefined
  );
}

function isAllowed(ledger: Ledger<LoadBalancerSpec>, pool: PoolWrite): boolean {
  const gate = gateOf({ pool: nameOf(pool) });
  const damage = { what: `the members of pool ${pool.name}`, inputs: pool.inputs };
  return (
    ledger.isOpen(gate, pool.inputs) &&
    (!isDrift(ledger, pool) || mayRepair(ledger.memo.repairs?.[gate], damage, ledger.moment.now))
  );
}

function writePool(ledger: Ledger<LoadBalancerSpec>, pool: PoolWrite, live: LoadBalancer): BalancerWrite {
  const { memo, moment } = ledger;
  const gate = gateOf({ pool: nameOf(pool) });
  const what = `the members of pool ${pool.name}`;
  if (isDrift(ledger, pool)) {
    const repair = repairAgain(memo.repairs?.[gate], { what, inputs: pool.inputs }, moment);
    memo.repairs = { ...memo.repairs, [gate]: repair };
    for (const party of ledger.parties)
      if (includesParts(party.entry?.owned, { pool: [pool.name] })) ledger.amend(party, { repair });
  } else {
    // Until this write is seen to succeed, nobody knows how the pool was last left.
    memo.pools = Object.fromEntries(Object.entries(memo.pools ?? {}).filter(([name]) => name !== nameOf(pool)));
  }
  const waiting = ledger.parties.filter(({ record }) => pool.neededBy.includes(record.name));
  for (const party of waiting)
    ledger.amend(party, {
      writing: true,
      owned: mergeParts(party.entry?.owned, { pool: [pool.name] }),
    });
  const riders = waiting.map((party) => ({ service: party.record.name, ...attemptOf(party), fallbackLevel: 0 }));
  memo.pending = { etag: live.etag, pool: nameOf(pool), inputs: pool.inputs, items: riders };
  return { pool: pool.name, body: pool.body, differences: [{ action: waiting.length > 0 ? "add" : "change", what }] };
}
