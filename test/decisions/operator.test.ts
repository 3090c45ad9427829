import { expect, test } from "vitest";
import { json, render } from "../../cli/commands/terminal.ts";
import { parseConfig } from "../../shared/config/config.ts";
import { html } from "../../shared/operator/page/html.ts";
import { judgeRival } from "../../shared/operator/views/checks.ts";
import { appView, clusterView } from "../../shared/operator/views/cluster.ts";
import { objectsIn, readManifest, withManifests } from "../../shared/operator/views/manifests.ts";
import { putDocument } from "../../shared/state/codec/documents.ts";
import { stateFrom } from "../../shared/state/codec/state.ts";
import { port, service } from "../support/services.ts";
import { configWith } from "../support/world.ts";

const { clusters, timing } = parseConfig(JSON.stringify(configWith()));

test("control characters reach neither a terminal nor its JSON", () => {
  const text = "a\x1b[2J\x9b\u202e\r\nb";
  expect(render([text])).toBe("a\\u001b[2J\\u009b\\u202e b\n");
  expect(json(text)).toMatch(/^[ -~]*\n$/);
  expect(JSON.parse(json(text))).toBe(text);
});

test("the page's template escapes every value but its own results", () => {
  const { markup } = html`<p title="${'"x'}">${["<b>", html`<i>${"&"}</i>`, false, undefined, 0]}</p>`;
  expect(markup).toBe('<p title="&#34;x">&#60;b&#62;<i>&#38;</i>0</p>');
});

test("an app that cannot reach its cluster still counts as running", () => {
  const beat = { at: 0, driftAt: 0, services: 0, pending: 0, failing: 0, oldestPendingSeconds: 0 };
  const beats = [undefined, beat, { ...beat, at: 990_000 }, { ...beat, triedAt: 990_000, trouble: "no answer" }];
  expect(beats.map((one) => appView(one, timing, 1_000_000).state)).toEqual([
    "unseen",
    "silent",
    "running",
    "troubled",
  ]);
});

test("a recreation under way is listed", () => {
  const recreation = { service: "front", uid: "1", fields: ["clusterIP"], type: undefined, askedAt: 0 };
  const { key, fields } = putDocument("set", { uid: "2", recreation, backoffs: {}, repairs: {} }, "foo/events");
  const facts = { config: clusters[0]!, state: stateFrom([{ key, fields, etag: "" }]), now: 0 };
  expect(clusterView({ ...facts, timing }, []).recreations).toMatchObject([
    { service: "foo/front", set: "foo/events", message: expect.stringContaining("clusterIP") },
  ]);
});

test("only recent Events prove that the other controller is on", () => {
  const now = 3_600_000;
  const events = (at: number) => [{ object: "default/web", reason: "EnsuringLoadBalancer", at }];
  const signs = [
    { lease: undefined, events: events(now - 1000) },
    { lease: { holder: "vm", renewedAt: now }, events: events(0) },
    { lease: { holder: "vm", renewedAt: 0 }, events: [] },
  ];
  expect(signs.map((one) => judgeRival(one, now).result)).toEqual(["failed", "warning", "ok"]);
});

test("a manifest keeps the live Service's uid and node ports, and replaces the rest", () => {
  const live = service("web", {
    annotations: { "azure-pip-name": "a" },
    ports: [port(80, "TCP", { nodePort: 30080 })],
  });
  live.metadata.uid = "live";
  const text = JSON.stringify({ kind: "List", items: [service("web", { ports: [port(80), port(443)] })] });
  const [merged] = withManifests(
    [live],
    objectsIn(text, "file").map((object) => readManifest(object, "file", "default")),
  );
  expect(merged?.metadata).toMatchObject({ uid: "live", annotations: undefined });
  expect(merged?.spec.ports?.map(({ nodePort }) => nodePort)).toEqual([30080, 65535]);
});

test("a bad manifest is named with its field", () => {
  const unquoted = service("web", { annotations: { "azure-load-balancer-internal": true as never } });
  expect(() => readManifest(unquoted, "a.yaml", "default")).toThrow(/^a.yaml: Service web: .*internal: must be text/);
  expect(() => objectsIn("a: [", "a.yaml")).toThrow(/^a.yaml: .*line 1/);
});
