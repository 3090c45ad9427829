// Decides where each Service lives, and which claims are let through to the writers.
import { isAddressTaken } from "../azure/errors.ts";
import { type Failure, refusal } from "../azure/failure.ts";
import { balancerName, configurationOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { splitName } from "../kubernetes/objects.ts";
import type { Labels } from "../kubernetes/selector.ts";
import { narrowAccess } from "../rollout/access.ts";
import { isAtTarget, knowsAddresses, type Target, targetOf } from "../rollout/target.ts";
import { mayAttempt, type Moment } from "../runner/backoff.ts";
import { claimFingerprint } from "../state/codec/service-row.ts";
import type { State } from "../state/documents.ts";
import { appliedSecurityRules, type Assignment, assignmentOf, type ServiceRecord } from "../state/records.ts";
import { countRules, type Intent } from "../state/specs.ts";
import { equal } from "../util/json.ts";
import { earliest } from "../util/lists.ts";
import { Capacity } from "./capacity.ts";
import { objections } from "./eligibility.ts";
import { bySeniority, keysHeld, keysWanted, Sharing } from "./sharing.ts";

/** Namespaces' labels. Undefined when no configuration selects by them. */
export type Namespaces = ReadonlyMap<string, Labels> | undefined;

export interface Placed {
  /** Only those that changed. */
  assignments: Map<string, Assignment>;
  againAt: number | undefined;
}

export function awaitsPlacement(record: ServiceRecord): boolean {
  return (
    record.claim.state === "active" &&
    record.claim.intent !== undefined &&
    assignmentOf(record)?.seen !== claimFingerprint(record.claim)
  );
}

export function place(
  state: Pick<State, "services" | "balancers">,
  config: ClusterConfig,
  namespaces: Namespaces,
  moment: Moment,
): Placed {
  const board = new Board(state, config, namespaces, moment);
  const isPlaced = (record: ServiceRecord): number => Number(assignmentOf(record)?.configuration !== undefined);
  const names = [...state.services.values()]
    .sort((a, b) => isPlaced(b) - isPlaced(a) || bySeniority(a, b))
    .map(({ name }) => name);
  for (const name of names) board.followMove(name);
  // One decision can make room for, or change the reason of, an earlier one.
  for (let pending = names, round = 0; pending.length > 0 && round < 5; round++) {
    const before = board.revision;
    for (const name of pending) board.consider(name);
    pending = board.revision === before ? [] : names.filter((name) => board.isRefused(name));
  }

  const assignments = new Map<string, Assignment>();
  for (const { name, assignment } of board.records.values()) {
    if (assignment !== undefined && !equal(assignment, state.services.get(name)?.assignment))
      assignments.set(name, assignment);
  }
  const retries = [...board.records.values()].map((record) => assignmentOf(record)?.moveBackoff?.notBefore);
  return { assignments, againAt: earliest(retries.filter((time) => time !== undefined && time > moment.now)) };
}

interface Mover {
  record: ServiceRecord;
  intent: Intent;
}

type PlacementDecision = { configuration: string; why: string; movers: Mover[] } | Failure;

class Board {
  readonly records: Map<string, ServiceRecord>;
  revision = 0;
  readonly #capacity: Capacity;
  readonly #sharing: Sharing;
  readonly #config: ClusterConfig;
  readonly #namespaces: Namespaces;
  readonly #moment: Moment;

  constructor(
    state: Pick<State, "services" | "balancers">,
    config: ClusterConfig,
    namespaces: Namespaces,
    moment: Moment,
  ) {
    this.records = new Map(state.services);
    this.#capacity = new Capacity(config, state);
    this.#sharing = new Sharing(state);
    this.#config = config;
    this.#namespaces = namespaces;
    this.#moment = moment;
  }

  isRefused(name: string): boolean {
    return this.records.get(name)?.assignment?.refusal !== undefined;
  }

  /** A move ends when the whole group has arrived, or goes back as soon as Azure rejects one of them. */
  followMove(name: string): void {
    const record = this.records.get(name);
    if (record === undefined || assignmentOf(record)?.from === undefined) return;
    const group = [record, ...this.#sharing.sharers(record, keysHeld(record))];
    const movers = group.flatMap((member) => {
      const target = targetOf(member);
      return target && member.assignment?.from ? [{ member, target, from: member.assignment.from }] : [];
    });
    const failure = movers
      .map(
        ({ member, target }) => reasonToGoBack(member, target) ?? (movers.length > 1 ? hindrance(member) : undefined),
      )
      .find((one) => one !== undefined);
    if (failure === undefined && !movers.every(({ member, target }) => isAtTarget(member, target))) return;

    const { now, timing } = this.#moment;
    for (const { member, from } of movers) {
      // Every try interrupts traffic, so the gaps start where ordinary backoff ends.
      const attempts = (member.assignment?.moveBackoff?.attempts ?? 0) + 1;
      const moveBackoff = failure && {
        failure: {
          ...failure,
          message: `The move to ${member.assignment?.configuration} was undone. ${failure.message}`,
        },
        attempts,
        notBefore: now + 1000 * Math.min(timing.backoffMaxSeconds * 2 ** (attempts - 1), 86_400),
        inputs: member.assignment?.seen ?? "",
        retryRequestedAt: member.claim.retryRequestedAt,
      };
      this.#update(member, {
        ...(failure && { ...from, why: "Azure rejected a move away from it" }),
        from: undefined,
        moveBackoff,
      });
    }
  }

  consider(name: string): void {
    const record = this.records.get(name);
    const intent = record?.claim.intent;
    if (record?.claim.state !== "active" || intent === undefined) return;
    // A list that lacks the namespace is stale, and decides nothing.
    if (this.#namespaces?.has(splitName(name).namespace) === false) return;
    const seen = claimFingerprint(record.claim);
    const verdict = this.#judge({ record, intent });
    const { configuration: current, moveBackoff } = assignmentOf(record) ?? {};
    const moving = !("kind" in verdict) && current !== undefined && current !== verdict.configuration;
    // What was asked before a pause still goes ahead, but a paused Service never moves.
    if (record.claim.paused !== undefined && moving) return this.#update(record, { seen, refusal: undefined });
    if ("kind" in verdict) return this.#refuse(record, seen, verdict);
    if (
      moving &&
      moveBackoff &&
      !mayAttempt(moveBackoff, { inputs: seen, retryRequestedAt: record.claim.retryRequestedAt }, this.#moment.now)
    ) {
      return this.#refuse(record, seen, moveBackoff.failure);
    }
    for (const mover of verdict.movers) this.#admit(mover, verdict, mover.record === record ? seen : undefined);
  }

  #judge(applicant: Mover): PlacementDecision {
    const { record, intent } = applicant;
    const current = assignmentOf(record)?.configuration;
    const keys = keysWanted(record, intent);
    const sharers = this.#sharing.sharers(record, keys);
    const objection = this.#sharing.objection(record, intent, sharers, this.#config);
    if (objection !== undefined) return objection;
    const stuck = sharers.find((sharer) => sharer.assignment?.from !== undefined && hindrance(sharer) !== undefined);
    if (stuck !== undefined)
      return refusal(
        "AddressInUse",
        `The address is to move with Service ${stuck.name}, which is failing. Mend that Service, or use another address.`,
      );

    const homes = new Set(sharers.map((sharer) => sharer.assignment?.configuration));
    if (homes.size > 1)
      return refusal(
        "AddressInUse",
        "The pinned addresses are on different load balancers. Pin two that are on the same one.",
      );
    const [tied = this.#sharing.attachedConfiguration(record, keys)] = homes;
    const home = tied ?? current;
    const reasons = this.#objections(record);
    if (home !== undefined && reasons.has(home) && reasons.get(home) === undefined) {
      const full = this.#overflow(home, [applicant]);
      return full
        ? unplaceable([[home, full]])
        : { configuration: home, why: "the address that it pins is there", movers: [applicant] };
    }
    const joining = tied !== undefined && (tied !== current || keys.some((key) => !keysHeld(record).includes(key)));
    if (joining)
      return unplaceable([[tied, `the pinned address is there, but ${reasons.get(tied) ?? "it is being drained"}`]]);
    const blocker = this.#sharing.moveBlocker(record, keys, sharers);
    if (current !== undefined && blocker !== undefined) {
      const reason = reasons.get(current) ?? "it is being drained";
      return unplaceable([[current, `${reason}, but ${blocker} uses the address there`]]);
    }
    return this.#choose(applicant, sharers, reasons);
  }

  #choose(
    applicant: Mover,
    sharers: readonly ServiceRecord[],
    reasons: Map<string, string | undefined>,
  ): PlacementDecision {
    const movers = [applicant];
    for (const sharer of sharers) {
      const intent = sharer.claim.paused === undefined ? targetOf(sharer)?.intent : undefined;
      if (intent !== undefined) movers.push({ record: sharer, intent });
      for (const [name, reason] of this.#objections(sharer)) {
        const barred =
          intent === undefined ||
          reason !== undefined ||
          (hindrance(sharer) ?? hindrance(applicant.record)) !== undefined;
        if (barred && reasons.get(name) === undefined)
          reasons.set(name, `${sharer.name} shares the address and cannot move there`);
      }
    }
    for (const [name, reason] of reasons) reasons.set(name, reason ?? this.#overflow(name, movers));
    const open = [...reasons].filter(([, reason]) => reason === undefined).map(([name]) => name);
    const choice = this.#capacity.choose(open, applicant.intent.side);
    return choice === undefined ? unplaceable([...reasons]) : { ...choice, movers };
  }

  #objections(record: ServiceRecord): Map<string, string | undefined> {
    const namespaceLabels = this.#namespaces?.get(splitName(record.name).namespace) ?? {};
    return objections(this.#config, {
      claim: record.claim,
      namespaceLabels,
      current: assignmentOf(record)?.configuration,
    });
  }

  #overflow(home: string, movers: readonly Mover[]): string | undefined {
    const full = this.#capacity.overflow(
      home,
      movers.map(({ record, intent }) => ({ record, holding: intent.loadBalancer })),
    );
    return full === undefined ? undefined : `no room within maxRules${full === home ? "" : ` of ${full}`}`;
  }

  #admit(
    { record, intent }: Mover,
    { configuration, why }: { configuration: string; why: string },
    seen: string | undefined,
  ): void {
    const before = assignmentOf(record);
    const admitted = { intent, uid: record.claim.uid, ...(seen !== undefined && { seen, refusal: undefined }) };
    if (before?.configuration === configuration)
      return this.#update(record, { ...admitted, moveBackoff: before.from && before.moveBackoff });

    const served = Object.entries(record.balancers).some(
      ([name, { spec: applied }]) => applied !== undefined && configurationOf(name) === before?.configuration,
    );
    const from =
      before?.from ??
      (served && before?.configuration !== undefined
        ? { configuration: before.configuration, intent: proven(record, before.configuration, before.intent) }
        : undefined);
    this.#update(record, {
      ...admitted,
      configuration,
      why,
      from: from?.configuration === configuration ? undefined : from,
    });
  }

  /** The edit waits, but whatever would leave a door open that should be shut takes effect at once. */
  #refuse(record: ServiceRecord, seen: string, failure: Failure): void {
    const last = assignmentOf(record)?.intent;
    const wanted = record.claim.unreadableSources && record.claim.intent?.access;
    const theirs = last === undefined ? [] : this.#sharing.trespasses(record, last, this.#config);
    const intent = last && {
      ...last,
      access: last.access && wanted ? narrowAccess(last.access, wanted) : last.access,
      additional: last.additional.filter((address) => !theirs.includes(address)),
    };
    this.#update(record, { intent, seen, refusal: failure });
  }

  #update(record: ServiceRecord, change: Partial<Assignment>): void {
    const assignment = { epoch: record.claim.epoch, seen: "", ...assignmentOf(record), ...change };
    if (equal(assignment, record.assignment)) return;
    const after = { ...record, assignment };
    this.#capacity.replace(record, after);
    this.#sharing.replace(record, after);
    this.records.set(record.name, after);
    this.revision++;
  }
}

