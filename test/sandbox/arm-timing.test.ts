import { describe, expect, test } from "vitest";
import {
  balancer,
  createAzure,
  id,
  IP,
  LB,
  NSG,
  POOL,
  pool,
  publicIp,
  securityGroup,
  securityRule,
  times,
} from "./arm-fixture.ts";

const IPS = id("publicIPAddresses");

describe("the recorded pace", () => {
  test.each([
    ["PUT", `${IP}2`, publicIp(), [2, 2], ["1", "2"]],
    ["DELETE", IP, undefined, [2, 2], ["10", "10"]],
    ["PUT", NSG, securityGroup(securityRule()), [3, 3], ["3", "10"]],
    ["PUT", `${LB}2`, balancer(), [10, 60], ["10", "10"]],
    ["PUT", POOL, pool("10.224.0.4"), [10, 60], ["1", "10"]],
    ["DELETE", POOL, undefined, [10, 60], ["10", "10"]],
    ["DELETE", LB, undefined, [10, 60], ["10", "10"]],
  ])("%s %s has its duration and a constant Retry-After", (method, path, body, [least, most], [onReply, onPoll]) => {
    const { sim, send, wait } = createAzure({ pace: "recorded" });
    sim.put(IP, publicIp());
    sim.put(LB, balancer());
    const { headers } = send(method, path, body);
    const poll = () => send("GET", headers["azure-asyncoperation"]);
    const due = sim.nextDue();
    expect(due).toBeGreaterThanOrEqual(least * 1000);
    expect(due).toBeLessThanOrEqual(most * 1000);
    expect([headers["retry-after"], poll().headers["retry-after"]]).toEqual([onReply, onPoll]);
    wait(due - 1);
    expect(poll()).toMatchObject({ headers: { "retry-after": onPoll }, body: { status: "InProgress" } });
    wait(1);
    expect(poll().body).toEqual({ status: "Succeeded" });
  });

  test("spreads a load balancer's durations, the same way for the same seed", () => {
    const draw = () => {
      const { send } = createAzure({ pace: "recorded" });
      return times(40, (n) => send("PUT", `${LB}${n}`, balancer()).operationMs);
    };
    const drawn = draw();
    expect(Math.min(...drawn)).toBeLessThan(20_000);
    expect(Math.max(...drawn)).toBeGreaterThan(50_000);
    expect(draw()).toEqual(drawn);
  });

  test.each([
    [0, undefined],
    [1000, "1"],
    [40_000, "10"],
  ])("is not the default: at a fixed %i ms, Retry-After is %s", (latencyMs, expected) => {
    expect(createAzure({ latencyMs }).send("PUT", LB, balancer()).headers["retry-after"]).toBe(expected);
  });
});

