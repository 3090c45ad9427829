// Finds or makes the frontends of one Service. A frontend is known by its address, not its name.
import { type Failure, refusal } from "../../azure/failure.ts";
import { publicIpId, subnetId } from "../../azure/ids.ts";
import { prefixIn } from "../../azure/names.ts";
import type { ArmFrontend } from "../../azure/resources.ts";
import { addressToKeep } from "../../rollout/target.ts";
import { ownedNames } from "../../state/owned-parts.ts";
import type { Frontend } from "../../state/specs.ts";
import { sameName } from "../../util/text.ts";
import { type BalancerEdit, isOwn, type PlannedService } from "./draft.ts";
import { privateAddressOf, privateFamilyOf } from "./live.ts";

export function bindFrontends(
  edit: BalancerEdit,
  service: PlannedService,
  desired: readonly Frontend[],
): ArmFrontend[] | Failure {
  const found = desired.map((frontend) => find(edit, service, frontend));
  const { azure } = edit.config;
  const { prefix } = service.record.claim;
  const bound: ArmFrontend[] = [];
  for (const [i, frontend] of desired.entries()) {
    const existing = found[i];
    const isInOtherSubnet =
      frontend.subnet !== undefined && !sameName(existing?.properties.subnet?.id, frontend.subnet);
    // A Service that pins another's address need not name that Service's subnet as well.
    const joinsAnother =
      prefixIn(existing?.name ?? "") !== prefix && sameName(frontend.subnet, subnetId(azure, azure.subnetName));
    if (existing && isInOtherSubnet && !joinsAnother) {
      return refusal(
        "AddressInUse",
        `The address ${frontend.pinned} is in another subnet. Correct azure-load-balancer-internal-subnet, or the address.`,
      );
    }
    bound.push(existing ?? make(edit, service, frontend, [...found, ...bound]));
  }
  return bound;
}

function find(edit: BalancerEdit, service: PlannedService, desired: Frontend): ArmFrontend | undefined {
  const { draft, balancer } = edit;
  const { record, applied } = service;
  const key = desired.publicIp?.toLowerCase() ?? desired.pinned;
  if (key !== undefined) return draft.frontendAt(key);

  const { prefix } = record.claim;
  const kept = addressToKeep(record, balancer, desired);
  const holder = draft.frontendAt(kept);
  if (holder !== undefined) {
    const mine =
      prefixIn(holder.name) === prefix || ownedNames(applied, "frontend").includes(holder.name.toLowerCase());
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
      // An abandoned address can be used after all if Azure itself picked it, since it must have come free.
      const refused = applied?.abandoned?.includes(privateAddressOf(frontend) ?? "") && isStatic(frontend);
      const usable = privateFamilyOf(frontend) === desired.family && !refused;
      return usable && sameName(frontend.properties.subnet?.id, desired.subnet) && !isShared(edit, service, frontend);
    });
}

/** Whether anything but this Service's own rules depends on the frontend. */
function isShared(
  { draft, linked, frontendUsers }: BalancerEdit,
  service: PlannedService,
  { name }: ArmFrontend,
): boolean {
  return (
    linked.has(name.toLowerCase()) ||
    draft.rulesOn(name).some((rule) => !isOwn(service, rule.name)) ||
    [...(frontendUsers.get(name.toLowerCase()) ?? [])].some((user) => user !== service.record.name)
  );
}

function isStatic({ properties }: ArmFrontend): boolean {
  return sameName(properties.privateIPAllocationMethod, "Static");
}

function make(
  edit: BalancerEdit,
  service: PlannedService,
  desired: Frontend,
  taken: readonly (ArmFrontend | undefined)[],
): ArmFrontend {
  const { draft, config, balancer, zones } = edit;
  const { record } = service;
  const { prefix } = record.claim;
  const stem = prefixIn(desired.name) === prefix ? desired.name : prefix;
  const isFree = (name: string): boolean => {
    const existing = draft.frontends.get(name.toLowerCase());
    return existing === undefined || (!taken.includes(existing) && !isShared(edit, service, existing));
  };
  // The frontend of the usual name may still be in use, by Services that share this one's old address.
  let name = stem;
  for (let n = 2; !isFree(name); n++) name = `${stem.slice(0, 75)}-${n}`;

  const replaced = draft.frontends.get(name.toLowerCase());
  const { privateIPAddress: _address, publicIPAddress: _ip, subnet: _subnet, ...unknown } = replaced?.properties ?? {};
  if (desired.publicIp !== undefined) {
    const publicIPAddress = { id: publicIpId(config.azure, desired.publicIp) };
    return draft.setFrontend({ name, ...replaced, properties: { ...unknown, publicIPAddress } });
  }
  const kept = addressToKeep(record, balancer, desired);
  const address = desired.pinned ?? (draft.frontendAt(kept) === undefined ? kept : undefined);
  const allocation =
    address === undefined
      ? { privateIPAllocationMethod: "Dynamic" }
      : { privateIPAllocationMethod: "Static", privateIPAddress: address };
  const subnet = { id: desired.subnet ?? "" };
  const properties = { ...unknown, subnet, privateIPAddressVersion: desired.family, ...allocation };
  return draft.setFrontend({ name, ...(replaced ?? (zones.length > 0 && { zones })), properties });
}
