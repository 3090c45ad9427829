// From a set to the Services that it declares. Nothing live is consulted.
import type { Labels } from "../kubernetes/selector.ts";
import type { MemberStatus, ServiceSet, ServiceSpec, SetEntry, Template } from "../kubernetes/service-set.ts";
import { equal, isRecord } from "../util/data.ts";
import { quote } from "../util/text.ts";
import { hasNodePorts, isHeadless } from "./manifest.ts";

const MAX_SERVICES = 200;

type Declared =
  | { kind: "valid"; rendered: Template; template: string | undefined; warning: string | undefined }
  | { kind: "invalid"; status: MemberStatus };

export interface Rendering {
  services: Map<string, Declared>;
  /** Errors that cannot be tied to one Service, such as an invalid name, and so may concern any of them. */
  errors: string[];
}

interface Candidate {
  template: string | undefined;
  rendered: Template;
  error: string | undefined;
}

type Expand = (text: string) => string;

const SERVICE_NAME = /^[a-z]([a-z\d-]{0,61}[a-z\d])?$/;
const MACROS = "the macros are {set}, {namespace} and {index}";

export function render(set: ServiceSet): Rendering {
  const entries = set.spec.services ?? [];
  const total = entries.reduce((sum, { count = 1 }) => sum + count, 0);
  if (total > MAX_SERVICES)
    return { services: new Map(), errors: [`The set declares ${total} Services, but may declare ${MAX_SERVICES}.`] };

  const candidates = new Map<string, Candidate[]>();
  const errors: string[] = [];
  for (const entry of entries) {
    for (let index = 0; index < (entry.count ?? 1); index++) {
      const expand = expander(set, index);
      const name = expand(entry.name);
      if (!SERVICE_NAME.test(name)) {
        errors.push(
          `${quote(name)} is not a Service name: use up to 63 lower-case letters, digits and hyphens, and begin with a letter; ${MACROS}.`,
        );
        break;
      }
      candidates.set(name, [...(candidates.get(name) ?? []), candidateOf(set, entry, expand)]);
    }
  }
  return { services: new Map([...candidates].map(([name, all]) => [name, resolveDuplicates(all)])), errors };
}

function expander({ metadata }: ServiceSet, index: number): Expand {
  const values = { set: metadata.name, namespace: metadata.namespace ?? "default", index: String(index) };
  return (text) => text.replaceAll(/\{(set|namespace|index)\}/g, (_, macro: keyof typeof values) => values[macro]);
}

function candidateOf({ spec: set }: ServiceSet, entry: SetEntry, expand: Expand): Candidate {
  const { template } = entry;
  const found: Template | undefined =
    template === undefined ? {} : set.templates?.find(({ name }) => name === template);
  const merge = (...layers: (Labels | undefined)[]): Labels | undefined => {
    const pairs = layers.flatMap((layer) => Object.entries(layer ?? {}));
    return pairs.length === 0
      ? undefined
      : Object.fromEntries(pairs.map(([key, value]) => [expand(key), expand(value)]));
  };
  const labels = merge(set.defaults?.metadata?.labels, found?.metadata?.labels);
  const annotations = merge(set.defaults?.metadata?.annotations, found?.metadata?.annotations);
  const metadata = { labels, annotations };
  const spec = mergeSpecs(set.defaults?.spec ?? {}, found?.spec ?? {});
  if (spec.selector) spec.selector = merge(spec.selector);

  // An annotation may hold any text, JSON included, so its braces are left as they are.
  const unknown = [labels, spec.selector]
    .flatMap((map) => Object.entries(map ?? {}).flat())
    .find((text) => /[{}]/.test(text));
  const candidate = (error?: string): Candidate => ({ template, rendered: { metadata, spec }, error });
  if (found === undefined) return candidate(`There is no template ${quote(template ?? "")}.`);
  if ((entry.count ?? 1) > 1 && !entry.name.includes("{index}"))
    return candidate("An entry with a count needs {index} in its name.");
  return candidate(unknown && `${quote(unknown)} cannot stand in a label or selector; ${MACROS}.`);
}

/** Field by field: a template's list or selector replaces the default one, and an empty one cancels it. */
function mergeSpecs(defaults: ServiceSpec, template: ServiceSpec): ServiceSpec {
  const statesAddress = template.clusterIP !== undefined || template.clusterIPs !== undefined;
  const dropsDefaultAddress = statesAddress || (isHeadless(defaults) && hasNodePorts(template));
  const spec = withoutBlanks({
    ...defaults,
    ...(dropsDefaultAddress && { clusterIP: "", clusterIPs: [] }),
    ...template,
  });
  // State Kubernetes' defaults for protocol and targetPort, so that a manual edit of either is seen as drift.
  if (spec.ports) {
    spec.ports = spec.ports.map((port) => ({ protocol: "TCP", targetPort: port.port, ...withoutBlanks(port) }));
  }
  return spec;
}

/** To Kubernetes these values mean "not set", and it never stores them. */
function withoutBlanks<T extends object>(fields: T): T {
  const isBlank = (value: unknown): boolean =>
    [undefined, null, "", 0].includes(value as string) ||
    ((Array.isArray(value) || isRecord(value)) && Object.keys(value).length === 0);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => !isBlank(value))) as T;
}

function resolveDuplicates(all: Candidate[]): Declared {
  const templated = all.filter(({ template }) => template !== undefined);
  const contenders = templated.length > 0 ? templated : all;
  const [error] = contenders.flatMap((one) => one.error ?? []).sort();
  if (error !== undefined) return { kind: "invalid", status: { state: "RenderError", message: error } };

  const { template, rendered } = contenders[0]!;
  const templates = [...new Set(templated.map((one) => quote(one.template ?? "")))].sort();
  if (templates.length > 1 || contenders.some((one) => !equal(one.rendered, rendered))) {
    const who = templates.length > 1 ? `Templates ${templates.slice(0, 3).join(" and ")}` : "Entries that differ";
    const message = `${who} render to this name. Remove or rename one.`;
    return { kind: "invalid", status: { state: "NameConflict", message } };
  }
  const repeated = all.length > 1 ? "Several equal entries have this name." : undefined;
  const ignored = `An entry without a template has this name too, and is ignored in favour of template ${templates[0]}.`;
  return { kind: "valid", rendered, template, warning: all.length === contenders.length ? repeated : ignored };
}
