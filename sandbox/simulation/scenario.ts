// The state of one simulation run: its clusters, its Services, the foreign resources, and a timeline of events.
import { networkId } from "../arm/ids.ts";
import { children, type Json } from "../arm/json.ts";
import { EXAMPLE_NETWORK } from "../arm/seed.ts";
import type { MemoryCluster } from "../memory/cluster.ts";
import { SeededRandom } from "../memory/random.ts";
import { World, type WorldOptions } from "../memory/world.ts";
import type { DesiredService } from "./desired-service.ts";

export const TIMING = {
  resyncSeconds: 30,
  driftSeconds: 60,
  leaseSeconds: 10,
  backoffBaseSeconds: 2,
  backoffMaxSeconds: 20,
};
export const MAX_RULES = 14;

const AZURE = { ...EXAMPLE_NETWORK, resourceGroup: "rg" };

/** A Service as it was when it was last Ready with no work pending. The checks compare later states with this. */
export interface Served {
  configuration: string;
  addresses: string[];
  options: DesiredService;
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
  mayMove: boolean;
  mayChangeAddress: boolean;
  mayGoDown: boolean;
  /** Every value that `desired` has had, oldest first. */
  history: DesiredService[];
}

export class Scenario {
  readonly world: World;
  /** Separate from the world's generator, so that a change in how often Berth draws does not change a seed's edits. */
  readonly rng: SeededRandom;
  readonly services: SimulatedService[];
  readonly timeline: { at: number; text: string }[] = [];
  readonly counts = new Map<string, number>();
  readonly start: number;
  /** What Berth must leave alone: other tools' security rules, an outbound rule, and the user's own public IP. */
  readonly foreign = { rules: ["allow-ssh"], outbound: false, address: "" };
  readonly sharers = new Set<SimulatedService>();
  drifted = false;
  tableLost = false;

  constructor(seed: number, steps: WorldOptions["steps"]) {
    const rng = (this.rng = new SeededRandom(seed));
    const configurations = (stem: string): object[] =>
      [
        { name: `${stem}1`, primaryVMSet: "system", maxRules: MAX_RULES },
        { name: `${stem}2`, primaryVMSet: "user", maxRules: MAX_RULES },
        {
          name: `${stem}3`,
          primaryVMSet: "spare",
          maxRules: MAX_RULES,
          serviceLabelSelector: { matchLabels: { tier: "gold" } },
        },
      ].slice(0, rng.pick([0, 2, 3, 3]));
    const clusters = [
      {
        name: "a",
        mode: "instead",
        clusterName: "kubernetes",
        azure: { ...AZURE, multipleStandardLoadBalancerConfigurations: configurations("a") },
      },
      {
        name: "b",
        mode: "beside",
        azure: { ...AZURE, multipleStandardLoadBalancerConfigurations: configurations("b") },
      },
    ].slice(0, rng.pick([1, 1, 2]));
    this.world = new World({
      config: { clusters, timing: TIMING },
      seed: -seed,
      hosts: rng.between(1, 3),
      steps,
      filtersEchoes: rng.chance(0.7),
    });
    this.start = this.world.clock.now();
    this.world.arm.latencyMs = rng.pick([0, 1000, 1000, 3000]);
    this.world.arm.pageSize = rng.pick([2, 100]);

    this.services = [...this.world.clusters].flatMap(([clusterName, cluster], i) => {
      cluster.applyNamespace({ metadata: { name: "red" } });
      cluster.applyNode(
        this.world.node({ name: "node-9", pool: "spare", ips: [`10.224.201.${i + 1}`, `fd00:224::c9:${i + 1}`] }),
      );
      const names = i === 0 ? ["default/web", "default/api", "red/db", "default/set"] : ["default/web", "red/db"];
      const initial = {
        desired: undefined,
        served: undefined,
        mayMove: false,
        mayChangeAddress: false,
        mayGoDown: false,
        recreations: 0,
      };
      return names.map((name) => ({
        ...initial,
        clusterName,
        cluster,
        name,
        declared: name === "default/set",
        withClass: i > 0,
        history: [],
        uids: new Set(),
      }));
    });
    this.#seedForeign();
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

  #seedForeign(): void {
    const { arm, config } = this.world;
    const ip = { location: "eastus", sku: { name: "Standard" }, properties: { publicIPAllocationMethod: "Static" } };
    this.foreign.address = String(arm.put(this.id("publicIPAddresses/mine"), ip).properties.ipAddress);
    this.addSecurityRule("allow-ssh");
    this.foreign.outbound = this.rng.chance(0.3);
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
