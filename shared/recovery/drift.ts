// Compares what Azure holds with the records, without changing either.
import { KINDS } from "../resources/index.ts";
import type { InventoryFacts } from "../resources/kind.ts";
import type { State } from "../state/documents.ts";
import { task, type Task } from "../state/tasks.ts";

/** Describes what bears Berth's names or tags but is on no record, with the kinds in alphabetical order. */
export function findOrphans(facts: InventoryFacts, { services }: State): string[] {
  const kinds = KINDS.toSorted((a, b) => a.noun.localeCompare(b.noun, "en"));
  return kinds.flatMap(({ drift }) => drift?.orphans(facts, [...services.values()]) ?? []);
}

/** The keys of the resources that differ from their records, and the tasks that would repair them. */
export function findChanged(facts: InventoryFacts, state: State): { keys: string[]; tasks: Task[] } {
  const found = KINDS.map(({ drift, writer }) => ({ step: writer?.step, keys: drift?.changed?.(facts, state) ?? [] }));
  return {
    keys: found.flatMap(({ keys }) => keys),
    tasks: found.flatMap(({ step, keys }) => (step !== undefined && keys.length > 0 ? task(step) : [])),
  };
}
