import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { PAGE_POLICY } from "../../shared/operator/page/document.ts";
import { renderPage } from "../../shared/operator/page/page.ts";
import { addressesOf, INTERNAL, reasonIs, serve, service } from "../support/services.ts";
import { sharedStack } from "../support/stack.ts";

const MARKUP = `<img src=x onerror="document.title='run'"></script><b>bold</b>`;
const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
  .find((path) => existsSync(path));

let url: string;
let address: string;

beforeAll(async () => {
  const stack = await sharedStack();
  await stack.reset({ config: { timing: { backoffBaseSeconds: 250 } } });
  const { kube, arm } = stack;
  const [web] = await Promise.all([serve(kube, service("web")), serve(kube, service("db", { annotations: INTERNAL }))]);
  arm.inject({
    when: ({ kind, type }) => kind === "write" && type === "publicIPAddresses",
    refuse: { status: 400, code: "PublicIPCountLimitReached", message: MARKUP },
  });
  await reasonIs(kube, await kube.apply(service("zoo")), "AzureRejected");
  url = stack.sandbox().status;
  address = addressesOf(web)[0]!;
});

async function view(): Promise<any> {
  return (await fetch(`${url}&format=json`)).json();
}

test("the status function needs its key, only reads, and answers in JSON on request", async () => {
  const { origin, pathname, searchParams } = new URL(url);
  expect((await fetch(origin + pathname)).status).toBe(401);
  expect((await fetch(url, { method: "POST" })).ok).toBe(false);
  expect((await fetch(`${url}&format=xml`)).status).toBe(400);
  const negotiated: any = await (await fetch(url, { headers: { accept: "application/json" } })).json();
  expect(negotiated.clusters[0].services).toEqual((await view()).clusters[0].services);
  expect(negotiated.clusters[0].services[0]).toMatchObject({
    name: "default/zoo",
    failure: { azure: { text: MARKUP } },
  });

  const explained: any = await (await fetch(`${url}&service=default/web&format=json`)).json();
  expect(explained.path.ports).toMatchObject([{ address, port: "TCP 80" }]);

  const page = await fetch(url);
  expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'/);
  expect(page.headers.get("referrer-policy")).toBe("no-referrer");
  expect(await page.text()).not.toContain(searchParams.get("code"));
});

if (executablePath === undefined) {
  process.stderr.write("\nLEFT OUT: the status page was not tested in a browser, since no chromium is on PATH.\n");
} else {
  test("in Chromium, markup stays text and the filter works, with 3 Services and with 300", async () => {
    const browser = await chromium.launch({ executablePath });
    try {
      const page = await browser.newPage();
      const complaints: string[] = [];
      const requests: string[] = [];
      page.on("console", (message) => complaints.push(message.text()));
      page.on("pageerror", (error) => complaints.push(error.message));
      page.on("request", (request) => requests.push(request.url()));
      const shown = () => page.locator("tbody:visible th").allInnerTexts();

      await page.goto(url);
      expect(await shown()).toEqual(["default/zoo", "default/db", "default/web"]);
      await page.getByText("Azure's answer").click();
      expect(await page.locator("details code").innerText()).toContain(MARKUP);
      expect([await page.locator("main :is(img, b)").count(), await page.title()]).toEqual([0, "Berth: 1 failing"]);
      expect(await page.getByRole("img", { name: "kubernetes: 3 of 300 rules" }).count()).toBe(1);
      expect(requests).toEqual([url]);

      await page.getByRole("link", { name: "default/web", exact: true }).click();
      await page.getByRole("heading", { name: `${address}, TCP 80` }).waitFor();
      expect(await page.locator(".path .state").allInnerTexts()).toEqual(["ok", "ok", "configured", "ok", "ok"]);
      await page.getByRole("link", { name: "All Services" }).click();
      await page.waitForURL(url);

      await page.getByRole("searchbox").fill(address);
      await page.reload();
      expect(await shown()).toEqual(["default/web"]);
      await page.getByRole("button", { name: "1 failing" }).click();
      expect(await page.getByText("No Service matches").isVisible()).toBe(true);

      const large = await view();
      const [failing, ready] = large.clusters[0].services;
      large.clusters[0].services = [
        failing,
        ...Array.from({ length: 299 }, (_, i) => ({ ...ready, name: `${"n".repeat(63)}/service-${i}` })),
      ];
      const headers = { "content-type": "text/html", "content-security-policy": PAGE_POLICY };
      await page.route("**/large", (route) => route.fulfill({ headers, body: renderPage(large) }));
      await page.setViewportSize({ width: 390, height: 800 });
      await page.goto(new URL("large", url).href);
      expect(await shown()).toHaveLength(300);
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(390);
      await page.getByRole("searchbox").fill("READY service-29");
      expect(await shown()).toHaveLength(10);
      expect(complaints).toEqual([]);
    } finally {
      await browser.close();
    }
  });
}
