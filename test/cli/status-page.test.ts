// The status page's problems, links and Service pages.
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { answerStatus, readExplanation, readStatus } from "../../shared/operator/commands/inspect.ts";
import { renderPage } from "../../shared/operator/page/page.ts";
import { portalLinks } from "../../shared/operator/views/portal.ts";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";
import { operatorOf } from "./world-operator.ts";

const MARKUP = `<img src=x onerror="x">`;

async function serving(options = {}) {
  const world = new TestWorld();
  await world.apply(service("web", options));
  return operatorOf(world)[0];
}

const ask = (operator, query) => answerStatus(operator, { format: null, accept: null, ...query });

async function pageWith(problems) {
  const view = await readStatus(await serving());
  const base = { kind: "ResourceFailing", severity: "warning", owner: "platform", message: "m", fix: "f" };
  view.clusters[0].problems = problems.map((problem) => ({ ...base, since: view.at, ...problem }));
  return renderPage(view);
}

test("problems stand above the summary, the platform's and the critical first, and nothing looks healthy", async () => {
  const page = await pageWith([
    { subject: "Service shop/typo", owner: "tenant", severity: "critical" },
    { subject: "mild one", message: MARKUP, fix: MARKUP },
    { subject: "grave one", severity: "critical" },
  ]);
  expect(page).toMatch(/grave one[^]*mild one[^]*problems tenant[^]*service=shop%2Ftypo[^]*<nav/);
  expect(page).toMatch("<title>Berth: 3 problems");
  expect(page).not.toMatch(/<img|state ready">heartbeat/);
});

test("a long list of problems is folded and bounded", async () => {
  const page = await pageWith(Array.from({ length: 3000 }, (_, i) => ({ subject: `pool ${i}` })));
  const articles = (text) => text.match(/<article/g).length;
  expect([articles(page.split("<details")[0]), articles(page)]).toEqual([4, 104]);
  expect(page).toMatch("2996 more");
});

test("the version is on the page and in its JSON", async () => {
  const operator = await serving();
  expect((await ask(operator, {})).body).toMatch(`Berth ${manifest.version}`);
  expect(JSON.parse((await ask(operator, { format: "json" })).body).version).toBe(manifest.version);
});

test("a Service's page is its explanation, with its owner's text as text", async () => {
  const operator = await serving({
    annotations: {
      "azure-load-balancer-health-probe-request-path": "/<b>",
      "azure-load-balancer-health-probe-protocol": "http",
    },
  });
  const { body } = await ask(operator, { service: "default/web" });
  expect(body).toMatch(/Path of a packet[^]*HTTP \/&#60;b&#62;/);
  const json = await ask(operator, { service: "default/web", cluster: "test", format: "json" });
  expect(JSON.parse(json.body)).toEqual(await readExplanation(operator, operator.clusters[0], "default/web"));
});

test.each([
  [{ service: "web" }, 400, "namespace/name"],
  [{ service: "default/../nodes" }, 400, "namespace/name"],
  [{ service: "default/web", cluster: "other" }, 400, "one of: test"],
  [{ service: "shop/web" }, 404, "Did you mean default/web?"],
])("%o is answered with %i", async (query, status, text) => {
  expect(await ask(await serving(), query)).toMatchObject({ status, body: expect.stringContaining(text) });
});

test.each([
  [{}, "https://portal.azure.com"],
  [{ cloud: "AzureChinaCloud" }, "https://portal.azure.cn"],
  [{ cloud: "AzureUSGovernment" }, "https://portal.azure.us"],
  [{ resourceManagerEndpoint: "https://arm.example" }, undefined],
])("with %o, links go to %s", (azure, portal) => {
  const [config] = new TestWorld({ azure: { resourceManagerEndpoint: undefined, ...azure } }).config.clusters;
  const links = portalLinks(config, ["lb1"], ["grün/ip"]);
  expect(links.map(({ url }) => new URL(url).origin)).toEqual(portal ? [portal, portal, portal] : []);
  expect(links[1]?.url.split("resourceGroups/")[1]).toBe(
    portal && "gr%C3%BCn/providers/Microsoft.Network/publicIPAddresses/ip",
  );
});
