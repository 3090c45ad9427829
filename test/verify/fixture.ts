// Runs `berth verify` in memory: Berth's real adapters, over the simulator, on a virtual clock.
import { ArmSimulator } from "../../sandbox/arm/simulator.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";
import { SeededRandom } from "../../sandbox/memory/random.ts";
import { armCloud } from "../../shared/adapters/cloud.ts";
import { MemoryStore } from "../../shared/adapters/memory-store.ts";
import { armResourceGroups } from "../../shared/adapters/resource-groups.ts";
import type { AzureConfig } from "../../shared/config/config.ts";
import { Verification } from "../../shared/operator/commands/verify/verify.ts";
import type { Verdict, VerifyReport } from "../../shared/operator/verify/report.ts";

export const SUBSCRIPTION = "12345678-aaaa-bbbb-cccc-1234567890ab";
/** Those that run Berth's steps, which takes most of the CPU time. */
export const OF_SERVICES = ["services-served", "second-pass", "adoption", "services-edited", "services-deleted"];
export const GROUP = "berth-verify-run1";
const TARGET = {
  subscriptionId: SUBSCRIPTION,
  resourceManagerEndpoint: "https://arm.invalid",
  location: "eastus",
  zones: undefined,
  extendedLocation: undefined,
  tags: { team: "network" },
};

export interface Sent {
  method: string;
  url: string;
  /** What follows `Microsoft.Network/`, or else the whole path. */
  path: string;
  headers: Record<string, string>;
  body?: any;
}
export interface Reply {
  status: number;
  headers: Record<string, string>;
  body?: any;
}
/** Stands between Berth and the simulator, to make Azure behave otherwise. It may edit the request and the reply. */
export type Twist = (sent: Sent, pass: () => Reply, rig: Rig) => Reply;

export class Rig {
  readonly clock = new VirtualClock();
  readonly #random = new SeededRandom(1);
  readonly arm = new ArmSimulator({ now: this.clock.now, random: this.#random.random, latencyMs: 1000 });
  readonly told: string[] = [];
  readonly verification: Verification;

  constructor(twist: Twist = (_, pass) => pass()) {
    const transport = async (request: any) => {
      const path = new URL(request.url).pathname.replace(/.*\/Microsoft\.Network\//, "");
      const sent: Sent = { ...JSON.parse(JSON.stringify(request)), path };
      const pass = () => {
        const reply = this.arm.handle({ ...sent, headers: { ...sent.headers, authorization: "Bearer secret-token" } });
        if (reply.lost) throw new Error("socket hang up");
        return reply;
      };
      return twist(sent, pass, this);
    };
    const connect = (azure: AzureConfig) => ({
      cloud: armCloud(transport, azure, this.clock),
      groups: armResourceGroups(transport, azure, this.clock),
      clock: this.clock,
      scratch: () => new MemoryStore(),
    });
    this.verification = new Verification(TARGET, "run1", connect, (text) => this.told.push(text));
  }

  hasFinished(id: string) {
    return this.told.some((line) => line.includes(`] ${id}: `));
  }

  groups() {
    return this.arm.snapshot().groups;
  }

  /** Tries these assumptions, or else all. */
  async run(only?: string[]) {
    if (only) this.verification.select(only);
    let report: VerifyReport | undefined;
    const running = this.verification.run().then((result) => (report = result));
    if (!(await this.clock.run(24 * 3_600_000, () => report !== undefined))) throw new Error("It never ends.");
    return running;
  }
}

export function withVerdict({ assumptions }: VerifyReport, verdict: Verdict) {
  return assumptions.filter((one) => one.verdict === verdict).map(({ id }) => id);
}

export function notHolding({ assumptions }: VerifyReport) {
  return assumptions.filter(({ verdict }) => verdict !== "holds").map(({ id, detail }) => `${id}: ${detail}`);
}
