// A stalled call alone is only slow, and its worker keeps the lease. A frozen worker's renewals stall with it.
import type { Call } from "../../sandbox/memory/host.ts";
import type { World } from "../../sandbox/memory/world.ts";
import { RUNNER_MARK, RUNNER_ROWS } from "../../shared/state/rows.ts";

/** The owner that a write to storage names in a task's row. */
function leaseOwnerIn({ port, method, args }: Call): string | undefined {
  return port === "store" && method === "write" ? (args[1] as any)[0].fields?.value?.owner : undefined;
}

/** Freezes the worker of `step` for `ms`, just before the first call that matches. */
export function freezeBefore(world: World, step: string, matches: (call: Call) => boolean, ms: number) {
  let frozen: { owners: unknown[]; until: number } | undefined;
  world.intercept = (call, phase) => {
    if (phase !== "before") return undefined;
    const now = world.clock.now();
    if (frozen === undefined) {
      if (!matches(call)) return undefined;
      const rows = world.store.rows(call.cluster!, RUNNER_ROWS).filter(({ key }) => key.startsWith(RUNNER_MARK + step));
      frozen = { owners: rows.flatMap(({ fields }) => (fields.value as any).owner ?? []), until: now + ms };
      return { stall: ms };
    }
    // A wake copies the owner too, but not a later expiry.
    const expiry = leaseOwnerIn(call) && (call.args[1] as any)[0].fields.value.leaseUntil;
    const isRenewal = expiry > now + world.config.timing.leaseSeconds * 1000 - 100;
    const isFrozen = isRenewal && frozen.owners.includes(leaseOwnerIn(call)) && now < frozen.until;
    return isFrozen ? { stall: frozen.until - now } : undefined;
  };
}
