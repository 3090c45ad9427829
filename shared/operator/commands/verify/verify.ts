// `berth verify`: makes a resource group, tries each of Berth's assumptions about ARM in it, and removes it.
import { closest } from "fastest-levenshtein";
import { CloudError } from "../../../azure/failure.ts";
import { vnetId } from "../../../azure/ids.ts";
import type { AzureConfig, ClusterConfig } from "../../../config/config.ts";
import { CLOUDS } from "../../../config/schema.ts";
import type { Clock, Cloud, Store } from "../../../ports.ts";
import { messageOf, quote } from "../../../util/text.ts";
import {
  type AssumptionResult,
  describeFault,
  isObstacle,
  redact,
  secondsOf,
  type VerifyReport,
  withoutLinks,
} from "../../verify/report.ts";
import { networkBody, scratchConfig, type VerifyTarget } from "../../verify/samples.ts";
import { BERTH_VERSION } from "../../views/version.ts";
import { timeOf } from "../../views/words.ts";
import { type Assumption, Disproved, prerequisite, Untried } from "./assumption.ts";
import { poolAssumptions } from "./pools.ts";
import { privateAddressAssumptions } from "./private-addresses.ts";
import { publicIpAssumptions } from "./public-ips.ts";
import { ScratchCloud, type ScratchParts } from "./scratch-cloud.ts";
import { type ResourceGroups, ScratchGroup } from "./scratch-group.ts";
import { securityRuleAssumptions } from "./security-rules.ts";
import { serviceAssumptions } from "./services.ts";
import { ArmSession, type VerifyProgress } from "./session.ts";

/** The most that exists at one time, if every assumption holds. */
export const WHAT_IS_MADE = [
  "1 virtual network, joined to nothing",
  "2 network security groups, attached to nothing",
  "2 Standard public IPs, with DNS labels that start with the group's name",
  "5 Standard load balancers, with no machine behind them",
];

export interface VerifyClients {
  cloud: Cloud;
  groups: ResourceGroups;
  clock: Clock;
  /** A Store of its own, in memory. */
  scratch(): Store;
}

export class Verification {
  readonly group: ScratchGroup;
  /** The assumptions of one series share resources, and are tried in order. The series run side by side. */
  #series: Assumption[][];
  readonly #config: ClusterConfig;
  readonly #clients: VerifyClients;
  readonly #progress: VerifyProgress;
  readonly #results = new Map<string, AssumptionResult>();
  readonly #causesTold = new Set<string>();
  readonly #trials = new AbortController();
  readonly #removal = new AbortController();

