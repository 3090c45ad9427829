import { describe, expect, test } from "vitest";
import { digestNamespace, digestNode, digestServiceSet, digestSlice, changedKeys } from "../../cli/relay/digests.ts";
import { subjectOf } from "../../cli/relay/objects.ts";
import { digestService, changedServiceKeys } from "../../cli/relay/service-digest.ts";

function edited(object, edit) {
  const copy = structuredClone(object);
  copy.metadata.resourceVersion = `${object.metadata.resourceVersion}1`;
  edit(copy);
  return copy;
}

describe("Services", () => {
  const WEB = "Service/shop/web";
  const SET = "ServiceSet/shop/events";
  const owner = { apiVersion: "berth.dev/v1alpha1", kind: "ServiceSet", name: "events", controller: true };
  const ingressFields = { "f:loadBalancer": { "f:ingress": {} } };
  const conditionFields = { "f:conditions": { 'k:{"type":"LoadBalancerReady"}': { "f:status": {} } } };
  const fresh = {
    metadata: {
      namespace: "shop",
      name: "web",
      uid: "1",
      resourceVersion: "1",
      managedFields: [{ manager: "kubectl" }],
    },
    spec: { type: "LoadBalancer" },
    status: { loadBalancer: {} },
  };
  const serve = (manager, subresource) => (it) => {
    it.metadata.finalizers = ["berth.dev/cleanup"];
    it.status.loadBalancer = { ingress: [{ ip: "192.0.2.1" }] };
    it.status.conditions = [{ type: "LoadBalancerReady", status: "True" }];
    const fieldsV1 = {
      "f:metadata": { "f:finalizers": { 'v:"berth.dev/cleanup"': {} } },
      "f:status": { ...ingressFields, ...conditionFields },
    };
    it.metadata.managedFields.push({ manager, subresource, fieldsV1 });
  };
  const served = edited(fresh, serve("berth", "status"));
  const plain = edited(fresh, (it) => (it.spec.type = "ClusterIP"));
  const between = (before, after) =>
    changedServiceKeys(before && digestService(before), after && digestService(after)).map(subjectOf);

  test("only what is or was a LoadBalancer, or has a finalizer of Berth's, is news", () => {
    const held = (name) => edited(plain, (it) => (it.metadata.finalizers = [name]));
    expect(between(undefined, fresh)).toEqual([WEB]);
    expect(between(fresh, plain)).toEqual([WEB]);
    expect(between(fresh, undefined)).toEqual([WEB]);
    expect(between(undefined, held("berth.dev/cleanup"))).toEqual([WEB]);
    expect(between(held("service.kubernetes.io/load-balancer-cleanup"), undefined)).toEqual([WEB]);
    expect(between(undefined, plain)).toEqual([]);
    expect(between(held("example.com/other"), undefined)).toEqual([]);
    expect(between(fresh, fresh)).toEqual([]);
  });

  test("a declared Service wakes its set, whatever its type", () => {
    const owned = (base, change = {}) =>
      edited(base, (it) => (it.metadata.ownerReferences = [{ ...owner, ...change }]));
    expect(between(undefined, owned(fresh))).toEqual([WEB, SET]);
    expect(between(owned(plain), undefined)).toEqual([SET]);
    expect(between(owned(plain), owned(plain, { name: "next" }))).toEqual([SET, "ServiceSet/shop/next"]);
    expect(between(undefined, owned(plain, { controller: false }))).toEqual([]);
    expect(between(undefined, owned(plain, { apiVersion: "example.com/v1" }))).toEqual([]);
  });

  test("Berth's own writes are not news", () => {
    expect(between(fresh, served)).toEqual([]);
    expect(
      between(
        served,
        edited(served, (it) => (it.status.conditions[0].status = "False")),
      ),
    ).toEqual([]);
    expect(
      between(
        served,
        edited(served, (it) => (it.status.loadBalancer.ingress[0].ip = "192.0.2.2")),
      ),
    ).toEqual([]);
  });

  test("the same write by another manager, or by none on record, is news", () => {
    expect(between(fresh, edited(fresh, serve("other", "status")))).toEqual([WEB]);
    expect(between(fresh, edited(fresh, serve("berth", undefined)))).toEqual([WEB]);
    const unrecorded = (base) => edited(base, (it) => delete it.metadata.managedFields);
    expect(between(unrecorded(fresh), unrecorded(served))).toEqual([WEB]);
  });

  test.each<[string, (it: any) => unknown]>([
    ["spec", (it) => (it.spec.ports = [{ port: 80 }])],
    ["labels", (it) => (it.metadata.labels = { a: "b" })],
    ["annotations", (it) => (it.metadata.annotations = { "berth.dev/retry": "1" })],
    ["uid", (it) => (it.metadata.uid = "2")],
    ["deletionTimestamp", (it) => (it.metadata.deletionTimestamp = "2026-01-01T00:00:00Z")],
    ["a finalizer removed", (it) => (it.metadata.finalizers = [])],
    ["the address removed", (it) => (it.status.loadBalancer = {})],
    ["the condition removed", (it) => (it.status.conditions = [])],
    ["another manager's record", (it) => it.metadata.managedFields.push({ manager: "other" })],
  ])("a change of %s is news, even beside a write of Berth's", (_, edit) => {
    const both = edited(served, (it) => {
      it.status.conditions[0].status = "False";
      edit(it);
    });
    expect(between(served, both)).toEqual([WEB]);
  });

  test("another manager's second edit within a second, which leaves its record as it was, is news", () => {
    const shared = edited(served, (it) =>
      it.metadata.managedFields.push({ manager: "other", fieldsV1: { "f:status": ingressFields } }),
    );
    expect(
      between(
        shared,
        edited(shared, (it) => (it.status.loadBalancer.ingress[0].ip = "192.0.2.9")),
      ),
    ).toEqual([WEB]);
  });

  test("a new version with no difference to show may hide an edit and its undoing", () => {
    expect(
      between(
        served,
        edited(served, () => {}),
      ),
    ).toEqual([WEB]);
  });

  test("a terminating Service is news when it goes, even if Berth let go of it before", () => {
    const released = edited(plain, (it) => (it.metadata.deletionTimestamp = "2026-01-01T00:00:00Z"));
    expect(changedServiceKeys(digestService(released, digestService(served)), undefined).map(subjectOf)).toEqual([WEB]);
  });
});

