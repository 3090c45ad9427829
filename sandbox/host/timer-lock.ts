import { randomUUID } from "node:crypto";
import { TableClient } from "@azure/data-tables";
import pLimit from "p-limit";
import { statusOf } from "../../shared/adapters/storage.ts";

interface LockRow {
  owner: string;
  expires: string;
  /** The next occurrence that nobody has run, for the next holder to catch up on. */
  due: string;
}

const TABLE = "AzureFunctionsTimers";
const PARTITION = "timer";
const LEASE_MS = 4000;

/** A lease on one table row. It lapses by itself, so the death of its holder blocks nobody for long. */
export class TimerLock {
  due?: Date;
  readonly #table: TableClient;
  readonly #name: string;
  readonly #owner = randomUUID();
  // Calls run one at a time, because concurrent renewals would invalidate each other's ETag.
  readonly #inTurn = pLimit(1);

  constructor(connectionString: string, name: string) {
    this.#name = name;
    this.#table = TableClient.fromConnectionString(connectionString, TABLE, {
      allowInsecureConnection: true,
      retryOptions: { maxRetries: 0 },
    });
  }

  /** Takes or renews the lock, recording `due` if given. False when another host has it. */
  hold(due?: Date): Promise<boolean> {
    return this.#inTurn(() => this.#write(Date.now() + LEASE_MS, due));
  }

  async release(): Promise<void> {
    await this.#inTurn(() => this.#write(0));
  }

  async #write(expires: number, due?: Date): Promise<boolean> {
    const row = await this.#read();
    if (row && row.owner !== this.#owner && Date.parse(row.expires) > Date.now()) return false;
    const entity = {
      partitionKey: PARTITION,
      rowKey: this.#name,
      owner: this.#owner,
      expires: new Date(expires).toISOString(),
      due: due?.toISOString() ?? row?.due ?? "",
    };
    try {
      if (!row) await this.#table.createTable();
      await (row ? this.#table.updateEntity(entity, "Replace", { etag: row.etag }) : this.#table.createEntity(entity));
    } catch (error) {
      if (statusOf(error) === 409 || statusOf(error) === 412) return false;
      throw error;
    }
    this.due = entity.due ? new Date(entity.due) : undefined;
    return true;
  }

  async #read(): Promise<(LockRow & { etag: string }) | undefined> {
    try {
      return await this.#table.getEntity<LockRow>(PARTITION, this.#name);
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw error;
    }
  }
}
