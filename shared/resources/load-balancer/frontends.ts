// Finds or makes the frontends of one Service. A frontend is known by its address, not its name.
import { type Failure, refusal } from "../../azure/failure.ts";
import { publicIpId, subnetId } from "../../azure/ids.ts";
import { prefixIn } from "../../azure/names.ts";
import type { ArmFrontend } from "../../azure/resources.ts";
import type { ClusterConfig } from "../../config/config.ts";
import { addressToKeep } from "../../rollout/target.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import type { Frontend, LoadBalancerSpec } from "../../state/specs.ts";
import { sameName } from "../../util/text.ts";
import { familyOf } from "../../util/values.ts";
import type { PlanItem } from "../../writer/plan.ts";
import type { LoadBalancerDraft } from "./draft.ts";
import { privateAddressOf } from "./live.ts";

export interface FrontendContext {
  config: ClusterConfig;
  balancer: string;
  zones: string[];
  draft: LoadBalancerDraft;
  /** Whether anything but this Service's own rules depends on the frontend. */
  isShared: (frontend: ArmFrontend) => boolean;
}

export function bindFrontends(
  context: FrontendContext,
  item: PlanItem<LoadBalancerSpec>,
  desired: readonly Frontend[],
): ArmFrontend[] | Failure {
  const found = desired.map((frontend) => find(context, item, frontend));
  const { azure } = context.config;
  const { prefix } = item.record.claim;
  const bound: ArmFrontend[] = [];
  for (const [i, frontend] of desired.entries()) {
    const existing = found[i];
    const isInOtherSubnet = frontend.subnet !== undefined && !sameName(existing?.properties.subnet?.id, frontend.subnet);
    // A Service that pins another's address need not name that Service's subnet as well.
    const joinsAnother =
      prefixIn(existing?.name ?? "") !== prefix && sameName(frontend.subnet, subnetId(azure, azure.subnetName));
    if (existing && isInOtherSubnet && !joinsAnother) {
      return refusal(
        "AddressInUse",
        `The address ${frontend.pinned} is in another subnet. Correct azure-load-balancer-internal-subnet, or the address.`,
      );
    }
    bound.push(existing ?? make(context, item, frontend, [...found, ...bound]));
  }
  return bound;
}

function find(context: FrontendContext, item: PlanItem<LoadBalancerSpec>, desired: Frontend): ArmFrontend | undefined {
  const { draft, balancer } = context;
  const { record, applied } = item;
  const key = desired.publicIp?.toLowerCase() ?? desired.pinned;
  if (key !== undefined) return draft.frontendAt(key);

  const { prefix } = record.claim;
  const kept = addressToKeep(record, balancer, desired);
  const holder = draft.frontendAt(kept);
  if (holder !== undefined) {
    const mine = prefixIn(holder.name) === prefix || ownedNames(applied, "frontend").includes(holder.name.toLowerCase());
    // A static frontend on the address was made by a Service that shares it. A dynamic one was given it while it was free.
    const joinable = mine || isStatic(holder);
    if (joinable && sameName(holder.properties.subnet?.id, desired.subnet)) return holder;
  } else if (kept !== undefined) {
    return undefined;
  }
  return draft
    .namesUnder([prefix])
    .flatMap((name) => draft.frontends.get(name) ?? [])
    .find((frontend) => {
      const address = privateAddressOf(frontend);
      const family =
        address === undefined ? (frontend.properties.privateIPAddressVersion ?? "IPv4") : familyOf(address);
      // An abandoned address can be used after all if Azure itself picked it, since it must have come free.
      const refused = applied?.abandoned?.includes(address ?? "") && isStatic(frontend);
      const usable = family === desired.family && !refused;
      return usable && sameName(frontend.properties.subnet?.id, desired.subnet) && !context.isShared(frontend);
    });
}

function isStatic({ properties }: ArmFrontend): boolean {
  return sameName(properties.privateIPAllocationMethod, "Static");
}

function make(
  context: FrontendContext,
  { record }: PlanItem<LoadBalancerSpec>,
  desired: Frontend,
  taken: readonly (ArmFrontend | undefined)[],
): ArmFrontend {
  const { draft, config, balancer, zones } = context;
  const { prefix } = record.claim;
  const stem = prefixIn(desired.name) === prefix ? desired.name : prefix;
  const isFree = (name: string): boolean => {
    const existing = draft.frontends.get(name.toLowerCase());
    return existing === undefined || (!taken.includes(existing) && !context.isShared(existing));
  };
  // The frontend of the usual name may still be in use, by Services that share this one's old address.
  let name = stem;
  for (let n = 2; !isFree(name); n++) name = `${stem.slice(0, 75)}-${n}`;

  const replaced = draft.frontends.get(name.toLowerCase());
  const { privateIPAddress: _address, publicIPAddress: _ip, subnet: _subnet, ...unknown } = replaced?.properties ?? {};
  let frontend: ArmFrontend;
  if (desired.publicIp === undefined) {
    const kept = addressToKeep(record, balancer, desired);
    const address = desired.pinned ?? (draft.frontendAt(kept) === undefined ? kept : undefined);
    const allocation =
      address === undefined
        ? { privateIPAllocationMethod: "Dynamic" }
        : { privateIPAllocationMethod: "Static", privateIPAddress: address };
    const properties = {
      ...unknown,
      subnet: { id: desired.subnet ?? "" },
      privateIPAddressVersion: desired.family,
      ...allocation,
    };
    frontend = { name, ...(replaced ?? (zones.length > 0 && { zones })), properties };
  } else {
    frontend = {
      name,
      ...replaced,
      properties: { ...unknown, publicIPAddress: { id: publicIpId(config.azure, desired.publicIp) } },
    };
  }
  draft.setFrontend(frontend);
  return frontend;
}
