import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { NetworkManagementClient } from "@azure/arm-network";
import { describe, expect, onTestFinished, test } from "vitest";
import { seedNetwork } from "../../sandbox/arm/seed.ts";
import { startArmServer } from "../../sandbox/arm/server.ts";
import { balancer, IP, LB, publicIp, SEED, VNET } from "./arm-fixture.ts";

const AUTHORIZED = { authorization: "Bearer berth" };

async function start(options = {}) {
  const server = await startArmServer(options);
  onTestFinished(() => server.close());
  seedNetwork(server.simulator, SEED);
  const put = (path, body) =>
    fetch(`${server.url}${path}?api-version=1`, {
      method: "PUT",
      headers: AUTHORIZED,
      body: JSON.stringify(body),
    });
  return { ...server, put };
}

function sdkClient(endpoint) {
  const credential = { getToken: async () => ({ token: "sdk", expiresOnTimestamp: Infinity }) };
  const client = new NetworkManagementClient(credential, "sub", {
    endpoint,
    allowInsecureConnection: true,
    retryOptions: { maxRetries: 0 },
  });
  // The SDK's own policy sends no token over plain HTTP.
  client.pipeline.removePolicy({ name: "bearerTokenAuthenticationPolicy" });
  client.pipeline.removePolicy({ name: "proxyPolicy" });
  client.pipeline.addPolicy({
    name: "fixedToken",
    sendRequest(request, next) {
      request.headers.set("authorization", "Bearer sdk");
      return next(request);
    },
  });
  return client;
}

