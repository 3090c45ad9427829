// What one run of `serviceSet` has in hand: the memo, and the checks that precede a write.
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
import { equal } from "../util/json.ts";
import { messageOf } from "../util/text.ts";
import { blankSetState } from "./plan.ts";

export class SetSession {
  readonly run: Run;
  memo: SetState;
  #stored: { memo: SetState; etag: string } | undefined;
  #verified: boolean | undefined;

  constructor(run: Run, row: Row | undefined) {
    this.run = run;
    this.#stored = row && { memo: documentFrom("set", row)!, etag: row.etag };
    this.memo = this.#stored?.memo ?? blankSetState("");
  }

  /** The key of one of the set's Services. */
  keyOf(service: string): string {
    return `${splitName(this.run.name).namespace}/${service}`;
  }

  /** Throws if this is another cluster than the records are for. False until there are records to tell by. */
  async verify(): Promise<boolean> {
    if (this.#verified === undefined) {
      const registration = await readDocument(this.run, "registration");
      const registered = isRegistered(this.run, registration);
      if (registered) await verifyCluster(this.run, registration);
      this.#verified = registered;
    }
    return this.#verified;
  }

  /** Stores the memo together with `also`. With `fence` it does so even if nothing changed, which proves the lease. */
  async save(also: Change[] = [], fence = false): Promise<void> {
    const { run, memo } = this;
    const empty = equal(memo, blankSetState(memo.uid));
    const changed = this.#stored ? !equal(memo, this.#stored.memo) : !empty;
    if (changed || fence || also.length > 0) {
      const [etag = ""] = await run.commit([putDocument("set", memo, run.name), ...also]);
      this.#stored = { memo, etag };
    }
    if (empty && this.#stored) {
      await run.remove(rowKey("set", run.name), this.#stored.etag);
      this.#stored = undefined;
    }
  }

  /** The change, if any, that gives the record of the Service with this UID this hold. */
  async holding(service: string, uid: string, hold: Hold | undefined): Promise<Change[]> {
    const key = this.keyOf(service);
    const record = await readRecord(this.run, key);
    if (record === undefined) return [];
    // Once the successor has taken over, the hold has done its work.
    const wanted = record.claim.uid === uid ? hold : undefined;
    if (equal(record.hold, wanted)) return [];
    this.run.wake(task("service", key));
    return [mergeRecord(key, { hold: wanted })];
  }

  async announce({ metadata }: ServiceSet, ...notices: KubernetesEvent[]): Promise<void> {
    const { log, cluster } = this.run;
    for (const notice of notices) {
      log[notice.type === "Warning" ? "warn" : "info"]({ reason: notice.reason }, notice.message);
      try {
        await cluster.recordEvent("ServiceSet", metadata, notice);
      } catch (error) {
        if (!(error instanceof ClusterError)) throw error;
        log.info({ error: messageOf(error) }, "an Event was refused");
      }
    }
  }
}
