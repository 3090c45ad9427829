// A ServiceSet whose list of Services is behind the cluster.
import { expect, test } from "vitest";
import { port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

test("a Service is not created while its namesake is being deleted, although the list omits that one", async () => {
  const world = new TestWorld();
  const { sets } = world.cluster;
  const setFinalizers = (finalizers: string[]) =>
    world.cluster.store({ ...world.live("web"), metadata: { ...world.live("web").metadata, finalizers } });
  await world.apply(service("web", { type: "ClusterIP" }));
  setFinalizers(["example.com/slow"]);
  await world.delete("web");

  world.intercept = ({ method }) => (method === "listServices" ? { answer: [] } : undefined);
  sets.applySet({
    metadata: { name: "shop" },
    spec: {
      templates: [{ name: "front", spec: { type: "LoadBalancer", ports: [port(80)] } }],
      services: [{ name: "web", template: "front" }],
    },
  });
  await world.settle();
  expect(sets.earlyCreates).toBe(0);

  world.intercept = undefined;
  setFinalizers([]);
  await world.until(() => world.place("web"), 120);
});
