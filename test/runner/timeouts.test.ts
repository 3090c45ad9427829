// The transports' timeouts, on the virtual clock, against a local server that takes its time.
import { once } from "node:events";
import { createServer } from "node:http";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { VirtualClock } from "../../sandbox/memory/clock.ts";
import { sdkTransport } from "../../shared/adapters/arm-transport.ts";
import { kubeTransport } from "../../shared/adapters/kube-transport.ts";

afterEach(() => vi.restoreAllMocks());

const credential = { getToken: async () => ({ token: "token", expiresOnTimestamp: Infinity }) };
const GETS = {
  ARM: (url) =>
    sdkTransport(
      { resourceManagerEndpoint: url, subscriptionId: "s" },
      credential,
    )({ method: "GET", url, headers: {} }),
  Kubernetes: (server) =>
    kubeTransport(
      { name: "test", kubernetes: { server } },
      {},
      () => credential,
    )({ method: "GET", path: "/api/v1/nodes" }),
};

async function getAnsweredAfter(get, seconds) {
  const clock = new VirtualClock();
  vi.spyOn(AbortSignal, "timeout").mockImplementation((ms) => {
    const timeout = new AbortController();
    clock.after(ms, () => timeout.abort());
    return timeout.signal;
  });
  const server = createServer((_, response) => {
    response.setHeader("content-type", "application/json");
    void clock.run(seconds * 1000, () => false).then(() => response.end("{}"));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return get(`http://127.0.0.1:${server.address().port}`);
}

test.each(Object.entries(GETS))("%s is heard after 65 s, and given up on within 80 s", async (_, get) => {
  expect(await getAnsweredAfter(get, 65)).toMatchObject({ status: 200 });
  await expect(getAnsweredAfter(get, 80)).rejects.toThrow(/aborted/);
});
