import { expect, test } from "vitest";
import { describeForecast } from "../../cli/commands/plan.ts";
import { render } from "../../cli/commands/terminal.ts";
import { plan } from "../../shared/operator/commands/plan.ts";
import { hasChanges } from "../../shared/operator/views/forecast.ts";
import { readManifest } from "../../shared/operator/views/manifests.ts";
import { INTERNAL, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";
import { operatorOf } from "./world-operator.ts";

const OFFICE = { loadBalancerSourceRanges: ["198.51.100.0/24"] };
const ELSEWHERE = { loadBalancerSourceRanges: ["203.0.113.0/24"] };
const INVALID = { annotations: { "azure-load-balancer-tcp-idle-timeout": "3" } };
const UNREADABLE = { "azure-allowed-ip-ranges": "office" };
const CLOSED = "! CLOSED: default/web will be closed to all sources";
const OPENED = "! OPENED: default/web will be opened to the Internet";

async function preview(live: object | undefined, edit: object, config = {}) {
  const world = new TestWorld(config);
  await (live ? world.apply(service("web", { ...live })) : world.settle());
  const forecast = await plan(...operatorOf(world), [readManifest(service("web", { ...edit }), "file", "default")]);
  return { forecast, text: render(describeForecast(forecast)) };
}

test.each([
  ["a refused edit that replaces the range", OFFICE, { ...ELSEWHERE, ...INVALID }, CLOSED],
  ["an unreadable range", {}, { annotations: UNREADABLE }, CLOSED],
  ["an unreadable internal range", { annotations: INTERNAL }, { annotations: { ...INTERNAL, ...UNREADABLE } }, CLOSED],
  ["ranges of the other family only", OFFICE, { loadBalancerSourceRanges: ["2001:db8::/32"] }, CLOSED],
  [
    "a misspelt range annotation",
    { annotations: { "azure-allowed-ip-ranges": "203.0.113.0/24" } },
    { annotations: { "azure-allowed-ip-range": "203.0.113.0/24" } },
    OPENED,
  ],
  ["a range of every address", OFFICE, { loadBalancerSourceRanges: ["0.0.0.0/0"] }, OPENED],
  ["the Internet tag", OFFICE, { annotations: { "azure-allowed-service-tags": "internet" } }, OPENED],
  ["a flip to public", { annotations: INTERNAL }, {}, OPENED],
])("plan says to take care of %s", async (_, live, edit, line) => {
  expect((await preview(live, edit)).text.split("Take care")[1]).toContain(line);
});

test.each([
  ["a new public Service", undefined, {}],
  ["a replaced range", OFFICE, ELSEWHERE],
  ["a refused edit that keeps the range", OFFICE, { ...OFFICE, ...INVALID }],
  ["a refused edit that drops the range", OFFICE, INVALID],
  ["a flip to internal", {}, { annotations: INTERNAL }],
  ["an internal Service that drops its range", { ...OFFICE, annotations: INTERNAL }, { annotations: INTERNAL }],
  ["a Service that stops being a LoadBalancer", {}, { type: "ClusterIP" }],
  ["unmanaged security rules", { annotations: INTERNAL }, OFFICE, { securityRules: "unmanaged" }],
])("plan neither opens nor closes %s", async (_, live, edit, config = {}) => {
  expect((await preview(live, edit, config)).forecast.access).toEqual([]);
});

test("plan warns of a misspelt annotation, once", async () => {
  const { text, forecast } = await preview(undefined, { annotations: { "azure-load-balancer-interal": "true" } });
  expect(text).toMatch(/Warnings\n +Service default\/web: .*did you mean \S+azure-load-balancer-internal\?/);
  expect(forecast.warnings).toHaveLength(1);
});

test("plan warns of a class that is nearly Berth's, which is no change", async () => {
  const { text, forecast } = await preview(undefined, { loadBalancerClass: "berth.dev/Azure" });
  expect(text).toMatch(/Warnings\n +Service default\/web: .*"berth.dev\/Azure".*the class berth.dev\/azure/);
  expect(hasChanges(forecast)).toBe(false);
});

test("plan drops a warning that the manifest corrects", async () => {
  const { forecast } = await preview({ annotations: { "azure-load-balancer-interal": "true" } }, {});
  expect(forecast.warnings).toEqual([]);
});
