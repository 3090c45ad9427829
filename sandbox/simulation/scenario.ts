// The state of one simulation run: its clusters, its Services, the foreign resources, and a timeline of events.
import type { BackendPools } from "../../shared/config/schema.ts";
import { STEPS } from "../../shared/controller/steps.ts";
import { splitName } from "../../shared/kubernetes/objects.ts";
import { networkId } from "../arm/ids.ts";
import { children, type Json } from "../arm/json.ts";
import { EXAMPLE_NETWORK } from "../arm/seed.ts";
import type { MemoryCluster } from "../memory/cluster.ts";
import { SeededRandom } from "../memory/random.ts";
import { World, type WorldOptions } from "../memory/world.ts";
import { type Conditions, describeConditions, drawConditions } from "./conditions.ts";
import type { DesiredService } from "./desired-service.ts";
import { withEarlierRelease } from "./release.ts";

export const TIMING = {
  resyncSeconds: 30,
  driftSeconds: 60,
  leaseSeconds: 10,
  backoffBaseSeconds: 2,
  backoffMaxSeconds: 20,
  readLagSeconds: 25,
};
/** Shorter than `readLagSeconds` by more than hosts' clocks differ. */
const READ_LAG_MS = 20_000;
const MAX_RULES = 14;

const LONG_NAMESPACE = "long".padEnd(63, "g");
const AZURE = { ...EXAMPLE_NETWORK, resourceGroup: "rg" };

export interface ConfigurationEntry {
  name: string;
  primaryVMSet: string;
  maxRules: number;
  serviceLabelSelector?: object;
}

/** A Service as it was when it was last Ready with no work pending. The checks compare later states with this. */
export interface Served {
  uid: string;
  configuration: string;
  addresses: string[];
  options: DesiredService;
  /** That of the Private Link service on its frontend. */
  alias: string | undefined;
}

/** One Service that a simulated user edits, and the disruption that the edits so far allow. */
export interface SimulatedService {
  clusterName: string;
  cluster: MemoryCluster;
  name: string;
  /** Undefined while the Service should not exist. */
  desired: DesiredService | undefined;
  /** True if a ServiceSet declares it, false if the user applies it directly. */
  declared: boolean;
  withClass: boolean;
  /** How many recreations and deletions its edits have called for. */
  recreations: number;
  uids: Set<string>;
  served: Served | undefined;
  /** What it served when a configuration edit allowed it to move. It must serve that again once things settle. */
  mustServeAgain: Served | undefined;
  /** Until then, a slow worker may still act on a spec that the latest edit has replaced. */
  staleUntil: number;
  mayMove: boolean;
  mayChangeAddress: boolean;
  mayGoDown: boolean;
  /** Whether the consumers of its Private Link service may be disconnected. */
  mayDisconnect: boolean;
  /** Every value that `desired` has had, oldest first. */
  history: DesiredService[];
}

export interface AzureRefusal {
  what: "pool writes" | "every write" | "every call";
  until: number;
  /** By name: when a write to each resource was first and last refused. A pool counts as its load balancer. */
  refused: Map<string, { first: number; last: number }>;
}

export class Scenario {
  readonly world: World;
  /** Separate from the world's generator, so that a change in how often Berth draws does not change a seed's edits. */
  readonly rng: SeededRandom;
  /** For node events, so that they leave a seed's edits as they were. */
  readonly nodeRng: SeededRandom;
  /** For what happens only in seeds with NIC-based pools. */
  readonly machineRng: SeededRandom;
  readonly services: SimulatedService[];
  readonly timeline: { at: number; text: string }[] = [];
  readonly counts = new Map<string, number>();
  readonly start: number;
  /** What Berth must leave alone: other tools' security rules, an outbound rule, and the user's own public IP. */
  readonly foreign = { rules: ["allow-ssh"], outbound: false, address: "" };
  readonly sharers = new Set<SimulatedService>();
  readonly conditions: Conditions;
  /** By cluster name: the configurations that its file has now. */
  readonly configurations: Record<string, ConfigurationEntry[]>;
  /** When the last of the calls that a fault has slowed will end. */
  slowCallsEnd = 0;
  runsEarlierRelease: boolean;
  /** Until then, faults may keep Berth from completing a resync. */
  hinderedUntil = 0;
  azureRefusal: AzureRefusal | undefined;
  /** The first cluster's. */
  backendPools: BackendPools;
  /** Set by whoever else is about to write to a machine, so that the change is not taken for Berth's. */
  othersChangedMachines = false;
  machineEventsEnd = 0;
  autoscalerWrites = 0;
  nodesAdded = 0;
  adminStateDrifted = false;
  drifted = false;
  tableLost = false;
  /** A write that the frozen host has yet to send is then on no record, and to the rebuilt ones it is drift. */
  tableLostDuringFreeze = false;

