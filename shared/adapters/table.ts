import { odata, TableClient, type TableEntityResult, type TransactionAction } from "@azure/data-tables";
import { Conflict, type Store } from "../ports.ts";
import type { Change, Row } from "../state/rows.ts";
import { TABLE } from "../state/storage-names.ts";
import { decodeFields, encodeFields } from "./entity.ts";
import { sharedReads } from "./shared-read.ts";
import { statusOf, type StorageAccess } from "./storage.ts";

type ListedEntity = TableEntityResult<Record<string, unknown>>;

const OPTIONS = { requestOptions: { timeout: 30_000 } };

export function tableClient(access: StorageAccess): TableClient {
  const retryOptions = { maxRetries: 2, retryDelayInMs: 200, maxRetryDelayInMs: 1000 };
  if (!("connectionString" in access))
    return new TableClient(access.tableUrl, TABLE, access.credential, { retryOptions });
  const allowInsecureConnection = /TableEndpoint=http:\/\/(127\.0\.0\.1|localhost)[:/]|UseDevelopmentStorage/i.test(
    access.connectionString,
  );
  return TableClient.fromConnectionString(access.connectionString, TABLE, { retryOptions, allowInsecureConnection });
}

export function tableStore(client: TableClient): Store {
  const listers = new Map<string, () => Promise<Row[]>>();
  const [shareRow, shareRows] = [sharedReads<Row | undefined>(), sharedReads<Row[]>()];

  async function writeOne(partitionKey: string, { op, key, fields, etag = "*" }: Change): Promise<{ etag?: string }> {
    const entity = { partitionKey, rowKey: key, ...encodeFields(key, fields) };
    if (op === "insert") return client.createEntity(entity, OPTIONS);
    if (op === "put") return client.upsertEntity(entity, "Replace", OPTIONS);
    return client.updateEntity(entity, op === "merge" ? "Merge" : "Replace", { ...OPTIONS, etag });
  }

  return {
    get: (partition, key) => shareRow(`${partition}/${key}`, () => getRow(client, partition, key)),
    list(partition, { from, to }) {
      const filter = odata`PartitionKey eq ${partition} and RowKey ge ${from} and RowKey lt ${to}`;
      if (!listers.has(filter)) listers.set(filter, lister(client, partition, filter));
      return shareRows(filter, listers.get(filter)!);
    },
    async write(partition, changes) {
      const [first] = changes;
      if (first === undefined) return [];
      if (changes.length === 1) return [(await writeOne(partition, first).catch(asRowConflict)).etag ?? ""];
      const actions = changes.map((change) => actionFor(partition, change));
      const { subResponses } = await client.submitTransaction(actions, OPTIONS).catch(asRowConflict);
      return subResponses.map(({ etag = "" }) => etag.trim());
    },
    // Never inside a transaction, where the SDK drops a delete's ETag.
    async remove(partition, key, etag) {
      await client.deleteEntity(partition, key, { ...OPTIONS, etag }).catch(asRowConflict);
    },
  };
}

async function getRow(client: TableClient, partition: string, key: string): Promise<Row | undefined> {
  try {
    return rowFrom(await client.getEntity(partition, key, OPTIONS));
  } catch (error) {
    // A missing table must not read as a missing row.
    if (statusOf(error) === 404 && !isMissingTable(error)) return undefined;
    throw error;
  }
}

async function query(client: TableClient, filter: string, select?: string[]): Promise<ListedEntity[]> {
  const entities: ListedEntity[] = [];
  for await (const page of client.listEntities({ ...OPTIONS, queryOptions: { filter, select } }).byPage())
    entities.push(...page);
  return entities;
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

function asRowConflict(error: unknown): never {
  const raced = [404, 409, 412].includes(statusOf(error) ?? 0) && !isMissingTable(error);
  throw raced ? new Conflict("a row changed since it was read") : error;
}

/** From this size on, it is cheaper to list the ETags and fetch only what has changed. */
const MIN_ROWS_TO_DIFF = 80;

/** Lists a range of rows and caches them, since most steps list the same range on every run. */
function lister(client: TableClient, partition: string, filter: string): () => Promise<Row[]> {
  let known = new Map<string | undefined, Row>();

  const unchanged = ({ rowKey, etag }: ListedEntity): Row | undefined =>
    known.get(rowKey)?.etag === etag ? known.get(rowKey) : undefined;
  const read = async (where: string): Promise<Row[]> =>
    (await query(client, where)).map((entity) => unchanged(entity) ?? rowFrom(entity));

  /** The ETags decide what is stale. Timestamps only narrow the fetch, and a row that it misses is read by itself. */
  async function readChanges(): Promise<Row[]> {
    const index = await query(client, filter, ["RowKey", "Timestamp"]);
    const stale = index.filter((entity) => unchanged(entity) === undefined);
    const since =
      stale.reduce((first, { timestamp }) => Math.min(first, Date.parse(timestamp ?? "") || 1), Infinity) - 1;
    const fetched =
      stale.length === 0 ? [] : await read(`${filter} and Timestamp ge datetime'${new Date(since).toISOString()}'`);
    const fresh = new Map<string | undefined, Row>(fetched.map((row) => [row.key, row]));
    const rows: Row[] = [];
    for (const entity of index) {
      const row =
        fresh.get(entity.rowKey) ?? unchanged(entity) ?? (await getRow(client, partition, entity.rowKey ?? ""));
      if (row !== undefined) rows.push(row);
    }
    return rows;
  }

  return async () => {
    const rows = await (known.size < MIN_ROWS_TO_DIFF ? read(filter) : readChanges());
    known = new Map(rows.map((row) => [row.key, row]));
    return rows;
  };
}
