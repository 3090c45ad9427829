import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { Children, type StackProcess } from "./children.ts";

export interface Azurite {
  connectionString: string;
  pid: number;
  stop(): Promise<void>;
}

const SERVICES = ["Blob", "Queue", "Table"];
const ACCOUNT = "devstoreaccount1";
// The emulator's published key, the same in every installation.
const ACCOUNT_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";
const STOP_GRACE_MS = 10_000;

/** Starts Azurite on free loopback ports. Without `dir` it keeps everything in memory. */
export async function startAzurite({ dir }: { dir?: string } = {}): Promise<Azurite> {
  const children = new Children();
  try {
    const { child, connectionString } = await launchAzurite(children, dir);
    return { connectionString, pid: child.pid!, stop: () => children.close() };
  } catch (error) {
    await children.close();
    throw error;
  }
}

/** The same, as one of a stack's children. */
export async function launchAzurite(
  children: Children,
  dir: string | undefined,
): Promise<{ child: StackProcess; connectionString: string }> {
  if (dir) mkdirSync(dir, { recursive: true });
  let output = "";
  const child = children.start({
    name: "azurite",
    command: process.execPath,
    args: [createRequire(import.meta.url).resolve("azurite/dist/src/azurite.js"), ...flags(dir)],
    cwd: tmpdir(),
    // Only a clean stop saves the last seconds to disk.
    graceMs: dir ? STOP_GRACE_MS : 0,
    onLine: (line) => (output = `${output}${line}\n`.slice(-8192)),
  });
  return { child, connectionString: await children.waitFor(child, () => connectionStringFrom(output)) };
}

function flags(dir: string | undefined): string[] {
  const listeners = SERVICES.map((name) => name.toLowerCase()).flatMap((name) => [
    `--${name}Host=127.0.0.1`,
    `--${name}Port=0`,
  ]);
  const storage = dir ? ["--location", dir] : ["--inMemoryPersistence"];
  return [...listeners, ...storage, "--silent", "--disableTelemetry", "--skipApiVersionCheck"];
}

function connectionStringFrom(output: string): string | undefined {
  const parts = ["DefaultEndpointsProtocol=http", `AccountName=${ACCOUNT}`, `AccountKey=${ACCOUNT_KEY}`];
  for (const service of SERVICES) {
    const url = new RegExp(`${service} service is successfully listening at (\\S+)\\s`).exec(output)?.[1];
    if (!url) return undefined;
    parts.push(`${service}Endpoint=${url}/${ACCOUNT}`);
  }
  return parts.join(";");
}
