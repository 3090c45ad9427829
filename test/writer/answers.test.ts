import { describe, expect, test } from "vitest";
import { ITSELF } from "../../shared/state/writer-state.ts";
import {
  afterAccepted,
  afterPollFailure,
  afterWriteFailure,
  awaitRead,
  isConclusive,
  observe,
} from "../../shared/writer/answers.ts";
import { sentItemOf } from "../../shared/writer/batch.ts";
import { mayWrite } from "../../shared/writer/writer.ts";
import {
  appliedOf,
  backoffFor,
  FAILED_OPERATION,
  item,
  liveWith,
  moment,
  NOW,
  recorded,
  REJECTED,
  SERVER_ERROR,
  writerOf,
} from "./fixture.ts";

const [a, b, c] = ["a", "b", "c"].map((name) => item(name, "new", { writing: true }));
const blamed = (writer) => writer.items.filter(({ applied }) => applied?.backoff).map(({ record }) => record.name);
const failedBefore = (attempts) => ({
  targets: { [ITSELF]: { backoff: { ...backoffFor("", 0, FAILED_OPERATION), attempts } } },
});

describe("a failed write", () => {
  const naming = (text) => ({ ...REJECTED, text });
  test.each([
    ["of one Service is blamed on it", [a], REJECTED, {}, { blamed: ["a"] }],
    ["of several makes them all suspects", [a, b, c], REJECTED, {}, { suspects: ["a", "b", "c"] }],
    ["is blamed on the Service that Azure names", [a, b, c], naming("Bad service-b."), {}, { blamed: ["b"] }],
    [
      "has as suspects the Services that Azure names",
      [a, b, c],
      naming("service-a, service-c"),
      {},
      { suspects: ["a", "c"] },
    ],
    [
      "does not take a longer name for a Service's",
      [a, b],
      naming("service-a2, service-a-2, myservice-a"),
      {},
      { suspects: ["a", "b"] },
    ],
    ["with a server error backs the resource off", [a], SERVER_ERROR, {}, { resourceWaits: true }],
    [
      "whose operation fails once backs the resource off",
      [a],
      FAILED_OPERATION,
      failedBefore(1),
      { resourceWaits: true },
    ],
    [
      "whose operation keeps failing is blamed on its Service",
      [a],
      FAILED_OPERATION,
      failedBefore(2),
      { blamed: ["a"] },
    ],
  ])("%s", (_, items, fault, state, expected) => {
    const after = afterWriteFailure(writerOf(items, { ...recorded(items), ...state }), fault, moment);
    expect({ blamed: blamed(after), suspects: after.state.suspects, resourceWaits: !mayWrite(after, NOW) }).toEqual({
      blamed: [],
      resourceWaits: false,
      ...expected,
    });
    expect(after.state.status.type).toBe("answered");
  });

  test("that got no answer stays recorded", () => {
    const after = afterWriteFailure(writerOf([a], recorded([a])), { type: "noAnswer", code: "", text: "" }, moment);
    expect([after.state.status.type, blamed(after), mayWrite(after, NOW)]).toEqual(["recorded", [], false]);
  });

  test("to a child backs off that child alone", () => {
    const after = afterWriteFailure(writerOf([a], recorded([a], { target: "pool", inputs: "x" })), REJECTED, moment);
    expect([blamed(after), mayWrite(after, NOW), mayWrite(after, NOW, "pool", "x")]).toEqual([[], true, false]);
  });

  test.each([
    ["restore", REJECTED, undefined, true],
    ["retryAll", REJECTED, true, undefined],
    ["restore", SERVER_ERROR, undefined, undefined],
    ["retryAll", SERVER_ERROR, true, true],
  ])(
    "of purpose %s blames nobody, and only a rejection switches to the other repair (%#)",
    (purpose, fault, before, expected) => {
      const after = afterWriteFailure(
        writerOf([a], { ...recorded([a], { purpose }), restoreRejected: before }),
        fault,
        moment,
      );
      expect([blamed(after), after.state.restoreRejected]).toEqual([[], expected]);
    },
  );
});

describe("a successful write", () => {
  const backoff = backoffFor("new", 60_000);
  const items = ["desired", "fallback", "absent"].map((name) => item(name, "new", { backoff }));
  const afterSuccess = (purpose, retryBatchSize = 1) => {
    const sent = [sentItemOf(items[0], 0), sentItemOf(items[1], 1)];
    return afterAccepted(
      writerOf(items, { ...recorded([], { items: sent, purpose }), retryBatchSize }),
      undefined,
      moment,
    );
  };

  test("that mends a Failed resource ends the backoff of just the Services whose desired specs it carried", () => {
    expect(afterSuccess("retryAll").items.map(({ applied }) => applied?.backoff)).toEqual([
      undefined,
      backoff,
      backoff,
    ]);
  });

  test("of a retry doubles how many are retried together, up to the number of Services", () => {
    expect([1, 2, 3].map((size) => afterSuccess("change", size).state.retryBatchSize)).toEqual([2, 3, 3]);
  });

  test("clears its Services of suspicion", () => {
    const writer = writerOf([a, b], { ...recorded([a]), suspects: ["a", "b"] });
    expect(afterAccepted(writer, undefined, moment).state.suspects).toEqual(["b"]);
  });
});

test.each([
  ["a failed operation ends the write", FAILED_OPERATION, "answered"],
  ["a throttle keeps it polling", { ...REJECTED, status: 429 }, "polling"],
  ["an unreadable operation leaves it to the next read", { ...REJECTED, status: 404 }, "recorded"],
])("on a poll, %s", (_, fault, status) => {
  const polling = afterAccepted(
    writerOf([a], recorded([a])),
    { url: "u", via: "status", startedAt: 0, pollAt: 0 },
    moment,
  );
  expect(afterPollFailure(polling, fault, moment).state.status.type).toBe(status);
});

test.each([
  ["an unchanged ETag is unconfirmed", {}, liveWith({}), { status: "idle", unconfirmed: "1" }],
  ["a new ETag settles it", {}, liveWith({}, "Succeeded", "2"), { status: "idle" }],
  ["a Failed resource fails it", {}, liveWith({}, "Failed", "2"), { status: "idle", resourceWaits: true }],
  ["a running operation leaves it open", {}, liveWith({}, "Updating", "2"), { status: "recorded" }],
  ["a creation that has not arrived is watched for", { etag: undefined }, undefined, { status: "idle", watched: true }],
])("when a recorded write has no answer, %s", (_, write, live, expected) => {
  const writer = writerOf([a], recorded([a], write));
  const after = (isConclusive(writer, live, moment) ? observe : awaitRead)(writer, live, moment);
  expect({
    status: after.state.status.type,
    unconfirmed: after.state.unconfirmedEtag,
    resourceWaits: !mayWrite(after, NOW),
    watched: appliedOf(after, "a").watchUntil > NOW,
  }).toEqual({ resourceWaits: false, watched: false, ...expected });
});

test("suspects that are rejected together a second time do not stay suspects without a backoff", () => {
  const items = [item("a", "new"), item("b", "new")];
  const after = afterWriteFailure(writerOf(items, { ...recorded(items), suspects: ["a", "b"] }), REJECTED, moment);
  expect([after.state.suspects, appliedOf(after, "b").backoff.attempts]).toEqual([undefined, 1]);
});
