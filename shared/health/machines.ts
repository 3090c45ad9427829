// The machines that Berth cannot write, and the load balancers that it does not convert.
import type { Failure } from "../azure/failure.ts";
import { managesMachines } from "../config/config.ts";
import { isInMachineGroup, knowsMachines } from "../nodes/machines.ts";
import { describeKey, machinesStateOf } from "../resources/machine/keys.ts";
import { whereMachinesMustBe } from "../resources/machine/progress.ts";
import { isWorthReporting } from "../runner/backoff.ts";
import type { Backoff } from "../state/backoff.ts";
import { backoffsOf, ITSELF, targetStateOf, type WriterState } from "../state/writer-state.ts";
import { listSome } from "../util/text.ts";
import { causeOf, LASTING_ATTEMPTS, splitAdvice, STOP_OTHER_WRITER } from "./causes.ts";
import { type HealthFacts, platformProblem, type ProblemDraft } from "./problem.ts";

/** A machine is busy or missing for a while each time that it comes or goes, and a new Node has no provider id yet. */
const COMING_OR_GOING_MS = 10 * 60_000;

export function machineProblems(facts: HealthFacts): ProblemDraft[] {
  const { config, state } = facts;
  if (!managesMachines(config)) return [];
  const { collections, states } = machinesStateOf(state);
  const unlisted = Object.entries(collections).flatMap(([key, { backoff }]) =>
    backoff && isWorthReporting(backoff)
      ? causeOf({ ...backoff, subject: describeKey(config.azure, key), scope: "shared" })
      : [],
  );
  const bySet = Map.groupBy(states, ([, { readBackoff }]) => readBackoff?.failure.scaleSet);
  const refusedSets = [...bySet].flatMap(([scaleSet, members]) => {
    const failure = members[0]?.[1].readBackoff?.failure;
    if (scaleSet === undefined || failure === undefined) return [];
    const { message, fix } = splitAdvice(failure.message);
    const waiting = listSome(members.map(([key]) => describeKey(config.azure, key)));
    const problem = platformProblem("MachineFailing", "warning", `scale set ${scaleSet}`);
    return { ...problem, message: `${message} A write is needed to ${waiting}.`, fix };
  });
  const failing = (bySet.get(undefined) ?? []).flatMap(([key, one]) => {
    const subject = describeKey(config.azure, key);
    const failures = backoffsOf(one)
      .filter(isWorthReporting)
      .flatMap((backoff) => failingMachine(subject, backoff));
    return [...failures, ...undoneRepair(subject, one, facts)];
  });
  return [...unlisted, ...refusedSets, ...failing, ...nodesWithoutMachine(facts), ...unconverted(facts)];
}

/** Whatever keeps Berth from Azure as a whole is one problem besides, with the severity that it has elsewhere. */
function failingMachine(subject: string, backoff: Backoff): ProblemDraft[] {
  const { failure } = backoff;
  const cause = causeOf({ ...backoff, subject, scope: "shared" });
  const { message, fix } =
    failure.azure === undefined ? splitAdvice(failure.message) : azuresAnswer(subject, failure, cause);
  const problem = { ...platformProblem("MachineFailing", "warning", subject), message, fix };
  if (failure.kind === "throttled" || (failure.kind === "unavailable" && failure.azure?.type === "response"))
    return [cause];
  const mayPass = failure.azure === undefined ? failure.kind !== "rejected" : failure.kind === "contended";
  return [mayPass ? { ...problem, graceMs: COMING_OR_GOING_MS } : problem];
}

function azuresAnswer(
  subject: string,
  { azure, message }: Failure,
  cause: ProblemDraft,
): Pick<ProblemDraft, "message" | "fix"> {
  if (azure?.type !== "operationFailed")
    return { message: cause.kind === "AzureAccess" ? message : cause.message, fix: cause.fix };
  return {
    message: `Berth's write to ${subject} ended in the Failed state (${azure.code}).`,
    fix: "Mend or replace the machine. Its activity log has Azure's full answer.",
  };
}

function undoneRepair(subject: string, state: WriterState, { timing, now }: HealthFacts): ProblemDraft[] {
  const { repair } = targetStateOf(state, ITSELF);
  if (repair === undefined || repair.count < LASTING_ATTEMPTS) return [];
  if (state.outstanding === undefined && now - repair.at >= timing.resyncSeconds * 1000) return [];
  const message = `Something else keeps undoing Berth's repair of its reference to ${repair.what}.`;
  return [{ ...platformProblem("MachineFailing", "warning", subject), message, fix: STOP_OTHER_WRITER }];
}

function nodesWithoutMachine({ config, state: { backends, writers } }: HealthFacts): ProblemDraft[] {
  const demands = [...writers.balancers.values()].flatMap(({ machineDemand }) =>
    Object.values(machineDemand?.pools ?? {}),
  );
  if (!knowsMachines(backends, config) || backends.emptyList || !demands.some(({ type }) => type === "join")) return [];
  return Object.entries(backends.nodes)
    .filter(([, { machine }]) => !isInMachineGroup(machine))
    .map(([node, { machine }]) => ({
      ...platformProblem("MachineFailing", "warning", `node ${node}`),
      message: `Its providerID names no machine in ${whereMachinesMustBe(config)}. Berth writes no others, so it does not add the node to a NIC-based pool.`,
      fix: "Correct resourceGroup or subscriptionId, or give the Node the label node.kubernetes.io/exclude-from-external-load-balancers.",
      ...(machine === undefined && { graceMs: COMING_OR_GOING_MS }),
    }));
}

function unconverted({ config, state }: HealthFacts): ProblemDraft[] {
  if (config.backendPools !== "convertToIp") return [];
  return [...state.writers.balancers].flatMap(([balancer, { machineDemand }]) =>
    machineDemand?.unconverted === undefined
      ? []
      : {
          ...platformProblem("NotConverted", "warning", `load balancer ${balancer}`),
          message: `It carries a Private Link service, which Azure does not allow beside an IP-based pool. Berth leaves pool ${machineDemand.unconverted.join(" and pool ")} NIC-based, and keeps the members up.`,
          fix: "Delete the Services on that Private Link service's frontend, since it outlasts their annotations, or set backendPools: nic. Their conditions give its alias.",
        },
  );
}
