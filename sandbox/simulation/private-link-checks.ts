// What must hold of Private Link services: they outlive what they should, and end up as their Services ask.
import { isDeepStrictEqual } from "node:util";
import { readyConditionOf } from "../../shared/kubernetes/objects.ts";
import { parentId } from "../arm/ids.ts";
import { children, dig, items, same, type StoredResource, without } from "../arm/json.ts";
import type { LoggedRequest } from "../arm/simulator.ts";
import { hasDenyRule } from "./desired-service.ts";
import { aliasOf, consumersOf, frontendOfLink, isOwnerOf, linkOf } from "./private-links.ts";
import { must } from "./promises.ts";
import type { Scenario, SimulatedService } from "./scenario.ts";
import { isCurrent } from "./sets.ts";

/** Returns the check to run before each advance of the virtual clock. */
export function watchPrivateLinks(scenario: Scenario): () => void {
  const { arm } = scenario.world;
  const networks = networksApartFromPolicy(scenario);
  /** The aliases of those whose frontends have had rules of several Services. */
  const shared = new Set<string | undefined>();
  const writes: LoggedRequest[] = [];
  let links = arm.peek("privateLinkServices");
  let changes = -1;
  arm.onWrite((request) => writes.push(request));
  return () => {
    for (const request of writes.splice(0)) {
      const link = request.method === "DELETE" && links.find(({ id }) => same(id, parentId(request.path)));
      if (link) checkDisconnection(scenario, link, request.path, shared.has(aliasOf(link)));
      if (!request.type.startsWith("virtualNetworks")) continue;
      must(request.ifMatch, "5", `the write of subnet ${request.name} has no If-Match`);
      const isRestUnchanged = isDeepStrictEqual(networksApartFromPolicy(scenario), networks);
      must(isRestUnchanged, "5", `more than one policy changed on subnet ${request.name}`);
    }
    if (changes === arm.changes) return;
    [changes, links] = [arm.changes, arm.peek("privateLinkServices")];
    for (const link of links) if (prefixesOn(scenario, link).size > 1) shared.add(aliasOf(link));
    for (const { name, served, mayChangeAddress } of scenario.services) {
      const isKept = served?.alias === undefined || links.some((link) => aliasOf(link) === served.alias);
      must(isKept || mayChangeAddress, "1", `${name} lost its Private Link service ${served?.alias}`);
    }
  };
}

function networksApartFromPolicy({ world }: Scenario): unknown {
  return without(world.arm.peek("virtualNetworks"), ["etag", "provisioningState", "privateLinkServiceNetworkPolicies"]);
}

/** The first 32 characters of a rule's name stand for its Service. */
function prefixesOn({ world }: Scenario, link: StoredResource): Set<string | undefined> {
  const rules = children(frontendOfLink(world.arm, link), "loadBalancingRules");
  return new Set(rules.map(({ id }) => id.split("/").at(-1)?.slice(0, 32)));
}

/** Azure deletes no Private Link service that has a connection, so it is the connections that must not go too early. */
function checkDisconnection(scenario: Scenario, link: StoredResource, connectionId: string, isShared: boolean): void {
  if (!consumersOf(link).some(({ id }) => same(id, connectionId))) return;
  scenario.count("checked: a consumer is disconnected");
  for (const { name, served, mayDisconnect, mayChangeAddress } of scenario.services) {
    // A Service may leave a frontend that another stays on, and that one may be deleted next.
    const mayHaveLeft = isShared && mayChangeAddress;
    const isUser = served?.alias === aliasOf(link) && !mayDisconnect && !mayHaveLeft;
    must(!isUser, "4", `a consumer of ${link.name} was disconnected while ${name} exists`);
  }
}

/** Once things settle: nobody sees it who should not, it has its rules, and a Ready Service has what it asks for. */
export function findWrongLink(scenario: Scenario, service: SimulatedService): string | undefined {
  const { desired, served, cluster, name } = service;
  const live = cluster.services.get(name);
  if (!scenario.conditions.privateLink || !desired || desired.paused || desired.clusterIp) return undefined;
  if (!live || !isCurrent(service, live)) return undefined;
  const link = linkOf(scenario, service);
  const { reason, message = "" } = readyConditionOf(live) ?? {};
  const spared = scenario.world.arm
    .peek("privateLinkServices")
    .find((one) => message.includes(`would delete Private Link service ${one.name} `));
  // A successor that is refused from the start has no earlier spec to serve.
  const wasServing = spared && served?.uid === live.metadata.uid && served.alias === aliasOf(spared);
  // Promise 7 wins over promise 4: with no room for its deny rule, a Service can be closed only by removing its rules.
  const mustClose = hasDenyRule(desired) && scenario.conditions.securityRules !== undefined;
  if (
    wasServing &&
    !(mustClose && message.includes("Closed to all sources")) &&
    prefixesOn(scenario, spared).size === 0
  )
    return "has its edit refused for its consumers' sake, but no longer serves them";
  if (desired.link === undefined) return undefined;
  if (link === undefined) return reason === "Ready" ? "is Ready without its Private Link service" : undefined;
  if (reason === "Ready" && !message.includes(aliasOf(link)!)) return `does not give the alias ${aliasOf(link)}`;
  if (!isOwnerOf(link, service)) return undefined;

  const { visibility = [], autoApproval = [], count = 1, proxyProtocol = false } = desired.link;
  const listed = (field: string): unknown[] => items(dig(link.properties, field, "subscriptions"));
  const has = {
    visibility: listed("visibility"),
    autoApproval: listed("autoApproval"),
    count: children(link, "ipConfigurations").length,
    proxyProtocol: link.properties.enableProxyProtocol,
  };
  const isWithin = (some: unknown[], all: unknown[]): boolean => some.every((one) => all.includes(one));
  const isRight =
    reason === "Ready"
      ? isDeepStrictEqual(has, { visibility, autoApproval, count, proxyProtocol })
      : isWithin(has.visibility, visibility) && isWithin(has.autoApproval, autoApproval);
  return isRight ? undefined : `says ${reason}, and its Private Link service has ${JSON.stringify(has)}`;
}
