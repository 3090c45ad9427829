import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { controlFaults, FAULTS_PATH } from "./control.ts";
import { ArmSimulator, type SimulatorOptions, type SimulatorSnapshot } from "./simulator.ts";

export interface ArmServerOptions extends Pick<
  SimulatorOptions,
  "pace" | "latencyMs" | "pageSize" | "tokenBuckets" | "onEvent"
> {
  /** Read at the start if it exists, and rewritten soon after each change and on close. */
  stateFile?: string;
}

export interface ArmServer {
  url: string;
  simulator: ArmSimulator;
  close: () => Promise<void>;
}

const SAVE_DELAY_MS = 500;

export async function startArmServer({ stateFile, ...options }: ArmServerOptions = {}): Promise<ArmServer> {
  let dueTimer: NodeJS.Timeout | undefined;
  let saveTimer: NodeJS.Timeout | undefined;
  let closed = false;

  const save = (): void => {
    clearTimeout(saveTimer);
    saveTimer = undefined;
    if (stateFile) writeAtomically(stateFile, JSON.stringify(simulator.snapshot()));
  };
  const awaitNextDue = (): void => {
    clearTimeout(dueTimer);
    const due = simulator.nextDue();
    if (due === undefined) return;
    dueTimer = setTimeout(
      () => {
        simulator.advance();
        awaitNextDue();
      },
      Math.max(1, due - Date.now()),
    ).unref();
  };
  const onChange = (): void => {
    if (closed) return;
    awaitNextDue();
    if (stateFile) saveTimer ??= setTimeout(save, SAVE_DELAY_MS).unref();
  };
  const simulator = new ArmSimulator({ ...options, now: Date.now, random: Math.random, onChange });
  if (stateFile && existsSync(stateFile)) load(simulator, stateFile);

  const server = createServer((request, response) => {
    serve(simulator, url, request, response).catch((error: unknown) => {
      reply(response, 500, {}, { error: { code: "InternalServerError", message: String(error) } });
    });
  });
  // Closing an idle connection can race with the client's next request, which would be a fault nobody injected.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const close = async (): Promise<void> => {
    if (closed) return;
    closed = true;
    clearTimeout(dueTimer);
    const stopped = once(server.close(), "close");
    server.closeAllConnections();
    await stopped;
    save();
  };
  return { url, simulator, close };
}

async function serve(
  simulator: ArmSimulator,
  origin: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const body = parseBody(await text(request));
  const sent = { method: request.method ?? "GET", url: origin + request.url, headers: request.headers, body };
  const answer = request.url === FAULTS_PATH ? controlFaults(simulator, sent) : simulator.handle(sent);
  if (answer.lost) response.destroy();
  else reply(response, answer.status, answer.headers, answer.body);
}

/** What is not JSON stays text, which the simulator refuses and logs like any other bad content. */
function parseBody(content: string): unknown {
  try {
    return JSON.parse(content);
  } catch {
    return content || undefined;
  }
}

function reply(response: ServerResponse, status: number, headers: Record<string, string>, body: unknown): void {
  response.writeHead(status, headers).end(JSON.stringify(body));
}

function load(simulator: ArmSimulator, file: string): void {
  try {
    simulator.restore(JSON.parse(readFileSync(file, "utf8")) as SimulatorSnapshot);
  } catch (cause) {
    throw new Error(`Cannot read the simulated Azure state in ${file} (${String(cause)}). Delete it to start empty.`, {
      cause,
    });
  }
}

function writeAtomically(file: string, content: string): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.tmp`, content);
  renameSync(`${file}.tmp`, file);
}
