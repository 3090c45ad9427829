// Tells what a step's error came from, so that it can be reported with the right fix.
import { ClusterError, Conflict } from "../ports.ts";
import { Halted } from "../state/identity.ts";
import type { StepError } from "../state/tasks.ts";
import { clip, messageOf } from "../util/text.ts";
import { LeaseLost } from "./lease.ts";

class StorageError extends Error {}

/** The storage SDK's errors have no type of their own. A lost race is no failure of storage, and stays as it is. */
export function asStorageError(error: unknown): never {
  const isRace = error instanceof Conflict || error instanceof LeaseLost;
  const isBug = error instanceof TypeError || error instanceof RangeError;
  throw isRace || isBug ? error : new StorageError(messageOf(error), { cause: error });
}

export function stepErrorOf(error: unknown): StepError {
  const message = clip(messageOf(error), 1000);
  if (error instanceof Halted) return { source: "halted", message };
  if (error instanceof ClusterError) return { source: "cluster", message };
  return { source: error instanceof StorageError ? "storage" : "other", message };
}
