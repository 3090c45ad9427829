// What server-side apply of a declared Service needs beyond its manifest.
import type { Service } from "./objects.ts";
import type { Manifest, TemplatePort } from "./service-set.ts";

/**
 * A fingerprint of the last applied manifest, which reveals a field that the set has since dropped. After it come the
 * immutable fields that the set stated: dropping one of those is a change, but one that a webhook added stays.
 */
export const APPLIED = "serviceset.berth.dev/applied";

/** A harmless change of annotation, to give the Service a new resourceVersion. The next apply undoes it. */
export function fenced(live: Service): Record<string, string> {
  return { [APPLIED]: `${live.metadata.annotations?.[APPLIED] ?? ""},fenced` };
}

export function samePort(a: TemplatePort, b: TemplatePort): boolean {
  return a.port === b.port && (a.protocol ?? "TCP") === (b.protocol ?? "TCP");
}

/**
 * Ports merge by number, so an apply would add a declared port beside one that was renumbered by hand, and be
 * refused for the repeated name. In that case, returns the ports to patch in before the apply.
 */
export function portsToRestore(
  live: Service,
  manifest: Manifest,
  isForeign: (port: TemplatePort) => boolean,
): TemplatePort[] | undefined {
  const desired = manifest.spec.ports ?? [];
  const extra = (live.spec.ports ?? []).filter((port) => !desired.some((one) => samePort(one, port)));
  const clashes = (port: TemplatePort): boolean =>
    desired.some(({ name }) => !name || !port.name || name === port.name);
  const foreign = extra.filter(isForeign);
  if (!foreign.some(clashes)) return undefined;
  const declared = desired.map((port) => ({ ...live.spec.ports?.find((one) => samePort(one, port)), ...port }));
  return [...declared, ...foreign.filter((port) => !clashes(port))];
}
