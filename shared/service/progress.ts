// How far a Service has got, read off its record alone.
import type { Failure } from "../azure/failure.ts";
import type { ClusterConfig } from "../config/config.ts";
import { awaitsPlacement } from "../placement/placement.ts";
import { addressesOf, isAtTarget, isSettled, targetOf } from "../rollout/target.ts";
import { isWorthReporting } from "../runner/backoff.ts";
import { assignmentOf, occupies, type ServiceRecord } from "../state/records.ts";
import { task, type Task } from "../state/tasks.ts";
import { memoize } from "../util/memoize.ts";
import { attemptOf, type BatchItem, partiesAlone } from "../writer/items.ts";

export interface Trouble {
  task: Task;
  failure: Failure;
  attempts: number;
  /** Unknown for a failure of a whole resource: its writer's memo has it. */
  notBefore?: number | undefined;
}

export interface Progress {
  /** The steps that have something left to do, in the order in which they act. */
  waitingFor: Task[];
  trouble: Trouble | undefined;
  balancer: string | undefined;
  /** The current spec's addresses, once traffic to them gets through. */
  addresses: string[] | undefined;
}

export const progressOf = memoize(readProgress);

function readProgress(record: ServiceRecord, config: ClusterConfig): Progress {
  const parties = partiesAlone(record, config);
  const accounts: { task: Task; party: BatchItem<unknown> }[] = [
    ...[...parties.addresses.values()].flat().map((party) => ({ task: task("address"), party })),
    ...[...parties.balancers].flatMap(([name, list]) => list.map((party) => ({ task: task("balancer", name), party }))),
    ...parties.firewall.map((party) => ({ task: task("firewall"), party })),
  ];
  const open = accounts.filter(({ party }) => !isSettled(party.entry, party.want));
  const waitingFor = [...(awaitsPlacement(record) ? [task("placement")] : []), ...open.map((account) => account.task)];
  const trouble =
    ownTrouble(record) ??
    open.map((account) => writersTrouble(account.task, account.party)).find((one) => one !== undefined);

  const target = targetOf(record);
  if (target === undefined) return { waitingFor, trouble, balancer: undefined, addresses: undefined };
  const { balancer, intent } = target;
  const [firewall] = parties.firewall;
  // A first address is published even if some source was refused, since the others can use it.
  const guarded =
    firewall === undefined ||
    isSettled(firewall.entry, firewall.want) ||
    (!record.report?.ingress.length && firewall.entry?.spec && firewall.entry.backoff);
  const through = isAtTarget(record, target) && guarded;
  const leaving = Object.entries(record.balancers).some(([name, entry]) => name !== balancer && occupies(entry));
  if (waitingFor.length === 0 && (leaving || !through)) waitingFor.push(task("service", record.name));
  return {
    waitingFor,
    trouble,
    balancer,
    addresses: through
      ? [...new Set([...addressesOf(record, balancer, intent.loadBalancer), ...intent.additional])]
      : undefined,
  };
}

function ownTrouble(record: ServiceRecord): Trouble | undefined {
  const { state, problem, lookupBackoff: lookup } = record.claim;
  if (state !== "active") return undefined;
  const service = task("service", record.name);
  if (problem !== undefined) return { task: service, failure: problem, attempts: 0 };
  if (lookup !== undefined) return { task: service, ...lookup };
  const { refusal, moveBackoff } = (awaitsPlacement(record) ? undefined : assignmentOf(record)) ?? {};
  return (
    refusal && {
      task: task("placement"),
      failure: refusal,
      attempts: moveBackoff?.attempts ?? 0,
      notBefore: moveBackoff?.notBefore,
    }
  );
}

function writersTrouble(writer: Task, party: BatchItem<unknown>): Trouble | undefined {
  const { backoff, resourceError: stalled } = party.entry ?? {};
  // A rejection of what is no longer asked for is not this spec's failure.
  const current = backoff?.failure.kind !== "rejected" || backoff.inputs === attemptOf(party).inputs;
  // A rejection of the whole resource names the cause, where an earlier failure of its own does not.
  const eclipsed = stalled?.failure.kind === "rejected" && backoff?.failure.kind !== "rejected";
  if (backoff !== undefined && current && !eclipsed && isWorthReporting(backoff)) return { task: writer, ...backoff };
  return stalled && { task: writer, ...stalled };
}
