// The rows that hold one value each.
import * as z from "zod";
import { LINE_STATES } from "../../kubernetes/service-set.ts";
import { memoize } from "../../util/data.ts";
import type { DriftReport, FormerSecurityGroup, Heartbeat, RecordedNames, Registration } from "../documents.ts";
import { type Change, type Row, rowKey } from "../rows.ts";
import type { Recreation, SetBackoff, SetState } from "../service-set.ts";
import { BACKOFF_FIELDS, BACKOFF_NAMES, STORED_BACKOFF, STORED_REPAIR } from "./failures.ts";
import { decodeValue, encodeValue, mapOf, NUMBER, storedObject, TEXT, TEXTS } from "./fields.ts";

export interface Documents {
  registration: Registration;
  names: RecordedNames;
  driftReport: DriftReport;
  heartbeat: Heartbeat;
  set: SetState;
}

const NAMES = storedObject<RecordedNames>({
  spellings: mapOf(TEXTS),
  securityGroup: TEXT.optional(),
  formerSecurityGroups: z.array(storedObject<FormerSecurityGroup>({ name: TEXT, leftAt: NUMBER, destinations: TEXTS })),
});

const DRIFT_REPORT = storedObject<DriftReport>(
  { at: NUMBER, changed: TEXTS, orphans: TEXTS, backoff: STORED_BACKOFF.optional() },
  { changed: "suspects" },
);

const HEARTBEAT = storedObject<Heartbeat>({
  at: NUMBER,
  driftAt: NUMBER,
  services: NUMBER,
  pending: NUMBER,
  failing: NUMBER,
  oldestPendingSeconds: NUMBER,
  trouble: TEXT.optional(),
  triedAt: NUMBER.optional(),
});

const SET_STATE = storedObject<SetState>(
  {
    uid: TEXT,
    recreation: storedObject<Recreation>({
      service: TEXT,
      uid: TEXT,
      fields: TEXTS,
      type: TEXT.optional(),
      askedAt: NUMBER,
    }).optional(),
    backoffs: mapOf(
      storedObject<SetBackoff>(
        { ...BACKOFF_FIELDS, state: z.enum(LINE_STATES), code: NUMBER.optional() },
        BACKOFF_NAMES,
      ),
    ),
    repairs: mapOf(STORED_REPAIR),
  },
  { backoffs: "setbacks" },
);

const SCHEMAS: { [K in keyof Documents]: z.ZodType<Documents[K]> } = {
  registration: storedObject<Registration>({ identity: mapOf(TEXT).optional(), backoff: STORED_BACKOFF.optional() }),
  names: NAMES,
  driftReport: DRIFT_REPORT,
  heartbeat: HEARTBEAT,
  set: SET_STATE,
};

export function documentKey(kind: keyof Documents, name = ""): string {
  return rowKey(kind === "driftReport" ? "survey" : kind, name);
}

export function putDocument<K extends keyof Documents>(kind: K, value: Documents[K], name = ""): Change {
  return { op: "put", key: documentKey(kind, name), fields: { value: encodeValue(SCHEMAS[kind], value) } };
}

const decoded = memoize((row: Row, schema: z.ZodType) => decodeValue(schema, row.fields.value, `Row ${row.key}`));

export function documentFrom<K extends keyof Documents>(kind: K, row: Row | undefined): Documents[K] | undefined {
  return row && (decoded(row, SCHEMAS[kind]) as Documents[K]);
}
