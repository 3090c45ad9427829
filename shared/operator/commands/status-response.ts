// What the `status` function answers.
import { messageOf } from "../../util/text.ts";
import { PAGE_POLICY, renderPage } from "../page/page.ts";
import { readStatus } from "./inspect.ts";
import type { Operator } from "./operator.ts";

export interface StatusRequest {
  format: string | null;
  accept: string | null;
}

export interface StatusResponse {
  status: number;
  headers: Record<string, string>;
  body: string;
}

function respond(status: number, type: string, body: string): StatusResponse {
  const headers = {
    "content-type": `${type}; charset=utf-8`,
    "content-security-policy": PAGE_POLICY,
    "x-content-type-options": "nosniff",
    // The page's URL holds the function key, which must not reach another server.
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
  };
  return { status, headers, body };
}

export async function answerStatus(operator: Operator, { format, accept }: StatusRequest): Promise<StatusResponse> {
  const asksForJson = /application\/json/i.test(accept ?? "") && !/text\/html/i.test(accept ?? "");
  const chosen = format ?? (asksForJson ? "json" : "html");
  if (chosen !== "json" && chosen !== "html") return respond(400, "text/plain", "format must be json or html.\n");
  try {
    const view = await readStatus(operator);
    return chosen === "json"
      ? respond(200, "application/json", JSON.stringify(view))
      : respond(200, "text/html", renderPage(view));
  } catch (error) {
    return respond(503, "text/plain", `Berth's storage cannot be read: ${messageOf(error)}\n`);
  }
}
