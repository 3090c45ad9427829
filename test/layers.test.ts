import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

/** The parts of shared/, lowest first. Each may import only those before it. */
const LAYERS = `util kubernetes config azure annotations state ports.ts runner rollout nodes writer resources placement
  service service-set health recovery controller operator adapters app.ts`.split(/\s+/);

/** The files that may do I/O: steps, the driver, the runner and its triggers, adapters and commands. */
const DOES_IO =
  /\/step(-[\w-]+)?\.ts$|^shared\/(writer\/driver|runner\/(?!backoff)|controller\/(controller|steps)|adapters\/|operator\/commands\/|ports\.ts|app\.ts)/;

const sources = new Map(
  ["shared", "functions", "cli", "sandbox", "scripts", "test"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((file) => join(folder, String(file))))
    .filter((file) => /\.(ts|mjs)$/.test(file))
    .map((file) => [file, readFileSync(file, "utf8")]),
);

/** Type-only imports count too. Relative ones come back as paths from the repository's root. */
function importsOf(file: string): string[] {
  const names = [...(sources.get(file) ?? "").matchAll(/(?:from |import\(|^import )"([^"]+)"/gm)].map(
    ([, name]) => name!,
  );
  return names.map((name) => (name.startsWith(".") ? join(dirname(file), name) : name));
}

const filesIn = (pattern: RegExp) => [...sources.keys()].filter((file) => pattern.test(file));
const layerOf = (file: string) => (file.startsWith("shared/") ? LAYERS.indexOf(file.split("/")[1]!) : -1);

function wrongImports(files: string[], isWrong: (imported: string, file: string) => boolean) {
  return files.flatMap((file) =>
    importsOf(file).flatMap((imported) => (isWrong(imported, file) ? `${file} imports ${imported}` : [])),
  );
}

test("imports run one way between the folders of shared/", () => {
  expect(filesIn(/^shared\//).filter((file) => layerOf(file) < 0)).toEqual([]);
  expect(wrongImports(filesIn(/^shared\//), (imported, file) => layerOf(imported) > layerOf(file))).toEqual([]);
});

test("the app imports nothing of the command line, the local stack or the tests", () => {
  expect(
    wrongImports(filesIn(/^(shared|functions)\//), (imported) => /^(cli|sandbox|scripts|test)\//.test(imported)),
  ).toEqual([]);
});

test("no files import each other in a loop", () => {
  const finished = new Set<string>();
  const loops: string[] = [];
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) loops.push([...path.slice(path.indexOf(file)), file].join(" → "));
    if (path.includes(file) || finished.has(file)) return;
    for (const imported of importsOf(file)) visit(imported, [...path, file]);
    finished.add(file);
  };
  for (const file of sources.keys()) visit(file, []);
  expect(loops).toEqual([]);
});

test("only steps, the driver, the runner, adapters and commands do I/O", () => {
  const pure = filesIn(/^shared\//).filter((file) => !DOES_IO.test(file));
  expect(wrongImports(pure, (imported) => DOES_IO.test(imported))).toEqual([]);
  // The page's script runs in the browser.
  const impure = /\b(await|async|Promise|Date\.now|Math\.random|process\.env)\b/;
  expect(pure.filter((file) => file !== "shared/operator/page/assets.ts" && impure.test(sources.get(file)!))).toEqual(
    [],
  );
});

test("only the adapters use the SDKs", () => {
  const sdk = /^(@azure|@kubernetes|pino|node:(fs|https?|child_process))/;
  expect(wrongImports(filesIn(/^shared\/(?!adapters\/|app\.ts)/), (imported) => sdk.test(imported))).toEqual([]);
});

test("the driver, recovery and the triggers reach kinds of resource only through their list", () => {
  const generic = filesIn(/^shared\/(writer|recovery|controller|service|operator\/commands\/(plan|purge|shadow))/);
  expect(wrongImports(generic, (imported) => /^shared\/resources\/[\w-]+\//.test(imported))).toEqual([]);
});

test("no type name has two meanings", () => {
  const declared = filesIn(/^(shared|functions|cli|sandbox|scripts)\//).flatMap((file) =>
    [...sources.get(file)!.matchAll(/^(?:export )?(?:class|interface|type) (\w+)/gm)].map(([, name]) => ({
      name,
      file,
    })),
  );
  expect([...Map.groupBy(declared, ({ name }) => name).values()].filter((all) => all.length > 1).flat()).toEqual([]);
});
