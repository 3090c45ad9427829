// What an assumption is, and the checks that its trial is written with.
import { meaningOf } from "../../../azure/error-table.ts";
import { type AzureFault, CloudError, faultOf } from "../../../azure/failure.ts";
import { messageOf } from "../../../util/text.ts";
import { codeOf, describeFault, isObstacle } from "../../verify/report.ts";
import type { PlanningFacts } from "../../verify/samples.ts";
import type { ScratchCloud } from "./scratch-cloud.ts";

export interface Assumption {
  id: string;
  statement: string;
  /** Resolves to what showed that it holds. Throws Disproved, Untried, or the error of a request that should succeed. */
  test(azure: ScratchCloud): Promise<string>;
}

/** Azure behaves otherwise than Berth expects. */
export class Disproved extends Error {}

/** Something that the assumption is not about kept it from being tried. */
export class Untried extends Error {}

export function check(condition: boolean, otherwise: string): asserts condition {
  if (!condition) throw new Disproved(otherwise);
}

export type Prerequisite<T> = (azure: ScratchCloud) => Promise<T>;

/**
 * A step that sets the scene for assumptions. It runs for each of them, since an earlier one may have undone it. Once it
 * has failed it is not repeated, and those that need it are untried.
 */
export function prerequisite<T>(what: string, prepare: Prerequisite<T>): Prerequisite<T> {
  let failure: Untried | undefined;
  return async (azure) => {
    if (failure !== undefined) throw failure;
    try {
      return await prepare(azure);
    } catch (error) {
      const cause = error instanceof CloudError ? describeFault(error.fault) : messageOf(error);
      failure = error instanceof Untried ? error : new Untried(`Could not ${what}: ${cause}`, { cause: error });
      throw failure;
    }
  };
}

export async function planningFacts(azure: ScratchCloud): Promise<PlanningFacts> {
  return { config: azure.config, zones: await azure.zones() };
}

/** The fault with which Azure refuses a write, at once or in its operation. `what` is the write, for the report. */
export async function refusalOf(what: string, write: Promise<unknown>): Promise<AzureFault> {
  const fault = await write.then(() => undefined, faultOf);
  check(fault !== undefined, `Azure accepted ${what}.`);
  if (isObstacle(fault)) throw new CloudError(fault);
  return fault;
}

/** As `refusalOf`, for a new resource. Whatever Azure makes of it is deleted, since it may hold an address. */
export async function refusalToCreate(
  azure: ScratchCloud,
  what: string,
  { id, body }: { id: string; body: object },
): Promise<AzureFault> {
  try {
    return await refusalOf(what, azure.write(id, body, undefined));
  } finally {
    // The verdict stands even if this fails, and the resource goes with the group.
    await azure.delete(id).catch(faultOf);
  }
}

/** The error must mean to Berth what the code `like` does. */
export function checkMeaning(fault: AzureFault, like: string): void {
  const isAlike = meaningOf(fault) === meaningOf({ ...fault, code: like });
  check(isAlike, `Berth expects an error like ${like}, and Azure answered ${describeFault(fault)}`);
}

/** Berth finds the Service to blame for a rejected batch by the names and addresses in the error's text. */
export function checkNames(fault: AzureFault, clue: string): void {
  const isNamed = fault.text.toLowerCase().includes(clue.toLowerCase());
  check(isNamed, `The error does not name ${clue}: ${describeFault(fault)}`);
}

export function refusedWith(...faults: AzureFault[]): string {
  return `Refused with ${[...new Set(faults.map(codeOf))].join(", ")}.`;
}
