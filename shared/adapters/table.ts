import { odata, TableClient, type TransactionAction } from "@azure/data-tables";
import { Conflict, type Store } from "../ports.ts";
import type { Change, Row } from "../state/rows.ts";
import { TABLE } from "../state/storage-names.ts";
import { decodeFields, encodeFields } from "./entity.ts";
import { sharedReads } from "./shared-read.ts";
import { statusOf, type StorageAccess } from "./storage.ts";
import { type ListedEntity, lister } from "./table-lister.ts";

const OPTIONS = { requestOptions: { timeout: 30_000 } };

export function tableClient(access: StorageAccess, table = TABLE): TableClient {
  const retryOptions = { maxRetries: 2, retryDelayInMs: 200, maxRetryDelayInMs: 1000 };
  if (!("connectionString" in access))
    return new TableClient(access.tableUrl, table, access.credential, { retryOptions });
  const allowInsecureConnection = /TableEndpoint=http:\/\/(127\.0\.0\.1|localhost)[:/]|UseDevelopmentStorage/i.test(
    access.connectionString,
  );
  return TableClient.fromConnectionString(access.connectionString, table, { retryOptions, allowInsecureConnection });
}

export function tableStore(client: TableClient): Store {
  const listers = new Map<string, () => Promise<Row[]>>();
  const [shareRow, shareRows] = [sharedReads<Row | undefined>(), sharedReads<Row[]>()];

  async function get(partition: string, key: string): Promise<Row | undefined> {
    try {
      return rowFrom(await client.getEntity(partition, key, OPTIONS));
    } catch (error) {
      // A missing table must not read as a missing row.
      if (statusOf(error) === 404 && !isMissingTable(error)) return undefined;
      throw error;
    }
  }

  async function query(filter: string, select?: string[]): Promise<ListedEntity[]> {
    const entities: ListedEntity[] = [];
    for await (const page of client.listEntities({ ...OPTIONS, queryOptions: { filter, select } }).byPage())
      entities.push(...page);
    return entities;
  }

  async function writeOne(partitionKey: string, { op, key, fields, etag = "*" }: Change): Promise<{ etag?: string }> {
    const entity = { partitionKey, rowKey: key, ...encodeFields(key, fields) };
    if (op === "insert") return client.createEntity(entity, OPTIONS);
    if (op === "put") return client.upsertEntity(entity, "Replace", OPTIONS);
    return client.updateEntity(entity, op === "merge" ? "Merge" : "Replace", { ...OPTIONS, etag });
  }

  return {
    get: (partition, key) => shareRow(`${partition}/${key}`, () => get(partition, key)),
    list(partition, { from, to }) {
      const filter = odata`PartitionKey eq ${partition} and RowKey ge ${from} and RowKey lt ${to}`;
      if (!listers.has(filter))
        listers.set(filter, lister({ filter, query, get: (key) => get(partition, key), decode: rowFrom }));
      return shareRows(filter, listers.get(filter)!);
    },
    async write(partition, changes) {
      const [first] = changes;
      if (first === undefined) return [];
      return conditionally(async () => {
        if (changes.length === 1) return [(await writeOne(partition, first)).etag ?? ""];
        const { subResponses } = await client.submitTransaction(
          changes.map((change) => actionFor(partition, change)),
          OPTIONS,
        );
        return subResponses.map(({ etag = "" }) => etag.trim());
      });
    },
    // Never inside a transaction, where the SDK drops a delete's ETag.
    async remove(partition, key, etag) {
      await conditionally(() => client.deleteEntity(partition, key, { ...OPTIONS, etag }));
    },
  };
}

function actionFor(partitionKey: string, { op, key, fields, etag = "*" }: Change): TransactionAction {
  const entity = { partitionKey, rowKey: key, ...encodeFields(key, fields) };
  if (op === "insert") return ["create", entity];
  return op === "put"
    ? ["upsert", entity, "Replace"]
    : ["update", entity, op === "merge" ? "Merge" : "Replace", { etag }];
}

function rowFrom({ partitionKey: _partition, timestamp: _time, rowKey = "", etag, ...properties }: ListedEntity): Row {
  delete properties["odata.metadata"];
  return { key: rowKey, etag, fields: decodeFields(rowKey, properties) };
}

function isMissingTable(error: unknown): boolean {
  const { code, details } = error as {
    code?: string;
    details?: { errorCode?: string; odataError?: { code?: string } };
  };
  return [code, details?.errorCode, details?.odataError?.code].includes("TableNotFound");
}

async function conditionally<T>(write: () => Promise<T>): Promise<T> {
  try {
    return await write();
  } catch (error) {
    if (![404, 409, 412].includes(statusOf(error) ?? 0) || isMissingTable(error)) throw error;
    throw new Conflict("a row changed since it was read");
  }
}