  constructor(seed: number, steps: WorldOptions["steps"] = STEPS) {
    const rng = (this.rng = new SeededRandom(seed));
    this.nodeRng = new SeededRandom(seed + 2 ** 29);
    this.machineRng = new SeededRandom(seed + 2 ** 28);
    const conditions = (this.conditions = drawConditions(seed));
    this.runsEarlierRelease = conditions.earlierRelease;
    this.backendPools = conditions.nicPools ? "nic" : "ip";
    const configurations = (stem: string): ConfigurationEntry[] =>
      this.possibleConfigurations(stem).slice(0, rng.pick([0, 2, 3, 3]));
    this.configurations = Object.fromEntries(
      Object.entries({ a: configurations("a"), b: configurations("b") }).slice(0, rng.pick([1, 1, 2])),
    );
    this.world = new World({
      config: this.configurationFile(),
      seed: -seed,
      hosts: rng.between(1, 3),
      steps: withEarlierRelease(steps, () => this.runsEarlierRelease),
      filtersEchoes: rng.chance(0.7),
      compute: conditions.nicPools ?? false,
    });
    this.start = this.world.clock.now();
    this.world.arm.latencyMs = rng.pick([0, 1000, 1000, 3000]);
    this.world.arm.pageSize = rng.pick([2, 100]);
    this.#applyConditions();

    this.services = [...this.world.clusters].flatMap(([clusterName, cluster], i) => {
      for (const name of ["red", LONG_NAMESPACE]) cluster.applyNamespace({ metadata: { name } });
      cluster.applyNode(
        this.world.node({ name: "node-9", pool: "spare", ips: [`10.224.201.${i + 1}`, `fd00:224::c9:${i + 1}`] }),
      );
      const names = i === 0 ? ["default/web", "default/api", "red/db", "default/set"] : ["default/web", "red/db"];
      const initial = {
        desired: undefined,
        served: undefined,
        mustServeAgain: undefined,
        staleUntil: 0,
        mayMove: false,
        mayChangeAddress: false,
        mayGoDown: false,
        mayDisconnect: false,
        recreations: 0,
      };
      return names.map((name) => ({
        ...initial,
        clusterName,
        cluster,
        name: conditions.longNames ? `${LONG_NAMESPACE}/${splitName(name).name.padEnd(63, "x")}` : name,
        declared: name === "default/set",
        withClass: i > 0,
        history: [],
        uids: new Set(),
      }));
    });
    this.#seedForeign();
  }

  possibleConfigurations(clusterName: string): ConfigurationEntry[] {
    const maxRules = this.conditions.rulesPerNode ?? MAX_RULES;
    const serviceLabelSelector = { matchLabels: { tier: "gold" } };
    const all = [
      { name: `${clusterName}1`, primaryVMSet: "system", maxRules },
      { name: `${clusterName}2`, primaryVMSet: "user", maxRules },
      { name: `${clusterName}3`, primaryVMSet: "spare", maxRules, serviceLabelSelector },
    ];
    return clusterName === "a" && this.backendPools === "nic" ? all.slice(0, 1) : all;
  }

