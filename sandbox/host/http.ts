import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { isRecord } from "../../shared/util/data.ts";
import { messageOf } from "../../shared/util/text.ts";

export interface ReceivedRequest {
  method: string;
  url: URL;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export interface Reply {
  status: number;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
}

export interface Server {
  url: string;
  /** Answers the requests under way, then closes. */
  stop(): Promise<void>;
}

export const MAX_BODY_BYTES = 1024 * 1024;

/** Serves on loopback. A body over the limit is answered with 413 and never reaches `handle`. */
export async function serve(
  port: number,
  handle: (request: ReceivedRequest) => Reply | Promise<Reply>,
): Promise<Server> {
  let url = "";
  const answer = async (incoming: IncomingMessage): Promise<Reply> => {
    const body = await readBody(incoming);
    if (!body) return refusal(413, `The body is larger than ${MAX_BODY_BYTES} bytes`);
    if (!incoming.url?.startsWith("/")) return refusal(400, "The request target must be a path");
    return handle({ method: incoming.method!, url: new URL(url + incoming.url), headers: incoming.headers, body });
  };
  const server = createServer({ keepAliveTimeout: 120_000 }, (incoming, response) => {
    void answer(incoming)
      .catch((error) => refusal(500, messageOf(error)))
      .then(({ status, headers, body }) => {
        if (!server.listening) response.setHeader("connection", "close");
        response.writeHead(status, headers).end(body);
      })
      .catch(() => response.destroy());
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, stop: () => new Promise((resolve) => server.close(() => resolve())) };
}

// Reads an oversized body to its end without keeping it, so that the client gets to see the answer.
async function readBody(incoming: AsyncIterable<Buffer>): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of incoming) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  return size <= MAX_BODY_BYTES ? Buffer.concat(chunks) : undefined;
}

export function json(status: number, value: unknown): Reply {
  return { status, headers: { "content-type": "application/json" }, body: JSON.stringify(value) };
}

export function refusal(status: number, message: string): Reply {
  return json(status, { error: { message } });
}

/** The body's events, whether it holds one or an array; undefined when it is not JSON objects. */
export function eventsIn(body: Buffer): Record<string, unknown>[] | undefined {
  try {
    const parsed: unknown = JSON.parse(body.toString());
    const events: unknown[] = Array.isArray(parsed) ? parsed : [parsed];
    return events.every(isRecord) ? events : undefined;
  } catch {
    return undefined;
  }
}

/** A key that is not set admits nobody. */
export function keyMatches(given: unknown, key: string | undefined): boolean {
  const hash = (text: string): Buffer => createHash("sha256").update(text).digest();
  return typeof given === "string" && !!key && timingSafeEqual(hash(given), hash(key));
}

export function hasFunctionsKey({ url, headers }: ReceivedRequest, key: string | undefined): boolean {
  return keyMatches(headers["x-functions-key"] ?? url.searchParams.get("code"), key);
}
