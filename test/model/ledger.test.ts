import { expect, test } from "vitest";

const BACKOFF = {
  failure: { kind: "rejected" },
  attempts: 3,
  notBefore: 60_000,
  inputs: "",
  retryRequestedAt: 0,
  fallbackLevel: 1,
};

/** Three culprits, after a write that carried the wish of one and the fallback of another has succeeded. */
function afterSuccess({ restoring = false, stride = 1 }) {
  const parties: any[] = ["wish", "fallback", "absent"].map((name) => ({
    record: { name },
    want: {},
    entry: { owned: {}, backoff: BACKOFF },
  }));
  const riders = ["wish", "fallback"].map((service, fallbackLevel) => ({
    service,
    fallbackLevel,
    inputs: "",
    retryRequestedAt: 0,
  }));
  const moment: any = { now: 0 };
  const ledger = new Ledger(
    balancerWriter("lb1"),
    { retryBatchSize: stride, pending: { items: riders, restoring } },
    parties,
    moment,
  );
  ledger.succeed();
  return ledger;
}

test("mending a Failed resource ends the backoff of just those whose wishes went through", () => {
  const { parties } = afterSuccess({ restoring: true });
  expect(parties.map(({ entry }) => entry?.backoff)).toEqual([undefined, BACKOFF, BACKOFF]);
});

test("a culprit's recovery doubles how many retry together, up to the number of Services", () => {
  expect([1, 2, 3].map((stride) => afterSuccess({ stride }).memo.retryBatchSize)).toEqual([2, 3, 3]);
});
