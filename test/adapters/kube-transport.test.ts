import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { EXAMPLE_NETWORK } from "../../sandbox/arm/seed.ts";
import { kubeTransport } from "../../shared/adapters/kube-transport.ts";
import { parseConfig } from "../../shared/config/config.ts";

const AZURE = EXAMPLE_NETWORK;
const GET = { method: "GET", path: "/api" } as const;

/** Accepts one token at a time, and quotes any other in its refusal, as a careless proxy would. */
async function apiServer(token: string) {
  const state = { token, url: "", requests: 0 };
  const server = createServer(({ headers: { authorization } }, response) => {
    state.requests++;
    if (authorization !== `Bearer ${state.token}`) response.writeHead(401).end(`Refused: ${authorization}`);
    else response.writeHead(200, { "content-type": "application/json" }).end('{"kind":"APIVersions"}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(state, { url: `http://127.0.0.1:${(server.address() as any).port}` });
}

function connect(kubernetes: object, { settings = {}, getToken = (): any => expect.unreachable() }: any) {
  const [config] = parseConfig(JSON.stringify({ clusters: [{ name: "prod", kubernetes, azure: AZURE }] })).clusters;
  return kubeTransport(config!, settings, () => ({ getToken }));
}

function kubeconfig(server: string, token: string) {
  return JSON.stringify({
    clusters: [{ name: "c", cluster: { server, "insecure-skip-tls-verify": true } }],
    users: [{ name: "u", user: { token } }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  });
}

test("Entra ID: a renewed token is used from the next request, and a refused one is not repeated", async () => {
  const server = await apiServer("first-token");
  const scopes: string[] = [];
  let token = "first-token";
  const send = connect({ server: server.url }, { getToken: async (scope: string) => (scopes.push(scope), { token }) });
  expect(await send(GET)).toEqual({ status: 200, body: { kind: "APIVersions" } });

  server.token = "second-token";
  expect(await send(GET)).toEqual({ status: 401, body: { message: "Refused: Bearer [token]" } });

  token = "second-token";
  expect((await send(GET)).status).toBe(200);
  expect(new Set(scopes)).toEqual(new Set(["6dae42f8-4368-4678-94ff-3960e28e3630/.default"]));
});

test("Entra ID: without a token nothing is sent, and the next request asks again", async () => {
  const server = await apiServer("token");
  const answers = [
    () => Promise.reject(new Error("identity not found")),
    async () => null,
    async () => ({ token: "token" }),
  ];
  const send = connect({ server: server.url }, { getToken: () => answers.shift()!() });

  await expect(send(GET)).rejects.toThrow("Cluster prod cannot be reached: identity not found");
  await expect(send(GET)).rejects.toThrow("Entra ID gave no token");
  expect(server.requests).toBe(0);
  expect((await send(GET)).status).toBe(200);
});

test("a kubeconfig from a setting signs in by itself, and its token is not repeated either", async () => {
  const server = await apiServer("account-token");
  const send = connect({ kubeconfigSetting: "EDGE" }, { settings: { EDGE: kubeconfig(server.url, "account-token") } });
  expect((await send(GET)).status).toBe(200);

  server.token = "another";
  expect(await send(GET)).toEqual({ status: 401, body: { message: "Refused: Bearer [token]" } });
});

test.each([
  ["", "the setting EDGE is empty"],
  ["@Microsoft.KeyVault(VaultName=safe;SecretName=edge)", "the Key Vault reference in EDGE was not resolved"],
  ["users: [{ token: hunter2", "the setting EDGE does not hold a kubeconfig"],
  [kubeconfig("ftp://127.0.0.1", "hunter2"), "has no current context with an https server"],
])("a bad setting is named, never quoted (%#)", async (EDGE, cause) => {
  const error = await connect({ kubeconfigSetting: "EDGE" }, { settings: { EDGE } })(GET).catch(String);
  expect(error).toContain(cause);
  expect(error).not.toContain("hunter2");
});
