import { mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build, type BuildOptions } from "esbuild";

const root = join(import.meta.dirname, "..");

// Bundled CommonJS packages call `require`, which an ES module lacks.
const esm: BuildOptions = {
  format: "esm",
  banner: {
    js: 'import { createRequire as bundleRequire } from "node:module"; const require = bundleRequire(import.meta.url);',
  },
};

const RELAY: BuildOptions = { entryPoints: ["cli/relay/main.ts"], outfile: "dist/relay.mjs", ...esm };

const BUNDLES: BuildOptions[] = [
  // The map lies beside the bundle for reading stack traces; nothing loads it, which would slow a cold start.
  {
    entryPoints: ["functions/index.ts"],
    outfile: "dist/functions.cjs",
    format: "cjs",
    sourcemap: "external",
    alias: { undici: "./shared/adapters/no-undici.cjs" },
  },
  { entryPoints: ["cli/main.ts"], outfile: "dist/cli.mjs", ...esm },
  { entryPoints: ["sandbox/host/main.ts"], outfile: "dist/host.mjs", ...esm },
  RELAY,
];

/** A running stack or another build never sees half a file. */
async function writeAtomically(path: string, contents: Uint8Array): Promise<void> {
  const draft = `${path}.${process.pid}.tmp`;
  await writeFile(draft, contents);
  await rename(draft, path);
}

async function bundle(options: BuildOptions): Promise<void> {
  const { outputFiles } = await build({
    absWorkingDir: root,
    bundle: true,
    platform: "node",
    target: "node22",
    minify: true,
    keepNames: true,
    sourcesContent: false,
    external: ["@azure/functions-core"],
    logLevel: "warning",
    ...options,
    write: false,
  });
  for (const file of outputFiles) await writeAtomically(file.path, file.contents);
}

await mkdir(join(root, "dist"), { recursive: true });
// The relay's image is built without the other bundles' sources.
const selected = process.argv[2] === "relay" ? [RELAY] : BUNDLES;
for (const result of await Promise.allSettled(selected.map(bundle))) {
  if (result.status === "fulfilled") continue;
  process.exitCode = 1;
  // esbuild has printed its own errors already.
  if (!("errors" in result.reason)) console.error(result.reason);
}
