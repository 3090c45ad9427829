// The sole writer of a cluster's public IPs. One run starts a whole wave of them, side by side.
import pLimit from "p-limit";
import { groupOfRef, publicIpId } from "../../azure/ids.ts";
import { type PublicIp, stateOf } from "../../azure/resources.ts";
import type { Run, Step } from "../../ports.ts";
import { listIps } from "../../recovery/step-inventory.ts";
import { readState, wakeNext } from "../../runner/records.ts";
import type { WaveState } from "../../state/writer-state.ts";
import { equal } from "../../util/json.ts";
import { earliest } from "../../util/lists.ts";
import { decideBatch } from "../../writer/decide.ts";
import { isBehind } from "../../writer/items.ts";
import { follow, logFailures, reading, send } from "../../writer/requests.ts";
import { planPublicIp } from "./plan.ts";
import { type Account, AddressBooks } from "./step-state.ts";

/** Writes in flight at once. */
const WAVE = 150;
const CONNECTIONS = 16;
/** ARM refills 10 writes a second. The reserve is for load balancers, and for everyone else on the subscription. */
const REFILL_PER_MS = 10 / 1000;
const RESERVE = 30;

export const addressStep: Step = async (run) => {
  const state = await readState(run);
  if (state === undefined) return undefined;
  const books = new AddressBooks(run, state);
  const { now } = books;
  const due = books.accounts.filter((account) => books.isDue(account));
  const [flying, fresh] = [due.filter(isFlying), due.filter((account) => !isFlying(account))];
  const room = Math.min(WAVE - books.accounts.filter(isFlying).length + flying.length, allowance(books.memo, now));
  const wave = [...flying, ...fresh.slice(0, Math.max(room, 0))];

  const limit = pLimit(CONNECTIONS);
  const read = reader(run, wave, books.accounts.length);
  await limit.map(wave, (account) => decide(run, books, account, read));
  const writes = wave.filter(({ write }) => write !== undefined);
  await books.save();
  await limit.map(writes, async ({ key, ledger, live, write }) => {
    const ref = ledger.parties.find(({ want }) => want)?.want?.ref ?? key;
    const remaining = (await send(run, ledger, publicIpId(run.config.azure, ref), write!, live?.etag))?.remaining;
    if (remaining !== undefined) books.memo.budget = { remaining, at: run.clock.now() };
  });
  for (const { ledger } of wave) {
    if (ledger.failures.length > 0) ledger.showStalls();
    logFailures(run, ledger);
  }
  await books.save();

  const after =
    books.touched.size > 0 ? await wakeNext(run, { ...state, address: books.memo }, [...books.touched]) : undefined;
  const moved = [...(after?.addresses ?? [])].some(([key, parties]) =>
    parties.some((party) => isBehind(party, now) && !equal(party.want, books.wantOf(key, party.record))),
  );
  const waiting = wave.length < due.length ? now + 1000 : undefined;
  const polls = books.accounts.flatMap(({ ledger }) => ledger.memo.pending?.operation?.pollAt ?? []);
  const next = earliest([moved ? now : waiting, ...books.accounts.map(({ ledger }) => ledger.againAt())]);
  // Operations that end at about the same time are read back together.
  return next === undefined || moved ? next : Math.max(next, ...polls.filter((pollAt) => pollAt <= next + 500));
};

function isFlying({ ledger }: Account): boolean {
  return ledger.memo.pending?.operation !== undefined;
}

function allowance({ budget }: WaveState, now: number): number {
  return budget === undefined ? WAVE : Math.floor(budget.remaining + (now - budget.at) * REFILL_PER_MS - RESERVE);
}

/** A few addresses are read one by one; many, by listing their resource group. */
function reader(run: Run, wave: readonly Account[], total: number): (key: string) => Promise<PublicIp | undefined> {
  const byGroup = Map.groupBy(wave, ({ key }) => groupOfRef(key));
  const lists = new Map<string, Promise<Map<string, PublicIp>>>();
  return async (key) => {
    const group = groupOfRef(key);
    if ((byGroup.get(group)?.length ?? 0) <= Math.max(4, total / 100))
      return run.cloud.get<PublicIp>(publicIpId(run.config.azure, key));
    if (!lists.has(group)) lists.set(group, listIps(run, group));
    return (await lists.get(group))?.get(key);
  };
}

async function decide(
  run: Run,
  books: AddressBooks,
  account: Account,
  read: (key: string) => Promise<PublicIp | undefined>,
): Promise<void> {
  const { key, ledger } = account;
  await reading(ledger, async () => {
    let live = await read(key);
    const zones =
      live === undefined && ledger.parties.some(({ want }) => want?.generated) ? await run.cloud.zones() : [];
    const plan = planPublicIp.bind(null, { config: run.config, zones, balancers: books.balancers });
    if (isFlying(account)) {
      // A read-back that shows the write done saves asking after its operation.
      const done =
        stateOf(live) === "settled" &&
        [...plan(live, ledger.parties).outcomes.values()].every(({ differences }) => differences.length === 0);
      if (done && live?.etag !== ledger.memo.pending?.etag) ledger.succeed();
      else if (await follow(run, ledger)) live = await run.cloud.get<PublicIp>(publicIpId(run.config.azure, key));
      else return;
    }
    if (!ledger.observe(live)) return;
    books.checked(key);
    Object.assign(account, { live, write: decideBatch(ledger, { live, plan: (choices) => plan(live, choices) }) });
  });
}
