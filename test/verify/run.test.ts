import { describe, expect, test } from "vitest";
import { exitCodeOf } from "../../shared/operator/verify/report.ts";
import { GROUP, notHolding, Rig, SUBSCRIPTION, withVerdict } from "./fixture.ts";

const isGroupWrite = (method: string) => (request: any) =>
  request.method === method && request.type === "resourceGroups";
const writesOf = ({ arm }: Rig) => arm.requests.filter(({ kind }) => kind === "write");

describe("at Azure's pace", () => {
  test("everything holds with recorded durations and reads that lag, and only the scratch group is written", async () => {
    let most = { loadBalancers: 0, publicIPAddresses: 0, networkSecurityGroups: 0, virtualNetworks: 0 };
    const rig = new Rig();
    rig.arm.onWrite(() => {
      for (const type of Object.keys(most) as (keyof typeof most)[])
        most = { ...most, [type]: Math.max(most[type], rig.arm.peek(type).length) };
    });
    rig.arm.pace = "recorded";
    rig.arm.tokenBuckets = true;
    rig.arm.lag.chance = 0.4;
    const report = await rig.run();

    expect(notHolding(report)).toEqual([]);
    expect(rig.arm.lag.missed).toBeGreaterThan(5);
    expect(writesOf(rig).filter(({ path }) => !`${path}/`.includes(`/resourceGroups/${GROUP}/`))).toEqual([]);
    expect(writesOf(rig)[0]!.body).toEqual({ location: "eastus", tags: { team: "network", "berth-verify": "run1" } });
    expect(report.operations).toHaveLength(writesOf(rig).length);
    const balancers = report.operations.filter(
      (one) =>
        one.resource.startsWith("loadB") && one.outcome === "Succeeded" && one.assumption !== "load-balancer-etag",
    );
    expect(balancers.filter(({ seconds }) => seconds < 10 || seconds > 71)).toEqual([]);
    // What the command lists before it asks.
    expect(most.loadBalancers).toBeLessThanOrEqual(5);
    expect(most).toMatchObject({ publicIPAddresses: 2, networkSecurityGroups: 2, virtualNetworks: 1 });
    expect([report.group.state, rig.groups(), rig.arm.snapshot().resources]).toEqual(["removed", [], []]);
  });

  test("after a 429, nothing is sent until Retry-After has passed", async () => {
    const rig = new Rig();
    let writes = 0;
    rig.arm.onWrite(() => ++writes === 10 && rig.arm.throttleNetwork(240));
    expect(notHolding(await rig.run())).toEqual([]);
    const { at, retryAfter } = rig.arm.requests.find(({ status }) => status === 429)!;
    expect(retryAfter).toBeGreaterThan(200);
    expect(rig.arm.requests.filter((one) => one.at > at && one.at < at + retryAfter! * 1000)).toEqual([]);
  });

  test("a new group that ARM denies at first, a busy resource and a server error are waited out", async () => {
    const rig = new Rig();
    const when = (type: string) => (request: any) => request.kind === "write" && request.type === type;
    const faults = [
      rig.arm.inject({
        when: when("virtualNetworks"),
        refuse: { status: 404, code: "ResourceGroupNotFound" },
        times: 2,
      }),
      rig.arm.inject({ when: when("loadBalancers"), refuse: { status: 409 }, times: 2 }),
      rig.arm.inject({ when: when("publicIPAddresses"), refuse: { status: 503 }, times: 2 }),
    ];
    expect(notHolding(await rig.run())).toEqual([]);
    expect(faults.map(({ fired }) => fired)).toEqual([2, 2, 2]);
  });
});

