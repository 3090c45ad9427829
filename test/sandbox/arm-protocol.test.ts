import { describe, expect, test } from "vitest";
import { seedNetwork } from "../../sandbox/arm/seed.ts";
import {
  balancer,
  createAzure,
  id,
  IP,
  LB,
  pinned,
  pool,
  POOL,
  publicIp,
  SEED,
  times,
  verdict,
  VNET,
} from "./arm-fixture.ts";

const outcome = ({ status, body }) => [status, body?.error?.code];
const state = (sim, target) => sim.get(target)?.properties.provisioningState;
const isWrite = (request) => request.kind === "write";

describe("requests", () => {
  test("need a token, an api-version and a group that exists", () => {
    const { send } = createAzure();
    expect(outcome(send("GET", IP, undefined, { Authorization: "" }))).toEqual([401, "AuthenticationFailed"]);
    expect(outcome(send("GET", `${IP}?other=1`))).toEqual([400, "MissingApiVersionParameter"]);
    expect(outcome(send("GET", IP.replace("/rg/", "/none/")))).toEqual([404, "ResourceGroupNotFound"]);
    expect(outcome(send("GET", IP))).toEqual([404, "ResourceNotFound"]);
    expect(outcome(send("PUT", IP, "{"))).toEqual([400, "InvalidRequestContent"]);
    expect(send("DELETE", IP).status).toBe(204);
  });

  test("read groups, subnets and zones, in any letter case", () => {
    const { send } = createAzure();
    expect(send("GET", "/subscriptions/sub/resourcegroups/RG").body.name).toBe("rg");
    expect(send("GET", `${VNET}/subnets/frontends`.toUpperCase()).body.properties.addressPrefix).toBe("10.225.0.0/24");
    const { resourceTypes } = send("GET", "/subscriptions/sub/providers/Microsoft.Compute").body;
    expect(resourceTypes.find((type) => type.resourceType === "virtualMachines").zoneMappings).toContainEqual({
      location: "East US",
      zones: ["3", "1", "2"],
    });
  });

  test("share no memory with the state", () => {
    const { sim, send } = createAzure();
    const body = publicIp({}, { tags: { a: "1" } });
    send("PUT", IP, body).body.tags.a = "2";
    body.tags.a = "3";
    send("GET", IP).body.tags.a = "4";
    expect(sim.get(IP).tags).toEqual({ a: "1" });
    expect(sim.requests[0].body.tags).toEqual({ a: "1" });
  });

  test("list one group in pages, and a deletion between pages hides nothing else", () => {
    const { sim, send } = createAzure({ pageSize: 2 });
    sim.addResourceGroup("sub", "rg2");
    sim.put(IP.replace("/rg/", "/rg2/"), publicIp());
    for (const name of ["c", "a", "b"]) sim.put(id(`publicIPAddresses/${name}`), publicIp());
    const first = send("GET", id("publicIPAddresses")).body;
    sim.remove(first.value[0].id);
    const second = send("GET", first.nextLink).body;
    expect([...first.value, ...second.value].map(({ name }) => name)).toEqual(["a", "b", "c"]);
    expect(second.nextLink).toBeUndefined();
  });

  test("are logged, with the bodies of the latest writes only", () => {
    const { sim, send } = createAzure();
    const heard = [];
    sim.onWrite((request) => heard.push(request.name));
    sim.log.maxBodies = 1;
    send("PUT", LB, balancer());
    send("PUT", POOL, pool(), { "If-Match": "old" });
    expect(sim.requests).toMatchObject([
      { type: "loadBalancers", name: "lb", kind: "write", status: 201, caller: "berth" },
      {
        type: "loadBalancers/backendAddressPools",
        name: "lb/pool",
        status: 412,
        code: "PreconditionFailed",
        ifMatch: "old",
        body: pool(),
      },
    ]);
    expect(sim.requests[0].body).toBeUndefined();
    expect(heard).toEqual(["lb"]);
  });
});