function stateFile() {
  const directory = mkdtempSync(join(tmpdir(), "berth-arm-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return join(directory, "arm.json");
}

test("the Azure SDK creates, polls, pages and deletes", { timeout: 60_000 }, async () => {
  const { url, simulator } = await start({ latencyMs: 50, pageSize: 1 });
  const { publicIPAddresses, loadBalancers, loadBalancerBackendAddressPools } = sdkClient(url);
  const standard = { location: "eastus", sku: { name: "Standard" } };
  const quickly = { updateIntervalInMs: 10 };

  const address = await publicIPAddresses.createOrUpdate(
    "rg",
    "ip",
    { ...standard, publicIPAllocationMethod: "Static" },
    quickly,
  );
  expect(address).toMatchObject({ ipAddress: "198.18.0.1", provisioningState: "Succeeded" });
  expect(simulator.requests.some(({ kind }) => kind === "poll")).toBe(true);

  simulator.latencyMs = 0;
  const body = { ...standard, frontendIPConfigurations: [{ name: "front", publicIPAddress: { id: IP } }] };
  const { etag } = await loadBalancers.createOrUpdate("rg", "lb", body, quickly);
  const members = {
    virtualNetwork: { id: VNET },
    loadBalancerBackendAddresses: [{ name: "node", ipAddress: "10.224.1.1" }],
  };
  expect(await loadBalancerBackendAddressPools.createOrUpdate("rg", "lb", "pool", members, quickly)).toMatchObject(
    members,
  );
  const stale = { requestOptions: { headers: { "If-Match": etag } } };
  await expect(loadBalancers.createOrUpdate("rg", "lb", body, stale)).rejects.toMatchObject({ statusCode: 412 });
  await expect(publicIPAddresses.delete("rg", "ip")).rejects.toThrow(/still allocated/);

  simulator.put(`${IP}2`, publicIp());
  expect((await Array.fromAsync(publicIPAddresses.list("rg"))).map(({ name }) => name)).toEqual(["ip", "ip2"]);

  simulator.inject({ when: ({ method }) => method === "DELETE", times: 1, fail: { message: "Out of luck." } });
  await expect(loadBalancers.delete("rg", "lb", quickly)).rejects.toThrow(/Out of luck/);
  await loadBalancers.delete("rg", "lb", quickly);
  expect(simulator.get(LB)).toBeUndefined();
});

test("a lost reply drops the connection, and the operation ends with nobody polling", async () => {
  const events = [];
  const { simulator, put } = await start({ latencyMs: 20, onEvent: (event) => events.push(event) });
  simulator.inject({ when: () => true, loseReply: true });

  await expect(put(IP, publicIp())).rejects.toThrow("fetch failed");

  await expect
    .poll(() => events.at(-1).data.operationName, { timeout: 4000 })
    .toBe("Microsoft.Network/publicIPAddresses/write");
  expect(simulator.get(IP).properties.provisioningState).toBe("Succeeded");
});

test("the state survives a restart", async () => {
  const file = stateFile();
  const first = await start({ stateFile: file });
  await first.put(IP, publicIp());
  await first.close();

  const { simulator, close } = await start({ stateFile: file });

  expect(simulator.get(IP)).toEqual(first.simulator.get(IP));
  simulator.remove(IP);
  expect(simulator.put(IP, publicIp()).properties.ipAddress).toBe("198.18.0.2");
  await close();
});

test("a damaged state file is refused by name", async () => {
  const file = stateFile();
  writeFileSync(file, "{");
  await expect(startArmServer({ stateFile: file })).rejects.toThrow(file);
});

test("the size of a request is that of the bytes sent", async () => {
  const { url } = await start();
  const body = JSON.stringify(publicIp()).padEnd(4_194_305);
  const response = await fetch(`${url}${IP}?api-version=1`, { method: "PUT", headers: AUTHORIZED, body });
  expect([response.status, (await response.json()).error.code]).toEqual([413, "RequestContentTooLarge"]);
});

describe("faults over HTTP", () => {
  const order = (url, body, method = "POST", headers = AUTHORIZED) =>
    fetch(`${url}/simulator/faults`, { method, headers, body: JSON.stringify(body) });

  test.each([
    [{ fault: "throttle", seconds: 240 }, "RetryableError"],
    [{ fault: "lock", scope: "/subscriptions/sub" }, "ScopeLocked"],
    [{ fault: "denyAssignment", scope: LB }, "DenyAssignmentAuthorizationFailed"],
    [{ fault: "missingJoinPermission", scope: VNET }, "LinkedAuthorizationFailed"],
    [{ fault: "refuse", status: 400, code: "Mine", type: "loadBalancers", name: "LB" }, "Mine"],
  ])("%j refuses a write until the faults are removed", async (fault, code) => {
    const { url, put } = await start();
    expect((await order(url, fault)).status).toBe(204);
    expect((await (await put(LB, balancer())).json()).error.code).toBe(code);
    expect((await order(url, undefined, "DELETE")).status).toBe(204);
    expect((await put(LB, balancer())).status).toBe(201);
  });

  test("fail an operation, lose a reply and make reads lag", async () => {
    const { url, put, simulator } = await start();
    await order(url, { fault: "fail", type: "loadBalancers", times: 1 });
    await order(url, { fault: "loseReply", name: "ip", times: 1 });
    await order(url, { fault: "lag", chance: 1, seconds: 3600 });
    await expect(put(IP, publicIp())).rejects.toThrow("fetch failed");
    await put(LB, balancer());
    expect([IP, LB].map((path) => simulator.get(path).properties.provisioningState)).toEqual(["Succeeded", "Failed"]);
    const read = async () => (await fetch(`${url}${IP}?api-version=1`, { headers: AUTHORIZED })).status;
    expect(await read()).toBe(404);
    await order(url, undefined, "DELETE");
    expect(await read()).toBe(200);
  });

  test.each([
    [{ fault: "flood" }, /^fault: .*throttle/],
    [{ fault: "throttle" }, /^seconds: /],
    [{ fault: "lock", scope: "rg" }, /^scope: must be an id/],
    [{ fault: "fail", time: 1 }, /"time"/],
    ["text", /^The JSON body: .*object/],
  ])("%j is refused with its cause", async (fault, cause) => {
    const response = await order((await start()).url, fault);
    expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringMatching(cause)]);
  });

  test("need an Authorization header", async () => {
    const { url, put } = await start();
    expect((await order(url, { fault: "throttle", seconds: 60 }, "POST", {})).status).toBe(401);
    expect((await put(IP, publicIp())).status).toBe(201);
  });
});
