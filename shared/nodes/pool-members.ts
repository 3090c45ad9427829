// The members that a backend pool should have, given what the `nodes` step has recorded.
import { configurationOf, sharedPoolKind } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import type { Backends } from "../state/documents.ts";
import { own } from "../util/data.ts";

/** True if the table was lost and only empty node lists have been read since. Nothing may be removed on that basis. */
export function knowsNoNode(backends: Backends | undefined): boolean {
  return Object.values(backends?.nodes ?? {}).every((node) => (node?.IPv4 ?? node?.IPv6) === undefined);
}

/** Address → node name. Undefined if Berth does not manage the pool, or the `nodes` step has not yet covered it. */
export function membersOf(
  backends: Backends | undefined,
  config: ClusterConfig,
  balancer: string,
  pool: string,
): Map<string, string> | undefined {
  if (backends === undefined) return undefined;
  const shared = sharedPoolKind(config, pool);
  const configuration = configurationOf(balancer);
  const endpoints = shared === undefined ? own(backends.local, pool.toLowerCase()) : "all";
  if (endpoints === undefined || !backends.active.includes(configuration)) return undefined;

  // A configuration that is being drained is assigned no nodes, and serves from all of them.
  const assignedOnly = shared?.nodes === "assigned" && config.configurations.some(({ name }) => name === configuration);
  const family = shared?.family ?? (pool.toLowerCase().endsWith("-ipv6") ? "IPv6" : "IPv4");
  const members = new Map<string, string>();
  for (const name of endpoints === "all" ? Object.keys(backends.nodes) : endpoints) {
    const node = own(backends.nodes, name);
    const address = node?.[family];
    if (address !== undefined && (!assignedOnly || node?.configuration === configuration)) members.set(address, name);
  }
  return members;
}
