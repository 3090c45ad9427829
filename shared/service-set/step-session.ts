// One run of `serviceSet`: its SetState, and the checks that precede a write.
import { splitName } from "../kubernetes/objects.ts";
import type { Run } from "../ports.ts";
import { isRegistered, readDocument, verifyCluster } from "../runner/records.ts";
import { recordEvents } from "../service/step-writes.ts";
import { documentFrom, putDocument } from "../state/codec/documents.ts";
import { type Change, type Row, rowKey } from "../state/rows.ts";
import type { SetState } from "../state/service-set.ts";
import { equal } from "../util/data.ts";
import { blankSetState, type SetFacts } from "./plan.ts";

export class SetSession {
  readonly run: Run;
  state: SetState;
  #stored: { state: SetState; etag: string } | undefined;
  #verified: boolean | undefined;

  constructor(run: Run, row: Row | undefined) {
    this.run = run;
    this.#stored = row && { state: documentFrom("set", row)!, etag: row.etag };
    this.state = this.#stored?.state ?? blankSetState("");
  }

  /** The key of one of the set's Services. */
  keyOf(service: string): string {
    return `${splitName(this.run.name).namespace}/${service}`;
  }

  /** Throws if the records are another cluster's. False until the cluster is registered. */
  async verify(): Promise<boolean> {
    if (this.#verified === undefined) {
      const registration = await readDocument(this.run, "registration");
      const registered = isRegistered(this.run, registration);
      if (registered) await verifyCluster(this.run, registration);
      this.#verified = registered;
    }
    return this.#verified;
  }

  /** Stores `change` and `also`. `checkLease` writes even if nothing changed, to fail on a lost lease. */
  async save(change: Partial<SetState>, also: Change[] = [], checkLease = false): Promise<void> {
    this.state = { ...this.state, ...change };
    const { run, state } = this;
    const empty = equal(state, blankSetState(state.uid));
    const changed = this.#stored ? !equal(state, this.#stored.state) : !empty;
    if (changed || checkLease || also.length > 0) {
      const [etag = ""] = await run.commit([putDocument("set", state, run.name), ...also]);
      this.#stored = { state, etag };
    }
    if (empty && this.#stored) {
      await run.remove(rowKey("set", run.name), this.#stored.etag);
      this.#stored = undefined;
    }
  }
}

export function announce(run: Run, { set }: SetFacts, reason: string, message: string): Promise<void> {
  return recordEvents(run, "ServiceSet", set, [{ type: "Normal", reason, message }]);
}
