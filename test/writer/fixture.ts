// A made-up kind of resource, which holds one string for each Service, so that the driver's stages are tested alone.
import { failureOf } from "../../shared/azure/errors.ts";
import { refusal } from "../../shared/azure/failure.ts";
import { parseConfig } from "../../shared/config/config.ts";
import { IDLE, ITSELF } from "../../shared/state/writer-state.ts";
import { fingerprint } from "../../shared/util/data.ts";
import { sentItemOf } from "../../shared/writer/batch.ts";
import { openWriter } from "../../shared/writer/writer.ts";
import { configWith } from "../support/world.ts";

const { clusters, timing } = parseConfig(JSON.stringify(configWith()));
export const config = clusters[0]!;
export const NOW = 1_000_000;
export const moment = { now: NOW, timing, random: () => 0 };

export const KIND: any = {
  collection: "balancers",
  step: "balancer",
  schedule: { type: "each" },
  idOf: () => "/things/one",
  describe: () => "thing one",
  clues: ({ record }) => [`service-${record.name}`],
  plan({ live }, items) {
    const values = { ...live?.properties.values };
    const outcomes = new Map();
    for (const { record, goal } of items.filter((one) => one.goal.type !== "leave")) {
      const differences = values[record.name] === goal.spec ? [] : [{ action: "change", what: record.name }];
      const owned = goal.spec === undefined ? {} : { prefix: [record.name] };
      const objection = goal.spec === "impossible" ? refusal("PortConflict", "It cannot be done.") : undefined;
      outcomes.set(record.name, { differences, facts: { owned }, refusal: objection });
      if (goal.spec === undefined) delete values[record.name];
      else values[record.name] = goal.spec;
    }
    return { body: Object.keys(values).length > 0 ? { values } : undefined, outcomes, common: [] };
  },
};

export const REJECTED: any = { type: "response", status: 400, code: "Bad", text: "No." };
export const SERVER_ERROR: any = { type: "response", status: 500, code: "InternalServerError", text: "Oops." };
export const FAILED_OPERATION: any = { type: "operationFailed", code: "InternalOperationError", text: "Oops." };

export function item(name: string, desired: string | undefined, applied?: object): any {
  const record = { name, claim: { retryRequestedAt: 0 } };
  return { record, desired, applied: applied && { owned: { prefix: [name] }, ...applied } };
}

/** The backoff of a Service whose spec Azure rejected. It ends `inMs` from now. */
export function backoffFor(spec: string, inMs: number, fault = REJECTED) {
  const failure = failureOf(fault, "thing one");
  return {
    failure,
    attempts: 1,
    notBefore: NOW + inMs,
    inputs: fingerprint(spec),
    retryRequestedAt: 0,
    fallbackLevel: 1,
  };
}

export function writerOf(items: any[], state: object = {}, kind: object = {}) {
  return openWriter({ ...KIND, ...kind }, { config, key: "one", items }, { ...IDLE, ...state }, NOW);
}

export function liveWith(values: object, provisioningState = "Succeeded", etag = "1"): any {
  return { name: "one", etag, properties: { values, provisioningState } };
}

export function observationOf(live: any): any {
  return { config, key: "one", live, state: { services: new Map(), backends: undefined }, zones: [], related: [] };
}

/** A state in which a write of these Services' desired specs is recorded. */
export function recorded(items: any[], write: object = {}) {
  const sent = items.map((one) => sentItemOf(one, 0));
  return {
    status: { type: "recorded", write: { target: ITSELF, etag: "1", purpose: "change", items: sent, ...write } },
  };
}

export function appliedOf(writer: any, name: string) {
  return writer.items.find(({ record }) => record.name === name).applied;
}
