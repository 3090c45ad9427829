// What `berth status` and the status page show. It is plain data, and is also their JSON.
import type { ClusterConfig } from "../../config/config.ts";
import type { Timing } from "../../config/schema.ts";
import { nameOf, type Service, splitName } from "../../kubernetes/objects.ts";
import { Capacity } from "../../placement/capacity.ts";
import { isWorthReporting } from "../../runner/backoff.ts";
import { isWanted } from "../../service/claim.ts";
import type { Heartbeat, State } from "../../state/documents.ts";
import type { WriterState } from "../../state/writer-state.ts";
import { sortedSet } from "../../util/lists.ts";
import {
  failureView,
  type FailureView,
  SERVICE_STATES,
  type ServiceState,
  serviceView,
  type ServiceView,
  unrecordedView,
  type ViewFacts,
} from "./service.ts";
import { ago, dueIn, timeOf } from "./words.ts";

export interface StatusView {
  at: string;
  clusters: ClusterView[];
  poison: { waiting: number; parked: { id: string; at: string; problem: string; body: string }[] };
}

export interface ClusterView {
  name: string;
  mode: ClusterConfig["mode"];
  app: AppView;
  /** What this view had to do without. */
  unread: string[];
  configurations: ConfigurationView[];
  services: ServiceView[];
  /** Failures of whole resources and of ServiceSets, whether or not a Service waits for them. */
  failures: FailureView[];
  recreations: RecreationView[];
  orphans: string[];
}

export interface AppView {
  /** `troubled`: it runs, but cannot sweep this cluster. */
  state: "running" | "troubled" | "silent" | "unseen";
  heartbeat: string | undefined;
  trouble: string | undefined;
}

export interface ConfigurationView {
  name: string;
  rules: number;
  /** Absent for one that is no longer configured. */
  maxRules: number | undefined;
  services: number;
  nodes: number;
}

export interface RecreationView {
  service: string;
  set: string;
  since: string;
  message: string;
}

/** Three sweeps may be missed, since a cold host starts late. */
export function silenceMs({ resyncSeconds }: Timing): number {
  return (3 * resyncSeconds + 5) * 1000;
}

export function appView(heartbeat: Heartbeat | undefined, timing: Timing, now: number): AppView {
  if (heartbeat === undefined) return { state: "unseen", heartbeat: undefined, trouble: undefined };
  const { at, triedAt = at, trouble } = heartbeat;
  const state = now - triedAt > silenceMs(timing) ? "silent" : trouble === undefined ? "running" : "troubled";
  return { state, heartbeat: timeOf(triedAt), trouble };
}

export function describeApp({ state, heartbeat, trouble }: AppView, now: string): string {
  if (heartbeat === undefined) return "No heartbeat: the app has not run for this cluster yet.";
  if (state === "silent") return `The app seems to be down: its last heartbeat was ${ago(heartbeat, now)}.`;
  return `Last heartbeat ${ago(heartbeat, now)}.${trouble === undefined ? "" : ` Its sweep failed: ${trouble}`}`;
}

export function describeAttempts({ attempts, nextAttempt, kind }: FailureView, now: string): string {
  if (nextAttempt !== undefined)
    return `attempt ${attempts} failed, ${nextAttempt > now ? `next ${dueIn(nextAttempt, now)}` : "the next is due"}`;
  return kind === "invalid" ? "waits for an edit" : "waits for a change";
}

export function countByState(services: readonly ServiceView[]): [ServiceState, number][] {
  const groups = Map.groupBy(services, ({ state }) => state);
  return SERVICE_STATES.flatMap((state) => (groups.has(state) ? [[state, groups.get(state)!.length] as const] : []));
}

/** `listed` is undefined when the cluster did not answer. */
export function clusterView(
  scene: ViewFacts,
  timing: Timing,
  listed: readonly Service[] | undefined,
  unread: string[] = [],
): ClusterView {
  const { config, state, now } = scene;
  const live = listed && new Map(listed.map((service) => [nameOf(service), service]));
  const unrecorded = listed?.filter((service) => !state.services.has(nameOf(service)) && isWanted(service, config));
  const rank = (service: ServiceView): number => SERVICE_STATES.indexOf(service.state);
  const services = [
    ...[...state.services.values()].map((record) =>
      serviceView(record, live && (live.get(record.name) ?? null), scene),
    ),
    ...(unrecorded ?? []).map((service) => unrecordedView(service, scene)),
  ].sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name, "en", { numeric: true }));
  return {
    name: config.name,
    mode: config.mode,
    app: appView(state.heartbeat, timing, now),
    unread,
    configurations: configurationViews(scene, services),
    services,
    failures: resourceFailures(state),
    recreations: recreationViews(state),
    orphans: state.driftReport?.orphans ?? [],
  };
}

function configurationViews({ config, state }: ViewFacts, services: readonly ServiceView[]): ConfigurationView[] {
  const capacity = new Capacity(config, state);
  const inUse = sortedSet(services.flatMap(({ configuration }) => configuration ?? []));
  const nodes = Object.values(state.backends?.nodes ?? {});
  return [...new Set([...config.configurations.map(({ name }) => name), ...inUse])].map((name) => ({
    name,
    rules: capacity.used(name),
    maxRules: config.configurations.find((one) => one.name === name)?.maxRules,
    services: services.filter(({ configuration }) => configuration === name).length,
    nodes: nodes.filter(({ configuration }) => configuration === name).length,
  }));
}

function recreationViews({ sets }: State): RecreationView[] {
  return [...sets].flatMap(([set, { recreation }]) =>
    recreation === undefined
      ? []
      : {
          service: `${splitName(set).namespace}/${recreation.service}`,
          set,
          since: timeOf(recreation.askedAt),
          message: `It changes ${recreation.fields.join(", ")}, and the replacement follows once the old one is gone.`,
        },
  );
}

function resourceFailures({ registration, driftReport, balancers, firewall, sets }: State): FailureView[] {
  const gates = (step: string, memo: WriterState | undefined): FailureView[] =>
    Object.values(memo?.backoffs ?? {}).flatMap((gate) =>
      gate && isWorthReporting(gate) ? failureView(step, gate) : [],
    );
  return [
    ...(registration?.backoff ? [failureView("adopt", registration.backoff)] : []),
    ...[...balancers].flatMap(([name, memo]) => gates(`balancer/${name}`, memo)),
    ...gates("firewall", firewall),
    ...[...sets].flatMap(([name, { backoffs: setbacks }]) =>
      Object.values(setbacks).map((moveBackoff) => failureView(`serviceSet/${name}`, moveBackoff)),
    ),
    ...(driftReport?.backoff ? [failureView("drift", driftReport.backoff)] : []),
  ];
}
