import { expect, test } from "vitest";
import { service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

const TAGS = " a = b ,first= nULL , last =Null ";

test.each([
  ["an annotation", {}, { "azure-pip-tags": TAGS }],
  ["tags", { tags: TAGS }, {}],
  ["tagsMap", { tagsMap: { a: "b", first: " nULL ", last: "Null " } }, {}],
])("a tag value that reads null keeps its spaces in %s", async (_, azure, annotations) => {
  const world = new TestWorld({ azure });
  await world.apply(service("web", { annotations }));
  expect(world.arm.peek("publicIPAddresses")[0]!.tags).toMatchObject({ a: "b", first: " nULL ", last: "Null " });
});