/** What a move goes back to must be something that Azure has accepted, which the latest edit may not be. */
function proven(record: ServiceRecord, configuration: string, intent: Intent | undefined): Intent | undefined {
  const holding = intent && record.balancers[balancerName(configuration, intent.side)]?.spec;
  if (intent === undefined || holding === undefined || countRules(holding) === 0) return intent;
  const addresses = holding.frontends.flatMap(
    ({ publicIp = "" }) => record.publicIps[publicIp.toLowerCase()]?.spec ?? [],
  );
  return { ...intent, loadBalancer: holding, publicIps: addresses };
}

/** If its own address was taken on the way, it would be refused at home too, so it stays for the balancer to deal with. */
function reasonToGoBack(record: ServiceRecord, target: Target): Failure | undefined {
  const { backoff, abandoned } = record.balancers[target.balancer] ?? {};
  const robbed = isAddressTaken(backoff?.failure) && (Boolean(abandoned?.length) || knowsAddresses(record, target));
  return backoff?.failure.kind === "rejected" && !robbed ? backoff.failure : undefined;
}

/** A Service in such trouble would not let go of a shared address, and leave the others waiting for it. */
function hindrance(record: ServiceRecord): Failure | undefined {
  return [appliedSecurityRules(record), ...Object.values(record.publicIps)]
    .map((entry) => entry?.backoff?.failure)
    .find((failure) => failure?.kind === "rejected");
}

function unplaceable(reasons: readonly (readonly [string, string | undefined])[]): Failure {
  const list = reasons.map(([name, reason]) => `${name}: ${reason}`).join("; ");
  return refusal("Unplaceable", `No load balancer configuration can take this Service. ${list}.`);
}
