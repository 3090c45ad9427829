// Controls and direction marks in a user's text are shown as escapes.
import { expect, test, vi } from "vitest";
import { createLog } from "../../shared/adapters/log.ts";
import { setEventsOf, setStatusOf } from "../../shared/service-set/status.ts";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const RAW = "a\u009b\u202eb";
const SHOWN = "a\\u009b\\u202eb";

test("in a Service's condition, Events and record", async () => {
  const world = new TestWorld();
  await world.apply(service("web", { annotations: { "azure-load-balancer-internal": RAW } }));
  expect(world.says("web")).toContain(SHOWN);
  expect(world.events("web", "SyncLoadBalancerFailed")[0]!.message).toContain(SHOWN);
  expect(world.state().services.get("default/web")!.claim.problem!.message).toContain(SHOWN);
});

test("in a ServiceSet's status, where half a surrogate pair would never be read back the same", () => {
  const members = [{ name: "web", state: "WriteFailed" as const, message: `${RAW}\ud83d` }];
  const status = setStatusOf({ metadata: {} } as any, [], members, 0);
  expect(status.conditions![0]!.message).toBe(`Service web: ${SHOWN}\\ud83d`);
  expect(status.services![0]!.message).toBe(`${SHOWN}\\ud83d`);
  expect(setEventsOf({ metadata: {}, status } as any, [], members)).toEqual([]);
});

test("in the log", () => {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  createLog().warn({ error: RAW }, RAW);
  const line = String(write.mock.calls[0]![0]);
  write.mockRestore();
  expect(line).toContain(`"error":"${SHOWN}","msg":"${SHOWN}"}\n`);
});
