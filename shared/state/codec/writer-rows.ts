// How the writers' states are stored.
import * as z from "zod";
import type { Operation } from "../../azure/resources.ts";
import type { ForeignUsage, PendingWrite, SentItem, WaveState, WriterState } from "../writer-state.ts";
import { STORED_BACKOFF, STORED_REPAIR } from "./failures.ts";
import { FLAG, mapOf, NUMBER, storedObject, TEXT, TEXTS } from "./fields.ts";

const SENT_ITEM = storedObject<SentItem>(
  { service: TEXT, inputs: TEXT, retryRequestedAt: NUMBER, fallbackLevel: NUMBER },
  { retryRequestedAt: "urgedAt", fallbackLevel: "rung" },
);

const OPERATION = storedObject<Operation>({
  url: TEXT,
  via: z.enum(["status", "location"]),
  startedAt: NUMBER,
  pollAt: NUMBER,
});

const PENDING_WRITE = storedObject<PendingWrite>(
  {
    etag: TEXT.optional(),
    operation: OPERATION.optional(),
    items: z.array(SENT_ITEM),
    pool: TEXT.optional(),
    inputs: TEXT.optional(),
    restoring: FLAG,
  },
  { items: "riders" },
);

export const STORED_WRITER_STATE = storedObject<WriterState>(
  {
    pending: PENDING_WRITE.optional(),
    unconfirmedEtag: TEXT.optional(),
    backoffs: mapOf(STORED_BACKOFF.optional()).optional(),
    suspects: TEXTS.optional(),
    retryBatchSize: NUMBER.optional(),
    review: FLAG,
    backends: TEXT.optional(),
    pools: mapOf(TEXT).optional(),
    repairs: mapOf(STORED_REPAIR.optional()).optional(),
    foreignUsage: storedObject<ForeignUsage>({
      foreignRules: NUMBER,
      foreignAddresses: TEXTS,
      hasClusterPool: z.boolean(),
    }).optional(),
  },
  { pending: "flight", unconfirmedEtag: "doubt", backoffs: "gates", retryBatchSize: "stride", foreignUsage: "outlook" },
);

export const STORED_WAVE_STATE = storedObject<WaveState>(
  {
    ips: mapOf(STORED_WRITER_STATE).optional(),
    driftReportAt: NUMBER.optional(),
    recheck: TEXTS.optional(),
    budget: z.object({ remaining: NUMBER, at: NUMBER }).optional(),
  },
  { driftReportAt: "surveyAt" },
);
