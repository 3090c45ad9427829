// Rebuilds records from what Azure holds: for a takeover, or after the table is lost.
import { prefixOf } from "../azure/names.ts";
import { nameOf, type Service } from "../kubernetes/objects.ts";
import { KINDS } from "../resources/index.ts";
import { type InventoryFacts, PREFIX_EVIDENCE } from "../resources/kind.ts";
import { blankClaim } from "../service/claim.ts";
import { blankRecord, type ServiceRecord } from "../state/records.ts";

/** `taken` are the prefixes of all Services that exist or are on record, which no other Service may inherit. */
export function rebuildRecords(
  facts: InventoryFacts,
  services: readonly Service[],
  taken: Iterable<string>,
  now: number,
): ServiceRecord[] {
  const inAzure = new Set(KINDS.flatMap(({ adoption }) => adoption?.prefixes?.(facts.inventory) ?? []));
  const unavailable = new Set(taken);
  return services.map((service) => {
    const own = prefixOf(service.metadata.uid);
    const prefix = inAzure.has(own) ? own : (inheritedPrefix(facts, service, unavailable) ?? own);
    unavailable.add(prefix);
    let record = blankRecord(nameOf(service), blankClaim(service, now, prefix));
    for (const { adoption } of KINDS) record = { ...record, ...adoption?.recognise?.(facts, service, record) };
    return record;
  });
}

/** A recreated Service has a new UID, but its resources still bear its predecessor's prefix. */
function inheritedPrefix(facts: InventoryFacts, service: Service, taken: ReadonlySet<string>): string | undefined {
  return KINDS.flatMap(({ adoption }) => adoption?.inheritedPrefixes?.(facts, service) ?? [])
    .sort((a, b) => PREFIX_EVIDENCE.indexOf(a.by) - PREFIX_EVIDENCE.indexOf(b.by))
    .find(({ prefix }) => prefix !== undefined && !taken.has(prefix))?.prefix;
}
