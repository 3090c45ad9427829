// The in-memory world, set up like the recorded cases.
import { expect } from "vitest";
import { EXAMPLE_NETWORK } from "../../sandbox/arm/seed.ts";
import { networkId } from "../../sandbox/arm/ids.ts";
import { World, type WorldOptions } from "../../sandbox/memory/world.ts";
import { azureView } from "./azure-view.ts";
import { addressesOf, prefixed, readinessOf } from "./services.ts";

export const AZURE = EXAMPLE_NETWORK;

export const TWO = [
  { name: "lb1", primaryVMSet: "system" },
  { name: "lb2", primaryVMSet: "user" },
];

export interface Block {
  azure?: Record<string, unknown>;
  timing?: Record<string, number>;
  /** Short for azure.multipleStandardLoadBalancerConfigurations. */
  configurations?: object[];
  [field: string]: unknown;
}

export function configWith({ azure, timing, configurations, ...block }: Block = {}) {
  const full = { ...AZURE, multipleStandardLoadBalancerConfigurations: configurations, ...azure };
  return { clusters: [{ name: "test", mode: "instead", clusterName: "kubernetes", ...block, azure: full }], timing };
}

export const idOf = (path: string, group = AZURE.resourceGroup) => networkId(AZURE.subscriptionId, group, path);
const qualified = (name: string) => (name.includes("/") ? name : `default/${name}`);

export class TestWorld extends World {
  constructor(block: Block = {}, options: Omit<WorldOptions, "config"> = {}) {
    super({ config: configWith(block), ...options });
  }

  /** Long enough for any change that meets no failure, and shorter than a resync, so a lost wake shows. */
  async settle() {
    await this.runFor(20);
    expect(this.logs.filter(({ fields }) => fields.stack)).toEqual([]);
  }

  /** Waits until Berth believes a read that does not show one of the resources made so far. */
  async outlastReadLag() {
    await this.runFor(this.config.timing.readLagSeconds);
  }

  async apply(...manifests: any[]) {
    for (const manifest of manifests) this.put(manifest);
    await this.settle();
  }

  put(manifest: any) {
    const methods = {
      Service: "applyService",
      Node: "applyNode",
      Namespace: "applyNamespace",
      EndpointSlice: "applySlice",
    } as const;
    this.cluster[methods[manifest.kind as keyof typeof methods]](manifest);
  }

  async delete(...names: string[]) {
    for (const name of names) this.cluster.deleteService(qualified(name));
    await this.settle();
  }

  annotate(name: string, annotations: Record<string, string | undefined>) {
    this.cluster.annotate(qualified(name), prefixed(annotations));
  }

  live(name: string): any {
    return this.cluster.services.get(qualified(name));
  }

  address(name: string): string {
    return addressesOf(this.live(name))[0]!;
  }

  /** `reason: message` */
  says(name: string) {
    const condition = readinessOf(this.live(name));
    return `${condition?.reason}: ${condition?.message}`;
  }

  /** The load balancer that a ready Service is on. */
  place(name: string) {
    return /^Ready: Serving on load balancer (\S+)/.exec(this.says(name))?.[1];
  }

  events(name: string, reason: string) {
    return this.cluster.events.filter((event) => event.object === qualified(name) && event.reason === reason);
  }

  view(): any {
    return azureView(this.arm);
  }

  balancer(name: string): any {
    return this.view().loadBalancers?.find((one: any) => one.name === name);
  }

  writes(type?: string) {
    return this.arm.requests.filter(
      (request) => request.kind === "write" && (type === undefined || request.type === type),
    );
  }

  /** The Azure writes that `act` causes. */
  async writesOf(act: () => unknown) {
    const before = this.writes().length;
    await act();
    return this.writes()
      .slice(before)
      .map(({ method, type, name }) => `${method} ${type}/${name}`);
  }

  /** Changes a resource as another tool would. */
  tamper(path: string, change: (properties: any, resource: any) => unknown) {
    const resource: any = this.arm.get(idOf(path));
    change(resource.properties, resource);
    this.arm.put(idOf(path), resource);
  }

  ownIp(name: string, more: object = {}, group = AZURE.resourceGroup): string {
    this.arm.addResourceGroup(AZURE.subscriptionId, group);
    const body = {
      location: "eastus",
      sku: { name: "Standard" },
      properties: { publicIPAllocationMethod: "Static" },
      ...more,
    };
    return this.arm.put(idOf(`publicIPAddresses/${name}`, group), body).properties.ipAddress as string;
  }
}