describe("writes", () => {
  test("honour preconditions, and a pool shares its parent's ETag", () => {
    const { sim, send } = createAzure();
    expect(send("PUT", LB, balancer(), { "If-Match": "any" }).status).toBe(412);
    expect(send("DELETE", LB, undefined, { "If-Match": "any" }).status).toBe(412);
    expect(send("PUT", LB, balancer(), { "If-None-Match": "*" }).status).toBe(201);
    expect(send("PUT", LB, balancer(), { "If-None-Match": "*" }).status).toBe(412);
    const before = { "If-Match": sim.get(LB).etag };
    expect(send("PUT", `${POOL}2`, pool(), before).status).toBe(201);
    expect(send("PUT", LB, balancer(), before).status).toBe(412);
    expect(send("DELETE", LB, undefined, before).status).toBe(412);
    expect(send("DELETE", LB, undefined, { "If-Match": sim.get(POOL).etag }).status).toBe(202);
  });

  test("run for the latency, one at a time, and end with an event", () => {
    const { sim, send, wait, events } = createAzure({ latencyMs: 1500 });
    const { headers, body } = send("PUT", IP, publicIp());
    const poll = () => send("GET", headers["azure-asyncoperation"]).body.status;
    expect([headers["retry-after"], sim.nextDue(), body.properties.ipAddress]).toEqual(["1", 1500, undefined]);
    wait(1499);
    expect([poll(), state(sim, IP), events.length]).toEqual(["InProgress", "Updating", 0]);
    expect(outcome(send("DELETE", IP))).toEqual([429, "RetryableError"]);
    wait(1);
    expect([poll(), state(sim, IP), sim.nextDue()]).toEqual(["Succeeded", "Succeeded", undefined]);
    expect(send("DELETE", IP).status).toBe(202);
    expect(state(sim, IP)).toBe("Deleting");
    wait(1500);
    expect(sim.get(IP)).toBeUndefined();
    expect(events.map(({ type, subject, data }) => [type, subject.toLowerCase(), data.claims.appid])).toEqual(
      ["DeleteFailure", "WriteSuccess", "DeleteSuccess"].map((type) => [
        `Microsoft.Resources.Resource${type}`,
        IP.toLowerCase(),
        "berth",
      ]),
    );
  });

  test("out of band come from another caller, with subjects in varying case", () => {
    const { sim, events } = createAzure();
    times(20, () => sim.put(IP, publicIp()));
    expect(new Set(events.map(({ subject }) => subject)).size).toBeGreaterThan(1);
    expect(new Set(events.map(({ data }) => data.claims.appid))).toEqual(new Set(["someone-else"]));
    expect(sim.requests).toEqual([]);
  });

  test("still running survive a snapshot, with the addresses that they hold", () => {
    const { sim, send } = createAzure({ latencyMs: 1000 });
    const body = balancer({ frontendIPConfigurations: [pinned("a", "10.224.0.9")] });
    sim.put(LB, body);
    const { headers } = send("PUT", LB, balancer());
    const next = createAzure();
    next.sim.restore(JSON.parse(JSON.stringify(sim.snapshot())));
    expect(verdict(() => next.sim.put(`${LB}2`, body))).toBe("PrivateIPAddressIsAllocated");
    next.wait(1000);
    expect(next.send("GET", headers["azure-asyncoperation"]).body.status).toBe("Succeeded");
    expect(verdict(() => next.sim.put(`${LB}2`, body))).toBe("accepted");
  });

  test("are counted, and seeding twice makes none", () => {
    const { sim } = createAzure();
    const { changes } = sim;
    seedNetwork(sim, SEED);
    expect(sim.changes).toBe(changes);
    sim.reset();
    expect(sim.changes).toBeGreaterThan(changes);
    expect(sim.peek("virtualNetworks")).toEqual([]);
  });
});

describe("faults", () => {
  test("refuse a set number of times and change nothing", () => {
    const { sim, send } = createAzure();
    const fault = sim.inject({
      when: isWrite,
      times: 1,
      refuse: { status: 429, retryAfter: 7, message: ({ name }) => `Not ${name}` },
    });
    expect(send("PUT", IP, publicIp())).toMatchObject({
      status: 429,
      headers: { "retry-after": "7" },
      body: { error: { message: "Not ip" } },
    });
    expect(sim.get(IP)).toBeUndefined();
    expect([send("PUT", IP, publicIp()).status, fault.fired]).toEqual([201, 1]);
  });

  test("fail an operation later, leaving what was sent", () => {
    const { sim, send } = createAzure();
    const fault = sim.inject({ when: isWrite, fail: { code: "Broken" } });
    const { headers } = send("PUT", IP, publicIp({}, { tags: { a: "1" } }));
    expect(headers["retry-after"]).toBeUndefined();
    expect(send("GET", headers["azure-asyncoperation"]).body).toMatchObject({
      status: "Failed",
      error: { code: "Broken" },
    });
    send("DELETE", IP);
    expect(sim.get(IP)).toMatchObject({ tags: { a: "1" }, properties: { provisioningState: "Failed" } });
    expect(sim.get(IP).properties.ipAddress).toBeUndefined();
    fault.remove();
    send("PUT", IP, publicIp());
    expect(state(sim, IP)).toBe("Succeeded");
  });
});

describe("token buckets", () => {
  test("empty after 200 writes and refill by 10 a second", () => {
    const { send, wait } = createAzure({ tokenBuckets: true });
    const put = () => send("PUT", IP, publicIp());
    expect(times(200, put)[0].headers["x-ms-ratelimit-remaining-subscription-writes"]).toBe("199");
    expect(put()).toMatchObject({
      status: 429,
      headers: { "retry-after": "1" },
      body: {
        error: { code: "SubscriptionRequestsThrottled", message: expect.stringContaining("publicIPAddresses/write") },
      },
    });
    expect(send("GET", IP).status).toBe(200);
    wait(1000);
    expect(times(11, put).filter(({ status }) => status === 200)).toHaveLength(10);
  });

  test("allow 1,000 network writes in five minutes", () => {
    const { send, wait } = createAzure({ tokenBuckets: true });
    const put = () => {
      wait(100);
      return send("PUT", IP, publicIp());
    };
    expect(times(1000, put).filter(({ status }) => status === 429)).toEqual([]);
    expect(put()).toMatchObject({
      status: 429,
      headers: { "retry-after": "200" },
      body: { error: { code: "RetryableError", details: [{ code: "RetryableErrorDueToTooManyCalls" }] } },
    });
    wait(200_000);
    expect(put().status).toBe(200);
  });
});
