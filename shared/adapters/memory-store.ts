// A Store in memory, with Table storage's conditions and limits.
import { Conflict, MAX_CHANGES, type Store } from "../ports.ts";
import type { Change, Row } from "../state/rows.ts";
import { decodeFields, encodeFields, MAX_ENTITY_BYTES, type Properties, sizeOf } from "./entity.ts";

const MAX_PROPERTIES = 252;
const MAX_TRANSACTION_BYTES = 4 * 1024 * 1024;

interface MemoryEntity {
  etag: string;
  properties: Properties;
  /** Decoded once: readers never change what they are given. */
  row?: Row;
}

export class MemoryStore implements Store {
  readonly partitions = new Map<string, Map<string, MemoryEntity>>();
  #version = 0;

  async get(partition: string, key: string): Promise<Row | undefined> {
    const entity = this.partitions.get(partition)?.get(key);
    return entity && rowOf(key, entity);
  }

  async list(partition: string, range: { from: string; to: string }): Promise<Row[]> {
    return this.rows(partition, range);
  }

  rows(partition: string, { from, to }: { from: string; to: string }): Row[] {
    const entities = [...(this.partitions.get(partition) ?? [])].filter(([key]) => key >= from && key < to);
    return entities.sort(([a], [b]) => (a < b ? -1 : 1)).map(([key, entity]) => rowOf(key, entity));
  }

  async write(partition: string, changes: readonly Change[]): Promise<string[]> {
    if (changes.length > MAX_CHANGES || new Set(changes.map(({ key }) => key)).size < changes.length) {
      throw new Error(`A transaction takes up to ${MAX_CHANGES} rows, each once.`);
    }
    const entities = this.partitions.get(partition) ?? new Map<string, MemoryEntity>();
    let bytes = 0;
    const written = changes.map(({ op, key, fields, etag }): [string, MemoryEntity] => {
      const before = entities.get(key);
      const allowed =
        op === "put" ||
        (op === "insert" ? before === undefined : before !== undefined && (etag ?? before.etag) === before.etag);
      if (!allowed) throw new Conflict("a row changed since it was read");
      const sent = encodeFields(key, fields);
      const properties = op === "merge" ? { ...before?.properties, ...sent } : sent;
      bytes += sizeOf(sent) / 2;
      if (
        /[/\\#?]/.test(key) ||
        sizeOf(properties) > MAX_ENTITY_BYTES ||
        Object.keys(properties).length > MAX_PROPERTIES ||
        bytes > MAX_TRANSACTION_BYTES
      ) {
        throw new Error(`Row ${key} is past a limit of Table storage.`);
      }
      return [key, { etag: String(++this.#version), properties }];
    });
    for (const [key, entity] of written) entities.set(key, entity);
    this.partitions.set(partition, entities);
    return written.map(([, { etag }]) => etag);
  }

  async remove(partition: string, key: string, etag: string): Promise<void> {
    const entities = this.partitions.get(partition);
    if (entities?.get(key)?.etag !== etag) throw new Conflict("a row changed since it was read");
    entities.delete(key);
  }
}

function rowOf(key: string, entity: MemoryEntity): Row {
  return (entity.row ??= { key, etag: entity.etag, fields: decodeFields(key, entity.properties) });
}