  configurationFile(): object {
    const clusters = Object.entries(this.configurations).map(([name, configurations]) => ({
      name,
      ...(name === "a"
        ? { mode: "instead", clusterName: "kubernetes", backendPools: this.backendPools }
        : { mode: "beside" }),
      drainCordonedNodes: this.conditions.drainCordonedNodes,
      azure: { ...AZURE, multipleStandardLoadBalancerConfigurations: configurations },
    }));
    return { clusters, timing: TIMING };
  }

  /** The lowest `maxRules` in the cluster's file, or the usual one if it lists no configuration. */
  maxRules(clusterName: string): number {
    return Math.min(MAX_RULES, ...this.configurations[clusterName]!.map(({ maxRules }) => maxRules));
  }

  id(path: string): string {
    return networkId(AZURE.subscriptionId, AZURE.resourceGroup, path);
  }

  note(text: string): void {
    this.timeline.push({ at: this.world.clock.now(), text });
  }

  count(what: string): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
  }

  addSecurityRule(name: string): void {
    const group = this.world.arm.get(this.id("networkSecurityGroups/nsg"))!;
    const rules = children(group, "securityRules");
    // The drawn limit is the room that Berth has, so other tools' rules come on top of it.
    if (this.conditions.securityRules !== undefined) this.world.arm.limits.securityRules++;
    const properties: Json = {
      priority: 100 + this.foreign.rules.indexOf(name),
      direction: "Inbound",
      access: "Allow",
      protocol: "Tcp",
      sourceAddressPrefix: "10.1.0.0/16",
      sourcePortRange: "*",
      destinationAddressPrefix: "*",
      destinationPortRange: "22",
    };
    this.world.arm.put(group.id, {
      ...group,
      properties: { ...group.properties, securityRules: [...rules, { name, properties }] },
    });
  }

  #applyConditions(): void {
    const { world, conditions } = this;
    const { slow, rulesPerNode, securityRules } = conditions;
    for (const name of describeConditions(conditions)) this.count(`condition: ${name}`);
    this.note(`conditions ${JSON.stringify(conditions, (_, value: unknown) => (value === false ? undefined : value))}`);
    world.clockSkewsMs = conditions.clockSkewsMs ?? [];
    if (conditions.recordedPace) world.arm.pace = "recorded";
    Object.assign(world.arm.lag, { chance: conditions.readLag ?? 0, windowMs: READ_LAG_MS });
    if (rulesPerNode !== undefined) world.arm.limits.rulesPerBackend = rulesPerNode;
    if (securityRules !== undefined) world.arm.limits.securityRules = securityRules;
    if (slow === undefined) return;
    // Each page is a slow call, and a list of many would outlast `functionTimeout` on every attempt.
    world.arm.pageSize = 100;
    // Half of the delay comes after the call is carried out, so that an answer is old when it arrives.
    world.intercept = ({ port, isWrite }) =>
      slow.calls.includes(`${port} ${isWrite ? "writes" : "reads"}`) ? { stall: slow.seconds * 500 } : undefined;
  }

  #seedForeign(): void {
    const { arm, config } = this.world;
    const ip = { location: "eastus", sku: { name: "Standard" }, properties: { publicIPAllocationMethod: "Static" } };
    this.foreign.address = String(arm.put(this.id("publicIPAddresses/mine"), ip).properties.ipAddress);
    this.addSecurityRule("allow-ssh");
    this.foreign.outbound = this.rng.chance(this.conditions.nicPools ? 0.5 : 0.3);
    if (!this.foreign.outbound) return;
    const id = this.id(`loadBalancers/${config.clusters[0]?.configurations[0]?.name}`);
    const outbound = {
      protocol: "All",
      frontendIPConfigurations: [{ id: `${id}/frontendIPConfigurations/egress` }],
      backendAddressPool: { id: `${id}/backendAddressPools/egress` },
    };
    const properties = {
      frontendIPConfigurations: [
        {
          name: "egress",
          properties: { publicIPAddress: { id: arm.put(this.id("publicIPAddresses/egress"), ip).id } },
        },
      ],
      backendAddressPools: [{ name: "egress", properties: {} }],
      outboundRules: [{ name: "egress", properties: outbound }],
    };
    arm.put(id, { location: "eastus", sku: { name: "Standard" }, properties });
  }
}
