// Lists a range of rows and caches them, since most steps list the same range on every run.
import type { TableEntityResult } from "@azure/data-tables";
import type { Row } from "../state/rows.ts";

export type ListedEntity = TableEntityResult<Record<string, unknown>>;

interface RowRange {
  filter: string;
  query: (filter: string, select?: string[]) => Promise<ListedEntity[]>;
  get: (key: string) => Promise<Row | undefined>;
  decode: (entity: ListedEntity) => Row;
}

/** From this size on, it is cheaper to list the ETags and fetch only what has changed. */
const MIN_ROWS_TO_DIFF = 80;

export function lister({ filter, query, get, decode }: RowRange): () => Promise<Row[]> {
  let known = new Map<string | undefined, Row>();

  const unchanged = ({ rowKey, etag }: ListedEntity): Row | undefined =>
    known.get(rowKey)?.etag === etag ? known.get(rowKey) : undefined;
  const read = async (where: string): Promise<Row[]> =>
    (await query(where)).map((entity) => unchanged(entity) ?? decode(entity));

  /** The ETags decide what is stale. Timestamps only narrow the fetch, and a row that it misses is read by itself. */
  async function readChanges(): Promise<Row[]> {
    const index = await query(filter, ["RowKey", "Timestamp"]);
    const stale = index.filter((entity) => unchanged(entity) === undefined);
    const since =
      stale.reduce((first, { timestamp }) => Math.min(first, Date.parse(timestamp ?? "") || 1), Infinity) - 1;
    const fetched =
      stale.length === 0 ? [] : await read(`${filter} and Timestamp ge datetime'${new Date(since).toISOString()}'`);
    const fresh = new Map<string | undefined, Row>(fetched.map((row) => [row.key, row]));
    const rows: Row[] = [];
    for (const entity of index) {
      const row = fresh.get(entity.rowKey) ?? unchanged(entity) ?? (await get(entity.rowKey ?? ""));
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