describe("what cannot be tried is not said to fail", () => {
  test("with no quota for public IPs, the rest is still tried", async () => {
    const rig = new Rig();
    rig.arm.limits.publicIps = 0;
    const report = await rig.run();
    expect([withVerdict(report, "fails"), exitCodeOf(report)]).toEqual([[], 2]);
    expect(notHolding(report)).toContainEqual(
      expect.stringMatching(/^public-ip-if-match: .*PublicIPCountLimitReached/),
    );
    expect(notHolding(report)).toContainEqual(expect.stringMatching(/^services-served: .*PublicIPCountLimitReached/));
    expect(withVerdict(report, "holds")).toEqual(expect.arrayContaining(["members-survive", "security-rule-overlap"]));
  });

  test.each([
    ["loadBalancers", { refuse: { status: 403, code: "RequestDisallowedByPolicy" } }],
    ["loadBalancers/backendAddressPools", { refuse: { status: 403, code: "LinkedAuthorizationFailed" } }],
    ["networkSecurityGroups", { refuse: { status: 403, code: "AuthorizationFailed" } }],
    ["virtualNetworks", { refuse: { status: 409, code: "MissingSubscriptionRegistration" } }],
    ["publicIPAddresses", { fail: { code: "InternalServerError" } }],
  ])("writes of %s that meet %o", async (type, fault) => {
    const rig = new Rig();
    rig.arm.inject({ when: (request) => request.kind === "write" && request.type === type, ...fault });
    const report = await rig.run();
    expect(withVerdict(report, "fails"), notHolding(report).join("\n")).toEqual([]);
    expect([exitCodeOf(report), rig.groups()]).toEqual([2, []]);
  });

  test("a 412 that follows a lost answer proves nothing", async () => {
    // Azure ignores the condition and the answer is lost. The second attempt meets what the first one changed.
    let hasFired = false;
    const rig = new Rig((sent, pass, { told }) => {
      const isTrial = sent.path.startsWith("publicIP") && told.some((line) => line.includes("public-ip-etag"));
      if (hasFired || !isTrial || sent.headers["if-none-match"] === undefined) return pass();
      hasFired = true;
      delete sent.headers["if-none-match"];
      pass();
      throw new Error("socket hang up");
    });
    expect(notHolding(await rig.run(["public-ip-etag", "public-ip-if-none-match"]))).toEqual([
      "public-ip-if-none-match: A request failed with NoAnswer.",
    ]);
  });

  test("a second pass that cannot read Azure is not taken for a quiet one", async () => {
    const rig: Rig = new Rig();
    const isSecondPass = () => rig.hasFinished("services-served") && !rig.hasFinished("second-pass");
    rig.arm.inject({ when: ({ name }) => name === "services" && isSecondPass(), refuse: { status: 403 } });
    expect(notHolding(await rig.run(["services-served", "second-pass"]))).toEqual([
      "second-pass: Berth's steps could not read Azure.",
    ]);
  });
});

