import { afterAll, beforeAll, expect, test } from "vitest";
import { seedNetwork } from "../../sandbox/arm/seed.ts";
import { startArmServer } from "../../sandbox/arm/server.ts";
import { sdkTransport } from "../../shared/adapters/arm-transport.ts";
import { armCloud } from "../../shared/adapters/cloud.ts";
import { fixedToken } from "../../shared/adapters/credentials.ts";
import { failureKindOf } from "../../shared/azure/errors.ts";
import { parseConfig } from "../../shared/config/config.ts";
import { AZURE, configWith, idOf } from "../support/world.ts";

const IP = {
  location: "eastus",
  sku: { name: "Standard" },
  future: 1,
  properties: { publicIPAllocationMethod: "Static" },
};
const azureAt = (resourceManagerEndpoint: string) =>
  parseConfig(JSON.stringify(configWith({ azure: { resourceManagerEndpoint } }))).clusters[0]!.azure;
const faultOf = (call: Promise<unknown>) =>
  call.then(
    () => undefined,
    (error) => error.fault,
  );
let server: Awaited<ReturnType<typeof startArmServer>>;
let cloud: ReturnType<typeof armCloud>;

beforeAll(async () => {
  server = await startArmServer({ latencyMs: 0 });
  seedNetwork(server.simulator, AZURE);
  cloud = armCloud(sdkTransport(azureAt(server.url), fixedToken("t")), azureAt(server.url), Date);
});
afterAll(() => server.close());

test("writes are conditional, keep unknown fields, and lists follow pages", async () => {
  server.simulator.pageSize = 1;
  for (const name of ["a", "b"])
    expect(
      await cloud.poll((await cloud.write(idOf(`publicIPAddresses/${name}`), IP, undefined)).operation!),
    ).toBeUndefined();
  expect(await cloud.list(idOf("publicIPAddresses"))).toMatchObject([{ name: "a", future: 1 }, { name: "b" }]);
  for (const [body, etag] of [
    [IP, undefined],
    [IP, "stale"],
    [undefined, "stale"],
  ] as const) {
    expect((await faultOf(cloud.write(idOf("publicIPAddresses/a"), body, etag))).status).toBe(412);
  }
  expect([
    await cloud.get(idOf("publicIPAddresses/none")),
    await cloud.list(idOf("publicIPAddresses", "grün(1)")),
  ]).toEqual([undefined, []]);
});

test.each([
  [{ refuse: { status: 500 } }, "unavailable"],
  [{ refuse: { status: 429, retryAfter: 1 } }, "throttled"],
  [{ loseReply: true }, "unavailable"],
])("the SDK does not retry %o", async (fault, kind) => {
  const injected = server.simulator.inject({ when: () => true, ...fault });
  expect(failureKindOf(await faultOf(cloud.write(idOf("publicIPAddresses/c"), IP, undefined)))).toBe(kind);
  injected.remove();
  expect(injected.fired).toBe(1);
});

test("a failed operation comes back with its code and request id", async () => {
  server.simulator.inject({ when: () => true, fail: { code: "Nope" }, times: 1 });
  const { operation } = await cloud.write(idOf("publicIPAddresses/d"), IP, undefined);
  expect(await faultOf(cloud.poll(operation!))).toMatchObject({
    type: "operationFailed",
    code: "Nope",
    requestId: expect.any(String),
  });
});

test("the token goes only to the configured endpoint, and a stranger's 404 is not absence", async () => {
  const asked: string[] = [];
  const answers = [
    { status: 200, body: { value: [], nextLink: "https://arm.example.com.evil.example/next" } },
    { status: 404, body: "<html>" },
  ];
  const fake = armCloud(
    async ({ url }) => (asked.push(new URL(url).host), { headers: {}, ...answers.shift()! }),
    azureAt("https://arm.example.com"),
    Date,
  );
  expect((await faultOf(fake.list(idOf("loadBalancers")))).code).toBe("ForeignLink");
  expect(
    (await faultOf(fake.poll({ url: "https://evil.example/op", via: "status", startedAt: 0, pollAt: 0 }))).code,
  ).toBe("ForeignLink");
  expect((await faultOf(fake.get(idOf("loadBalancers/lb")))).code).toBe("Http404");
  expect(asked).toEqual(["arm.example.com", "arm.example.com"]);
});