describe("Microsoft.Network's throttle", () => {
  const throttled = (seconds) => ({
    status: 429,
    headers: { "retry-after": String(seconds) },
    body: {
      error: {
        code: "RetryableError",
        details: [{ code: "RetryableErrorDueToTooManyCalls", message: expect.stringContaining(`${seconds} seconds`) }],
      },
    },
  });

  test("can be started for some seconds, and then refuses every caller's writes", () => {
    const { sim, send, wait, events } = createAzure();
    sim.throttleNetwork(240);
    expect(send("PUT", IP, publicIp())).toMatchObject(throttled(240));
    expect(sim.requests.at(-1)).toMatchObject({ detail: "RetryableErrorDueToTooManyCalls", retryAfter: 240 });
    wait(239_500);
    expect(send("DELETE", NSG, undefined, { Authorization: "Bearer aks" })).toMatchObject(throttled(1));
    expect([send("GET", NSG).status, events]).toEqual([200, []]);
    wait(500);
    expect(send("PUT", IP, publicIp()).status).toBe(201);
  });

  test("can come under the other outer code that is reported for it", () => {
    const { sim, send } = createAzure();
    sim.throttleNetwork(5, "writes", "TooManyRequests");
    const { error } = send("DELETE", IP).body;
    expect(error).toMatchObject({ code: "TooManyRequests", details: [{ code: "RetryableErrorDueToTooManyCalls" }] });
  });

  test("also limits the bytes read in five minutes, once given a number", () => {
    const { sim, send, wait } = createAzure({ networkLimits: true });
    sim.limits.networkReadBytes = 1.5 * JSON.stringify(sim.get(NSG)).length;
    expect(times(2, () => send("GET", NSG).status)).toEqual([200, 200]);
    wait(100_000);
    expect(send("GET", NSG)).toMatchObject({
      status: 429,
      headers: { "retry-after": "200" },
      body: { error: { code: "RetryableError", details: [{ code: "RetryableErrorDueTooHighReadDataSize" }] } },
    });
    wait(200_000);
    expect(send("GET", NSG).status).toBe(200);
  });

  test("of reads refuses polls too, but not what other providers serve", () => {
    const { sim, send } = createAzure();
    sim.throttleNetwork(30, "reads");
    expect(send("GET", send("PUT", IP, publicIp()).headers["azure-asyncoperation"])).toMatchObject(throttled(30));
    expect(send("GET", IPS)).toMatchObject(throttled(30));
    expect(send("GET", "/subscriptions/sub/resourceGroups/rg").status).toBe(200);
  });

  test.each(["networkLimits", "tokenBuckets"])("with %s, starts at the 51st public IP operation at once", (option) => {
    const { send, wait } = createAzure({ [option]: true, latencyMs: 2000 });
    const create = (prefix) => times(50, (n) => send("PUT", `${IP}-${prefix}${n}`, publicIp()).status);
    expect(new Set(create("a"))).toEqual(new Set([201]));
    wait(60_000);
    expect(new Set(create("b"))).toEqual(new Set([201]));
    expect(send("DELETE", `${IP}-a0`)).toMatchObject(throttled(240));
    wait(40_000);
    expect(send("PUT", LB, balancer())).toMatchObject(throttled(200));
    wait(200_000);
    expect(send("PUT", LB, balancer()).status).toBe(201);
  });

  test("counts reads and writes apart, and only when it is switched on", () => {
    const { sim, send } = createAzure();
    Object.assign(sim.limits, { networkReads: 2, networkWrites: 1 });
    const statuses = () =>
      [...times(3, () => send("GET", NSG)), ...times(2, () => send("DELETE", IP))].map(({ status }) => status);
    expect(statuses()).toEqual([200, 200, 200, 204, 204]);
    sim.networkLimits = true;
    expect(statuses()).toEqual([200, 200, 429, 204, 429]);
  });
});

describe("lagging reads", () => {
  const names = (send) => send("GET", IPS).body.value.map(({ name }) => name);

  test("miss one resource for as many reads as asked, also after it was seen", () => {
    const { sim, send } = createAzure();
    const hidden = sim.lag.hide({ id: IP.toUpperCase(), reads: 2 });
    expect([send("GET", IP).status, hidden.fired]).toEqual([404, 0]);
    for (const path of [IP, `${IP}2`]) send("PUT", path, publicIp());
    expect(send("GET", IP)).toMatchObject({ status: 404, body: { error: { code: "ResourceNotFound" } } });
    expect([names(send), names(send), hidden.fired]).toEqual([["ip2"], ["ip", "ip2"], 2]);
    sim.lag.hide({ id: IP });
    expect(times(2, () => send("GET", IP).status)).toEqual([404, 200]);
  });

  test("miss a whole type, in one kind of read", () => {
    const { sim, send } = createAzure();
    for (const path of [IP, `${IP}2`]) send("PUT", path, publicIp());
    sim.lag.hide({ type: "publicIPAddresses", only: "list" });
    expect([send("GET", IP).status, names(send), names(send)]).toEqual([200, [], ["ip", "ip2"]]);
  });

  test("miss a pool along with its load balancer, while writes still find both", () => {
    const { sim, send } = createAzure();
    send("PUT", LB, balancer());
    sim.lag.hide({ id: LB, reads: Infinity });
    expect(send("GET", POOL).body.error.code).toBe("ResourceNotFound");
    expect(send("PUT", LB, balancer(), { "If-None-Match": "*" }).status).toBe(412);
  });

  test("happen by chance, until the window after the creation has passed", () => {
    const { sim, send, wait } = createAzure({ latencyMs: 2000 });
    Object.assign(sim.lag, { chance: 0.5, windowMs: 10_000 });
    const statuses = (path) => times(30, () => send("GET", path).status).join();
    send("PUT", IP, publicIp());
    wait(11_999);
    expect(statuses(IP)).toContain("404,200,404");
    expect(new Set(times(30, () => names(send).length))).toEqual(new Set([0, 1]));
    expect(statuses(NSG)).not.toContain("404");
    wait(1);
    send("PUT", IP, publicIp({}, { tags: { an: "update" } }));
    expect(statuses(IP)).not.toContain("404");
  });
});
