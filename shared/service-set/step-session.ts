// One run of `serviceSet`: its SetState, and the checks that precede a write.
import { type KubernetesEvent, splitName } from "../kubernetes/objects.ts";
import type { ServiceSet } from "../kubernetes/service-set.ts";
import { ClusterError, type Run } from "../ports.ts";
import { isRegistered, readDocument, readRecord, verifyCluster } from "../runner/records.ts";
import { documentFrom, putDocument } from "../state/codec/documents.ts";
import { mergeRecord } from "../state/codec/service-row.ts";
import type { Hold } from "../state/records.ts";
import { type Change, type Row, rowKey } from "../state/rows.ts";
import type { SetState } from "../state/service-set.ts";
import { task } from "../state/tasks.ts";
import { equal } from "../util/data.ts";
import { messageOf } from "../util/text.ts";
import { blankSetState } from "./plan.ts";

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

  /** Stores the state together with `also`. `checkLease` writes even if nothing changed, to fail on a lost lease. */
  async save(also: Change[] = [], checkLease = false): Promise<void> {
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

  /** The change, if any, that sets `hold` on the Service's record. */
  async holdChanges(service: string, uid: string, hold: Hold | undefined): Promise<Change[]> {
    const key = this.keyOf(service);
    const record = await readRecord(this.run, key);
    if (record === undefined) return [];
    // A different UID means that the successor has taken over the record, so the hold is cleared.
    const desired = record.claim.uid === uid ? hold : undefined;
    if (equal(record.hold, desired)) return [];
    this.run.wake(task("service", key));
    return [mergeRecord(key, { hold: desired })];
  }

  async recordEvents({ metadata }: ServiceSet, ...events: KubernetesEvent[]): Promise<void> {
    const { log, cluster } = this.run;
    for (const event of events) {
      log[event.type === "Warning" ? "warn" : "info"]({ reason: event.reason }, event.message);
      try {
        await cluster.recordEvent("ServiceSet", metadata, event);
      } catch (error) {
        if (!(error instanceof ClusterError)) throw error;
        log.info({ error: messageOf(error) }, "an Event was refused");
      }
    }
  }
}
