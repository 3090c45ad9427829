// Finds or makes the frontends that one Service stands on. A frontend is known by its address, not its name.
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
  choice: PlanItem<LoadBalancerSpec>,
  wanted: readonly Frontend[],
): ArmFrontend[] | Failure {
  const found = wanted.map((frontend) => find(context, choice, frontend));
  const { azure } = context.config;
  const { prefix } = choice.record.claim;
  const bound: ArmFrontend[] = [];
  for (const [i, frontend] of wanted.entries()) {
    const existing = found[i];
    const astray = frontend.subnet !== undefined && !sameName(existing?.properties.subnet?.id, frontend.subnet);
    // To join another Service's address, it is enough to pin it.
    const joins =
      prefixIn(existing?.name ?? "") !== prefix && sameName(frontend.subnet, subnetId(azure, azure.subnetName));
    if (existing && astray && !joins) {
      return refusal(
        "AddressInUse",
        `The address ${frontend.pinned} is in another subnet. Correct azure-load-balancer-internal-subnet, or the address.`,
      );
    }
    bound.push(existing ?? make(context, choice, frontend, [...found, ...bound]));
  }
  return bound;
}

function find(context: FrontendContext, choice: PlanItem<LoadBalancerSpec>, wanted: Frontend): ArmFrontend | undefined {
  const { draft, balancer } = context;
  const { record, entry } = choice;
  const key = wanted.publicIp?.toLowerCase() ?? wanted.pinned;
  if (key !== undefined) return draft.frontendAt(key);

  const { prefix } = record.claim;
  const kept = addressToKeep(record, balancer, wanted);
  const holder = draft.frontendAt(kept);
  if (holder !== undefined) {
    const mine = prefixIn(holder.name) === prefix || ownedNames(entry, "frontend").includes(holder.name.toLowerCase());
    // A static one was made by a Service that shares the address. A dynamic one took it while it was free.
    const joinable = mine || isStatic(holder);
    if (joinable && sameName(holder.properties.subnet?.id, wanted.subnet)) return holder;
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
      // An address that was given up is fine if Azure itself picked it, for then it had come free.
      const refused = entry?.abandoned?.includes(address ?? "") && isStatic(frontend);
      const usable = family === wanted.family && !refused;
      return usable && sameName(frontend.properties.subnet?.id, wanted.subnet) && !context.isShared(frontend);
    });
}

function isStatic({ properties }: ArmFrontend): boolean {
  return sameName(properties.privateIPAllocationMethod, "Static");
}

function make(
  context: FrontendContext,
  { record }: PlanItem<LoadBalancerSpec>,
  wanted: Frontend,
  taken: readonly (ArmFrontend | undefined)[],
): ArmFrontend {
  const { draft, config, balancer, zones } = context;
  const { prefix } = record.claim;
  const stem = prefixIn(wanted.name) === prefix ? wanted.name : prefix;
  const isFree = (name: string): boolean => {
    const existing = draft.frontends.get(name.toLowerCase());
    return existing === undefined || (!taken.includes(existing) && !context.isShared(existing));
  };
  // The usual name may have been left to Services that share the old address.
  let name = stem;
  for (let n = 2; !isFree(name); n++) name = `${stem.slice(0, 75)}-${n}`;

  const replaced = draft.frontends.get(name.toLowerCase());
  const { privateIPAddress: _address, publicIPAddress: _ip, subnet: _subnet, ...unknown } = replaced?.properties ?? {};
  let frontend: ArmFrontend;
  if (wanted.publicIp === undefined) {
    const kept = addressToKeep(record, balancer, wanted);
    const address = wanted.pinned ?? (draft.frontendAt(kept) === undefined ? kept : undefined);
    const allocation =
      address === undefined
        ? { privateIPAllocationMethod: "Dynamic" }
        : { privateIPAllocationMethod: "Static", privateIPAddress: address };
    const properties = {
      ...unknown,
      subnet: { id: wanted.subnet ?? "" },
      privateIPAddressVersion: wanted.family,
      ...allocation,
    };
    frontend = { name, ...(replaced ?? (zones.length > 0 && { zones })), properties };
  } else {
    frontend = {
      name,
      ...replaced,
      properties: { ...unknown, publicIPAddress: { id: publicIpId(config.azure, wanted.publicIp) } },
    };
  }
  draft.setFrontend(frontend);
  return frontend;
}
