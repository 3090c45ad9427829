// The path of a packet to one Service, from the records alone: frontend, rule, probe, pool and security rule.
import { lastName } from "../../azure/ids.ts";
import { type Side, sideOf } from "../../azure/names.ts";
import { addressKey, addressOf, targetOf } from "../../rollout/target.ts";
import type { ServiceRecord } from "../../state/records.ts";
import type { Frontend, LoadBalancerSpec, Rule } from "../../state/specs.ts";
import { sameName } from "../../util/text.ts";
import { type PoolView, viewPool } from "./path-pool.ts";
import { securityStep } from "./path-security.ts";
import { doubtedAfterFailure, type PathStep } from "./path-step.ts";
import type { ViewFacts } from "./service.ts";

export const PATH_CAVEAT = "This is what Berth last read from Azure. It does not know the probes' results.";

const MAX_PORTS_PER_FRONTEND = 8;

export interface PacketPath {
  ports: PortPath[];
  /** How many are left out of `ports`. Broken ones are the last to be left out. */
  morePorts: number;
  pools: PoolView[];
}

export interface PortPath {
  balancer: string;
  side: Side;
  address: string | undefined;
  /** Such as `TCP 80`. Absent for a frontend without rules. */
  port: string | undefined;
  /** The first step that lets no packet through. */
  breaksAt: PathStep["step"] | undefined;
  steps: PathStep[];
}

/** A frontend that a load balancer holds, or is to hold, with the rules that it still lacks. */
interface TracedFrontend {
  balancer: string;
  frontend: Frontend;
  isApplied: boolean;
  awaitedRules: Rule[];
}

export function packetPath(facts: ViewFacts, record: ServiceRecord | undefined): PacketPath {
  if (record === undefined) return { ports: [], morePorts: 0, pools: [] };
  const pools = new Map<string, ReturnType<typeof viewPool>>();
  const poolStep = (balancer: string, name: string | undefined): PathStep => {
    if (name === undefined) return { step: "pool", state: "broken", names: [], detail: "the rule has no pool" };
    const key = `${balancer}/${name}`;
    const viewed = pools.get(key) ?? viewPool(facts, balancer, name);
    pools.set(key, viewed);
    return viewed.step;
  };
  const byFrontend = frontendsToTrace(record).map((traced) => {
    const { balancer, frontend, isApplied, awaitedRules } = traced;
    const applied = record.balancers[balancer];
    const address = addressOf(record, balancer, frontend);
    const entrance = frontendStep(traced, address);
    const path = (port: string | undefined, rest: PathStep[]): PortPath => {
      const steps = [entrance, ...rest];
      const breaksAt = steps.find(({ state }) => state === "broken")?.step;
      return { balancer, side: sideOf(balancer), address, port, breaksAt, steps };
    };
    const served = (isApplied ? frontend.rules : []).map((rule) =>
      path(describePort(rule), [
        doubtedAfterFailure(ruleStep(rule), applied),
        probeStep(rule, applied?.spec),
        poolStep(balancer, rule.pool),
        securityStep(facts, record, { balancer, family: frontend.family, address, rule }),
      ]),
    );
    const awaited = awaitedRules.map((rule) => path(describePort(rule), [absentRule("not on the load balancer yet")]));
    const all = [...served, ...awaited].sort((a, b) => Number(!a.breaksAt) - Number(!b.breaksAt));
    return all.length > 0 ? all : [path(undefined, [absentRule("the frontend has no rule for this Service")])];
  });
  const ports = byFrontend.flatMap((all) => all.slice(0, MAX_PORTS_PER_FRONTEND));
  return {
    ports,
    morePorts: byFrontend.flat().length - ports.length,
    pools: [...pools.values()].flatMap(({ pool }) => pool ?? []),
  };
}

/** What each load balancer holds, so both sides during a flip, and then what the assignment still waits for. */
function frontendsToTrace(record: ServiceRecord): TracedFrontend[] {
  const target = targetOf(record);
  const desired = target?.intent.loadBalancer.frontends ?? [];
  const matched = new Set<Frontend>();
  const applied = Object.entries(record.balancers).flatMap(([balancer, { spec }]) =>
    (spec?.frontends ?? []).map((frontend) => {
      const key = addressKey(record, balancer, frontend);
      const successor = desired.find(
        (one) => balancer === target?.balancer && addressKey(record, balancer, one) === key,
      );
      if (successor !== undefined) matched.add(successor);
      const isAwaited = (rule: Rule): boolean =>
        !frontend.rules.some((one) => describePort(one) === describePort(rule));
      return { balancer, frontend, isApplied: true, awaitedRules: successor?.rules.filter(isAwaited) ?? [] };
    }),
  );
  if (target === undefined) return applied;
  const awaited = desired
    .filter((frontend) => !matched.has(frontend))
    .map((frontend) => ({ balancer: target.balancer, frontend, isApplied: false, awaitedRules: frontend.rules }));
  return [...applied, ...awaited];
}

function frontendStep({ frontend, isApplied }: TracedFrontend, address: string | undefined): PathStep {
  const { publicIp, subnet = "", family } = frontend;
  const origin = publicIp === undefined ? `in subnet ${lastName(subnet)}` : "of a public IP";
  const what = `${address ?? `an ${family} address`} ${origin}`;
  // The frontend itself is not named: a shared one keeps its first Service's name, which this record does not hold.
  const common = { step: "frontend" as const, names: publicIp === undefined ? [] : [lastName(publicIp)] };
  return isApplied
    ? { ...common, state: "ok", detail: what }
    : { ...common, state: "broken", detail: `not on the load balancer yet: ${what}` };
}

function describePort({ protocol, frontendPort }: Rule): string {
  if (frontendPort === 0) return "all ports";
  return protocol === "All" ? `port ${frontendPort}` : `${protocol.toUpperCase()} ${frontendPort}`;
}

function ruleStep({ name, backendPort, enableFloatingIP }: Rule): PathStep {
  const port = backendPort === 0 ? "the same port" : `backend port ${backendPort}`;
  const detail = `to ${port}, ${enableFloatingIP ? "with" : "without"} floating IP`;
  return { step: "rule", state: "ok", names: [name], detail };
}

function absentRule(detail: string): PathStep {
  return { step: "rule", state: "broken", names: [], detail };
}

function probeStep({ probe: name }: Rule, spec: LoadBalancerSpec | undefined): PathStep {
  const step = "probe";
  if (name === undefined) return { step, state: "ok", names: [], detail: "none, so every member gets traffic" };
  const probe = spec?.probes.find((one) => sameName(one.name, name));
  if (probe === undefined) return { step, state: "unknown", names: [name], detail: "Berth has no record of it" };
  const { protocol, port, requestPath, intervalInSeconds } = probe;
  const request = requestPath === undefined ? "" : ` ${requestPath}`;
  const detail = `${protocol.toUpperCase()}${request} on port ${port}, every ${intervalInSeconds}s`;
  return { step, state: "configured", names: [name], detail };
}

export function describePortPath({ address, port, side, balancer }: PortPath): string {
  return `${[address ?? "No address yet", port].filter(Boolean).join(", ")}, on ${side} load balancer ${balancer}`;
}

export function describeBreak(step: PathStep["step"]): string {
  return `breaks at the ${step === "security" ? "security group" : step}`;
}