describe("the scratch group", () => {
  test("one of that name that exists is not written", async () => {
    const rig = new Rig();
    rig.arm.addResourceGroup(SUBSCRIPTION, GROUP);
    const report = await rig.run();
    expect([writesOf(rig), report.group.state, exitCodeOf(report)]).toEqual([[], "notMade", 1]);
    expect(rig.told.at(-1)).toContain("exists already");
  });

  test("one that appears just before the PUT is neither used nor deleted", async () => {
    const rig = new Rig((sent, pass, { arm }) => {
      if (sent.method === "PUT") arm.addResourceGroup(SUBSCRIPTION, GROUP);
      return pass();
    });
    const report = await rig.run();
    expect([writesOf(rig).length, rig.groups().length, report.group.state]).toEqual([1, 1, "notMade"]);
  });

  test("without the right to make one, nothing is tried and nothing deleted", async () => {
    const rig = new Rig();
    rig.arm.inject({ when: isGroupWrite("PUT"), refuse: { status: 403 } });
    const report = await rig.run();
    expect([writesOf(rig).length, withVerdict(report, "holds"), exitCodeOf(report)]).toEqual([1, [], 1]);
    expect(report.assumptions[0]!.detail).toBe("Could not make the resource group: 403 AuthorizationFailed");
  });

  test("if the answer to its PUT is lost, its tag shows whose it is", async () => {
    const rig = new Rig();
    rig.arm.inject({ when: isGroupWrite("PUT"), loseReply: true });
    expect([exitCodeOf(await rig.run(["not-found"])), rig.groups()]).toEqual([0, []]);

    const other = new Rig((sent, pass, { arm }) => {
      if (sent.method !== "PUT") return pass();
      arm.addResourceGroup(SUBSCRIPTION, GROUP);
      throw new Error("socket hang up");
    });
    expect([(await other.run()).group.state, writesOf(other)]).toEqual(["notMade", []]);
  });

  test.each([1, 2, 9, 40])("it is removed after an interruption during write %i, and no more is made", async (nth) => {
    let writes = 0;
    const rig = new Rig((sent, pass, { verification }) => {
      if (sent.method !== "GET" && ++writes === nth) verification.interrupt();
      return pass();
    });
    const report = await rig.run();
    expect(
      writesOf(rig)
        .slice(nth)
        .filter(({ type }) => type !== "resourceGroups"),
    ).toEqual([]);
    expect([report.interrupted, report.group.state, rig.groups(), exitCodeOf(report)]).toEqual([
      true,
      "removed",
      [],
      1,
    ]);
    expect(withVerdict(report, "fails")).toEqual([]);
    expect(report.assumptions.at(-1)).toMatchObject({ verdict: "untried", detail: "Interrupted." });
  });

  /** The trials end at once, since only the removal matters. */
  const interrupted = (onRequest: (method: string, rig: Rig) => void = () => {}) =>
    new Rig((sent, pass, rig) => {
      if (sent.method === "PUT") rig.verification.interrupt();
      onRequest(sent.method, rig);
      return pass();
    });

  test.each([{ status: 404, code: "ResourceGroupNotFound" }, { status: 429, retryAfter: 90 }, { status: 500 }])(
    "its deletion is repeated after %o",
    async (refuse) => {
      const rig = interrupted();
      rig.arm.inject({ when: isGroupWrite("DELETE"), refuse, times: 2 });
      expect([(await rig.run()).group.state, rig.groups()]).toEqual(["removed", []]);
    },
  );

  test("a group that Azure keeps denying is not said to be removed", async () => {
    const rig = interrupted();
    rig.arm.inject({ when: isGroupWrite("DELETE"), refuse: { status: 404, code: "ResourceGroupNotFound" } });
    expect([(await rig.run()).group.state, rig.groups().length]).toEqual(["left", 1]);
  });

  test("a deletion that Azure refuses is reported", async () => {
    const rig = interrupted();
    rig.arm.inject({ when: isGroupWrite("DELETE"), refuse: { status: 409, code: "ScopeLocked" } });
    expect((await rig.run()).group.state).toBe("left");
    expect(rig.told.at(-1)).toMatch(/^Could not remove the resource group: ScopeLocked/);
  });

  test("the operator can stop waiting only once Azure has accepted the deletion", async () => {
    const rig = interrupted((_, { verification }) => verification.stopWaiting());
    expect([(await rig.run()).group.state, rig.groups()]).toEqual(["deleting", []]);
  });
});

test("the report names no subscription, account, token or link, whatever Azure's errors say", async () => {
  const link = `https://arm.invalid/subscriptions/${SUBSCRIPTION}/operations/1?s=signature`;
  const message = `ada@example.com (Bearer secret-token) in ${SUBSCRIPTION.toUpperCase()}, see ${link}`;
  const rig = new Rig();
  const writes = (type: string) => (request: any) => request.kind === "write" && request.type === type;
  rig.arm.inject({
    when: writes("publicIPAddresses"),
    refuse: { status: 403, message: `Contoso's policy: ${message}` },
  });
  rig.arm.inject({ when: writes("loadBalancers/backendAddressPools"), refuse: { status: 400, message } });
  const report = await rig.run();

  expect(notHolding(report)).toContain(
    "pool-members: Azure refused a request that Berth relies on: 400 BadRequest: <account> (<token> in <id>, see <link>",
  );
  expect(JSON.stringify(report)).not.toMatch(/12345678|ada@|secret-token|signature|https:|Contoso/i);
  // The operator does get to see what is in their way, though no signature.
  expect(rig.told.join("\n")).toContain("Contoso's policy");
  expect(rig.told.join("\n")).not.toContain("signature");
});
