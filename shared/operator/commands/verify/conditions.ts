// The assumptions about conditional writes, which are the same for each kind of resource.
import { type AzureFault, httpStatusOf } from "../../../azure/failure.ts";
import type { Resource } from "../../../azure/resources.ts";
import { describeFault } from "../../verify/report.ts";
import { type Assumption, check, type Prerequisite, refusalOf, refusedWith } from "./assumption.ts";

/** Well formed, and never one that Azure gave out. */
const OTHER_ETAG = 'W/"11111111-1111-4111-8111-111111111111"';

export interface ConditionSubject<T extends Resource> {
  /** The start of the assumptions' ids, such as `public-ip`. */
  key: string;
  noun: string;
  id: string;
  /** The live resource, with nothing that keeps it from being deleted. */
  given: Prerequisite<T>;
  /** A valid body that differs from the live resource. */
  changed: (live: T) => object;
}

export function withAnotherTag(live: Resource): object {
  return { ...live, tags: { ...live.tags, changed: `${live.tags?.changed ?? ""}x` } };
}

async function preconditionFailure(what: string, write: Promise<unknown>): Promise<AzureFault> {
  const fault = await refusalOf(what, write);
  check(httpStatusOf(fault) === 412, `Berth expects 412 for ${what}, and Azure answered ${describeFault(fault)}`);
  return fault;
}

export function ifNoneMatch<T extends Resource>({ key, noun, id, given, changed }: ConditionSubject<T>): Assumption {
  return {
    id: `${key}-if-none-match`,
    statement: `If-None-Match: * keeps a PUT from replacing a ${noun}`,
    async test(azure) {
      // A body that is meant to create a resource has no ETag in it, which Azure might otherwise go by.
      const body = { ...changed(await given(azure)), etag: undefined };
      return refusedWith(await preconditionFailure("a second creation", azure.write(id, body, undefined)));
    },
  };
}

export function ifMatch<T extends Resource>(subject: ConditionSubject<T>, methods = ["PUT", "DELETE"]): Assumption {
  const { key, noun, id, given, changed } = subject;
  return {
    id: `${key}-if-match`,
    statement: `If-Match with another ETag stops a ${methods.join(" or ")} of a ${noun}`,
    async test(azure) {
      const live = await given(azure);
      const faults = [];
      for (const method of methods) {
        const body = method === "PUT" ? { ...changed(live), etag: OTHER_ETAG } : undefined;
        faults.push(await preconditionFailure(`a ${method} with another ETag`, azure.write(id, body, OTHER_ETAG)));
      }
      return refusedWith(...faults);
    },
  };
}

/** Berth shuts out a write that got no answer by writing once more, even if it has nothing to change. */
export function etagChanges<T extends Resource>({ key, noun, id, given }: ConditionSubject<T>): Assumption {
  return {
    id: `${key}-etag`,
    statement: `A ${noun} can be sent back as it was read, and that changes its ETag`,
    async test(azure) {
      const before = await given(azure);
      const after = await azure.put<T>(id, (live) => live ?? before);
      check(after.etag !== undefined, "It has no ETag.");
      check(after.etag !== before.etag, "The ETag is the same after the PUT.");
      return "The ETag changed.";
    },
  };
}

export function staysDeleted<T extends Resource>({ key, noun, id, given }: ConditionSubject<T>): Assumption {
  return {
    id: `${key}-stays-deleted`,
    statement: `A late PUT with If-Match does not bring back a deleted ${noun}`,
    async test(azure) {
      const live = await given(azure);
      await azure.delete(id);
      return refusedWith(
        await refusalOf("a PUT with the ETag from before the DELETE", azure.write(id, live, live.etag)),
      );
    },
  };
}
