import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PAGE, withTable } from "../scripts/annotations-page.ts";
import { REASONS } from "../shared/azure/failure.ts";
import { AZURE_KEYS } from "../shared/config/schema.ts";
import { PROBLEM_KINDS } from "../shared/health/problem.ts";

const read = (path: string | URL) => readFileSync(path, "utf8");
const PAGES = [
  "README.md",
  ...readdirSync("docs")
    .filter((file) => file.endsWith(".md"))
    .map((file) => `docs/${file}`),
];

test("the annotation table is the one that Berth parses by", () => expect(read(PAGE)).toBe(withTable(read(PAGE))));

test("every reason and every azure key is documented", () => {
  expect(REASONS.filter((reason) => !read("docs/troubleshooting.md").includes(`| \`${reason}\``))).toEqual([]);
  expect(AZURE_KEYS.filter((key) => !read("docs/configuration.md").includes(`\`${key}\``))).toEqual([]);
});

test("every kind of problem is documented", () => {
  const section = /^## Problems$(.*?)^## /ms.exec(read("docs/troubleshooting.md"))![1]!;
  expect(PROBLEM_KINDS.filter((kind) => !section.includes(`| \`${kind}\``))).toEqual([]);
});

test.each(PAGES)("the links and example paths in %s lead somewhere", (page) => {
  const anchorsOf = (path: string) =>
    [...read(path).matchAll(/^#+ (.+)/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  for (const [link, file, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)) {
    const target = file ? join(dirname(page), file) : page;
    expect(existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)), link).toBe(true);
  }
  for (const [path] of read(page).matchAll(/\bexamples\/[\w./-]*[\w/]/g)) expect(existsSync(path), path).toBe(true);
});