  /** `run` is random, in lower-case letters and digits. `tell` gets progress, which is not redacted. */
  constructor(
    target: VerifyTarget,
    run: string,
    connect: (azure: AzureConfig) => VerifyClients,
    tell: (text: string) => void,
  ) {
    const { clusters, timing } = scratchConfig(target, `berth-verify-${run}`);
    const sample = clusters[0]!;
    // Under the sample cluster's name, its steps would take the other series' load balancers for their own.
    const config = { ...sample, clusterName: "berth-direct" };
    const clients = connect(config.azure);
    this.group = new ScratchGroup(clients.groups, config.azure.resourceGroup, run);
    this.#config = config;
    this.#clients = clients;
    this.#progress = { operations: [], throttledUntil: 0, tell: (text) => tell(withoutLinks(text)) };

    let network: Promise<unknown> | undefined;
    const givenNetwork = prerequisite(
      "make a virtual network",
      (azure) => (network ??= azure.put(vnetId(config.azure), () => networkBody(config.azure))),
    );
    this.#series = [
      publicIpAssumptions(config, givenNetwork),
      poolAssumptions(config, givenNetwork),
      privateAddressAssumptions(config, givenNetwork),
      securityRuleAssumptions(config),
      serviceAssumptions(sample, givenNetwork, { ...clients, timing }),
    ];
  }

  get assumptions(): Assumption[] {
    return this.#series.flat();
  }

  /** Leaves out every other assumption. Each makes what it needs, so any of them can be tried alone. */
  select(ids: readonly string[]): void {
    const known = this.assumptions.map(({ id }) => id);
    const unknown = ids.find((id) => !known.includes(id));
    if (unknown !== undefined)
      throw new Error(`There is no assumption ${quote(unknown)}. The nearest is ${closest(unknown, known)}.`);
    this.#series = this.#series.map((series) => series.filter(({ id }) => ids.includes(id)));
  }

  /** Ends the trials. The group is still removed. */
  interrupt(): void {
    this.#trials.abort();
  }

  /** Has no effect until Azure has accepted the group's deletion, which it then finishes by itself. */
  stopWaiting(): void {
    if (this.group.state === "deleting") this.#removal.abort();
  }

  /** Never throws: whatever goes wrong is in the report, and in the progress. */
  async run(): Promise<VerifyReport> {
    const { clock } = this.#clients;
    const { location, resourceManagerEndpoint } = this.#config.azure;
    const startedAt = clock.now();
    const stoppedBy = await this.#tryAll().then(
      () => "Interrupted.",
      (error: unknown) => this.#explain(error),
    );
    await this.#removeGroup();
    return {
      version: BERTH_VERSION,
      at: timeOf(startedAt),
      cloud: Object.entries(CLOUDS).find(([, endpoint]) => endpoint === resourceManagerEndpoint)?.[0] ?? "other",
      location,
      seconds: secondsOf(clock.now() - startedAt),
      interrupted: this.#trials.signal.aborted,
      group: { name: this.group.name, state: this.group.state },
      assumptions: this.assumptions.map(
        ({ id, statement }) => this.#results.get(id) ?? { id, statement, verdict: "untried", detail: stoppedBy },
      ),
      operations: this.#progress.operations,
    };
  }

  #session(signal: AbortSignal): ArmSession {
    return new ArmSession(this.#clients.cloud, this.#clients.clock, this.#progress, signal);
  }

  async #tryAll(): Promise<void> {
    const config = this.#config;
    const session = this.#session(this.#trials.signal);
    this.#progress.tell(`Making resource group ${this.group.name}`);
    await this.group.make(session, config.azure.location, config.azure.tags);
    const parts = { config, session, cloud: this.#clients.cloud, existing: new Set<string>() };
    // Every series is waited for, so that no write is on its way when the group is deleted.
    await Promise.allSettled(
      this.#series.map(async (series) => {
        for (const assumption of series) if (!this.#trials.signal.aborted) await this.#try(assumption, parts);
      }),
    );
  }

  async #try(assumption: Assumption, parts: ScratchParts): Promise<void> {
    const { id, statement } = assumption;
    let outcome: Pick<AssumptionResult, "verdict" | "detail">;
    try {
      outcome = { verdict: "holds", detail: await assumption.test(new ScratchCloud(parts, id)) };
    } catch (error) {
      if (this.#trials.signal.aborted) return;
      outcome = outcomeOf(error);
      if (outcome.verdict === "untried") this.#tellCause(error instanceof Untried ? error.cause : error);
    }
    this.#results.set(id, { id, statement, verdict: outcome.verdict, detail: redact(outcome.detail) });
    this.#progress.tell(`[${this.#results.size}/${this.assumptions.length}] ${id}: ${outcome.verdict}`);
  }

  /** The report has only an obstacle's code. The operator needs Azure's words to remove it. */
  #tellCause(cause: unknown): void {
    if (cause === undefined || this.#causesTold.has(messageOf(cause))) return;
    this.#causesTold.add(messageOf(cause));
    this.#progress.tell(messageOf(cause));
  }

  #explain(error: unknown): string {
    if (this.#trials.signal.aborted) return "Interrupted.";
    this.#progress.tell(`Could not make the resource group: ${messageOf(error)}`);
    const cause = error instanceof CloudError ? describeFault(error.fault) : messageOf(error);
    return redact(`Could not make the resource group: ${cause}`);
  }

  async #removeGroup(): Promise<void> {
    const { tell } = this.#progress;
    const accepted = (): void => tell(`Azure is deleting resource group ${this.group.name}`);
    try {
      await this.group.remove(this.#session(this.#removal.signal), accepted);
    } catch (error) {
      if (!this.#removal.signal.aborted) tell(`Could not remove the resource group: ${messageOf(error)}`);
    }
  }
}

function outcomeOf(error: unknown): Pick<AssumptionResult, "verdict" | "detail"> {
  if (error instanceof Untried) return { verdict: "untried", detail: error.message };
  if (error instanceof Disproved) return { verdict: "fails", detail: error.message };
  // Anything else but Azure's own error is Berth's code tripping over an answer that it did not expect.
  if (!(error instanceof CloudError)) return { verdict: "fails", detail: `Berth stopped with: ${messageOf(error)}` };
  return isObstacle(error.fault)
    ? { verdict: "untried", detail: `A request failed with ${describeFault(error.fault)}.` }
    : { verdict: "fails", detail: `Azure refused a request that Berth relies on: ${describeFault(error.fault)}` };
}