describe("other kinds", () => {
  const digests = { Node: digestNode, Namespace: digestNamespace, ServiceSet: digestServiceSet, Slice: digestSlice };
  const object = {
    metadata: { name: "a", labels: { "kubernetes.io/service-name": "web" } },
    spec: {},
    status: {},
    endpoints: [{ nodeName: "x" }, { nodeName: "y" }],
  };

  test.each<[string, string, boolean, (it: any) => unknown]>([
    ["Node", "labels", true, (it) => (it.metadata.labels.a = "b")],
    ["Node", "addresses", true, (it) => (it.status.addresses = [{ address: "10.0.0.1" }])],
    ["Node", "taints", true, (it) => (it.spec.taints = [{ key: "a" }])],
    ["Node", "providerID", true, (it) => (it.spec.providerID = "azure:///a")],
    ["Node", "deletion", true, (it) => (it.metadata.deletionTimestamp = "now")],
    ["Node", "conditions", false, (it) => (it.status.conditions = [{ type: "Ready" }])],
    ["Node", "cordon", true, (it) => (it.spec.unschedulable = true)],
    [
      "Node",
      "spot eviction",
      true,
      (it) => (it.status.conditions = [{ type: "VMEventScheduled", status: "True", message: "Preempt Scheduled" }]),
    ],
    [
      "Node",
      "freeze",
      false,
      (it) => (it.status.conditions = [{ type: "VMEventScheduled", status: "True", message: "Freeze Scheduled" }]),
    ],
    ["Namespace", "labels", true, (it) => (it.metadata.labels.a = "b")],
    ["Namespace", "annotations", false, (it) => (it.metadata.annotations = { a: "b" })],
    ["ServiceSet", "generation", true, (it) => (it.metadata.generation = 2)],
    ["ServiceSet", "annotations", true, (it) => (it.metadata.annotations = { a: "b" })],
    ["ServiceSet", "deletion", true, (it) => (it.metadata.deletionTimestamp = "now")],
    ["ServiceSet", "status", false, (it) => (it.status.conditions = [{ type: "Ready" }])],
    ["Slice", "nodes", true, (it) => (it.endpoints = null)],
    ["Slice", "readiness", true, (it) => (it.endpoints[0].conditions = { ready: false })],
    ["Slice", "pods on the same nodes", false, (it) => it.endpoints.unshift({ nodeName: "y" }, {})],
  ])("%s: a change of %s is news: %s", (kind, _, isNews, edit) => {
    expect(changedKeys(digests[kind](object), digests[kind](edited(object, edit)))).toHaveLength(isNews ? 1 : 0);
  });

  test("a slice that comes, goes or changes hands names its Services", () => {
    const slice = digestSlice(object);
    const moved = digestSlice(edited(object, (it) => (it.metadata.labels["kubernetes.io/service-name"] = "api")));
    const names = [changedKeys(undefined, slice), changedKeys(slice, undefined), changedKeys(slice, moved)].map(
      (keys) => keys.map((key) => key.name),
    );
    expect(names).toEqual([["web"], ["web"], ["web", "api"]]);
  });
});
