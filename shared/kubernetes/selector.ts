import { own } from "../util/data.ts";

export type Labels = Readonly<Record<string, string>>;

export interface Selector {
  matchLabels?: Labels | undefined;
  matchExpressions?: { key: string; operator: SelectorOperator; values?: string[] | undefined }[] | undefined;
}

export const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist"] as const;
type SelectorOperator = (typeof OPERATORS)[number];

/** Kubernetes' label selector: every term must hold, so an empty one matches all. */
export function matches(selector: Selector, labels: Labels): boolean {
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => own(labels, key) === value) &&
    (selector.matchExpressions ?? []).every(({ key, operator, values = [] }) => {
      const value = own(labels, key);
      if (operator === "Exists" || operator === "DoesNotExist")
        return (value !== undefined) === (operator === "Exists");
      return (value !== undefined && values.includes(value)) === (operator === "In");
    })
  );
}

export function keysOf(selector: Selector | undefined): string[] {
  return [...Object.keys(selector?.matchLabels ?? {}), ...(selector?.matchExpressions ?? []).map(({ key }) => key)];
}
