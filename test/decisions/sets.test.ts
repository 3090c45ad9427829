import { describe, expect, test } from "vitest";
import { differences, immutableChanges, manifestOf } from "../../shared/service-set/manifest.ts";
import { blankSetState, namesOf, needOf, setFactsOf } from "../../shared/service-set/plan.ts";
import { render } from "../../shared/service-set/render.ts";
import { refusalText } from "../../shared/service-set/status.ts";

const setOf = (spec: any): any => ({ metadata: { name: "shop", namespace: "foo", uid: "set" }, spec });
const rendered = (spec: any, name = "web"): any => render(setOf(spec)).services.get(name);
const desired = (spec: any, live?: any) => manifestOf(setOf({}), "web", { spec }, live);
/** The Service that applying `spec` made, with what the server added. */
function liveOf(spec: any, added = {}): any {
  const { metadata, spec: stated } = desired(spec);
  return {
    metadata: { ...metadata, uid: "one" },
    spec: { clusterIP: "10.0.0.1", ipFamilies: ["IPv4"], ...stated, ...added },
  };
}
const LB = { type: "LoadBalancer" };
const templates = [
  { name: "a", spec: LB },
  { name: "b", spec: LB },
];

describe("rendering", () => {
  test("expands macros in names, labels, annotations and selectors, and leaves other braces in annotations", () => {
    const defaults = {
      metadata: { labels: { "{set}": "{index}" }, annotations: { note: '{"in":"{namespace}"}' } },
      spec: { selector: { pod: "{set}-{index}" } },
    };
    const { services } = render(
      setOf({
        defaults,
        services: [
          { name: "{namespace}-{index}", count: 2 },
          { name: "none", count: 0 },
        ],
      }),
    );
    expect([...services.keys()]).toEqual(["foo-0", "foo-1"]);
    expect((services.get("foo-1") as any).rendered).toEqual({
      metadata: { labels: { shop: "1" }, annotations: { note: '{"in":"foo"}' } },
      spec: { selector: { pod: "shop-1" } },
    });
  });

  test("a template beats the defaults, and a LoadBalancer does not inherit None", () => {
    const defaults = {
      metadata: { labels: { a: "1", b: "1" } },
      spec: { type: "ClusterIP", clusterIP: "None", selector: { app: "x" }, ports: [{ port: 80 }] },
    };
    const template = { name: "a", metadata: { labels: { b: "2" } }, spec: { ...LB, selector: {} } };
    expect(rendered({ defaults, templates: [template], services: [{ name: "web", template: "a" }] }).rendered).toEqual({
      metadata: { labels: { a: "1", b: "2" } },
      spec: { ...LB, ports: [{ port: 80, protocol: "TCP", targetPort: 80 }] },
    });
  });

  test("an entry with a template beats one without, in either order", () => {
    const entries = [{ name: "web" }, { name: "web", template: "a" }];
    for (const services of [entries, entries.toReversed()])
      expect(rendered({ templates, services })).toMatchObject({
        rendered: { spec: LB },
        warning: expect.stringContaining('"a"'),
      });
  });

  test.each([
    [
      [
        { name: "web", template: "a" },
        { name: "web", template: "b" },
      ],
      "NameConflict",
      '"a" and "b"',
    ],
    [[{ name: "web", template: "c" }, { name: "web" }], "RenderError", 'no template "c"'],
    [[{ name: "web", count: 2 }], "RenderError", "{index}"],
    [[{ name: "web", template: "typo" }], "RenderError", "{sett}"],
  ])("%j is an error for that name alone", (services, state, text) => {
    const typo = { name: "typo", spec: { selector: { app: "{sett}" } } };
    expect(rendered({ templates: [...templates, typo], services }).status).toEqual({
      state,
      message: expect.stringContaining(text),
    });
  });

  test("a set that is too large renders nothing", () => {
    const services = ["a", "b"].map((name) => ({ name: `${name}{index}`, count: 101 }));
    expect(render(setOf({ services }))).toEqual({ services: new Map(), errors: [expect.stringContaining("202")] });
  });
});

describe("a change", () => {
  const classed = { ...LB, loadBalancerClass: "berth.dev/azure" };
  const local = { ...LB, externalTrafficPolicy: "Local" };
  const headless = { type: "ClusterIP", clusterIP: "None" };
  test.each<[string, object, object, string?]>([
    ["to ClusterIP", classed, { ...classed, type: "ClusterIP" }],
    ["to a LoadBalancer with a class", { type: "ClusterIP" }, classed],
    ["to no type at all", classed, {}],
    ["from headless to ExternalName", headless, { type: "ExternalName" }],
    ["to an unpinned cluster IP", { clusterIP: "10.0.0.9" }, {}],
    ["to a second family", {}, { ipFamilies: ["IPv4", "IPv6"] }],
    ["to Local with a pinned health check", LB, { ...local, healthCheckNodePort: 30001 }],
    ["to a class", LB, classed, "loadBalancerClass"],
    ["to no class", classed, LB, "loadBalancerClass"],
    ["from headless to LoadBalancer", headless, LB, "clusterIP"],
    ["from headless to an address", headless, { type: "ClusterIP" }, "clusterIP"],
    ["to headless", LB, headless, "clusterIP"],
    ["of the first family", {}, { ipFamilies: ["IPv6"] }, "ipFamilies"],
    [
      "of the health check port",
      { ...local, healthCheckNodePort: 30001 },
      { ...local, healthCheckNodePort: 30002 },
      "healthCheckNodePort",
    ],
  ])("%s is recreated only for an immutable field", (_, before, after, field) => {
    const live = liveOf(before);
    expect(immutableChanges(live, desired(after, live))).toEqual(field ? [`spec.${field}`] : []);
  });

  test("F19: what the server or a webhook added is no difference", () => {
    const spec = { ...local, publishNotReadyAddresses: false, ports: [{ port: 80 }] };
    const live = liveOf(spec, {
      ...classed,
      publishNotReadyAddresses: undefined,
      healthCheckNodePort: 30001,
      ports: [{ port: 80, protocol: "TCP", nodePort: 30002 }],
    });
    expect([differences(live, desired(spec, live)), immutableChanges(live, desired(spec, live))]).toEqual([[], []]);
  });

  test("that states no type keeps the live one", () => {
    expect(desired({}, liveOf(classed)).spec).toEqual(classed);
    expect(manifestOf(setOf({}), "web", {}, undefined, "NodePort").spec.type).toBe("NodePort");
  });
});

test("a misspelt name neither prunes its Service nor lets the default entry take it over", () => {
  for (const rest of [[], [{ name: "web" }]]) {
    const set = setOf({
      defaults: { spec: { type: "ClusterIP" } },
      templates,
      services: [{ name: "{web}", template: "a" }, ...rest],
    });
    const facts = setFactsOf(set, [liveOf(LB)], { finalizer: "berth.dev/cleanup" });
    expect(namesOf(facts).map((name) => needOf(facts, blankSetState("set"), name))).toMatchObject([
      { do: "nothing", status: { state: "Pending" } },
    ]);
  }
});

test("a refusal reads the same while its cause is the same", () => {
  expect(refusalText("the update", 500, "at 10:01", undefined)).toBe(
    refusalText("the update", 503, "at 10:02", undefined),
  );
  const message = refusalText("the update", 403, "denied, request 1", undefined);
  expect(refusalText("the update", 403, "denied, request 2", { code: 403, failure: { message } } as any)).toBe(message);
});
