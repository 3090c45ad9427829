import { hasFunctionsKey, refusal } from "./http.ts";
import type { Reply, ReceivedRequest } from "./http.ts";
import type { AppFunction } from "./worker.ts";

export async function answerHttp(
  request: ReceivedRequest,
  functions: AppFunction[],
  { routePrefix, key }: { routePrefix: string; key?: string },
): Promise<Reply> {
  for (const fn of functions) {
    const { methods, route, authLevel = "function" } = fn.trigger;
    const params = matchRoute(`${routePrefix}/${route ?? fn.name}`, request.url.pathname);
    if (!params || (methods && !methods.some((method) => method.toUpperCase() === request.method))) continue;
    // This host has no master key, so an admin function admits nobody.
    const admitted = authLevel === "anonymous" || (authLevel === "function" && hasFunctionsKey(request, key));
    return admitted ? invoke(fn, request, params) : refusal(401, "The function key is missing or wrong");
  }
  return refusal(404, "No function has this route and method");
}

/** Matches templates such as `api/status/{cluster}/{name?}` and `api/files/{*rest}`. */
export function matchRoute(template: string, path: string): Record<string, string> | undefined {
  const expected = template.split("/").filter(Boolean);
  const segments = path.split("/").filter(Boolean).map(unescapeSegment);
  const params: Record<string, string> = {};
  for (const [index, part] of expected.entries()) {
    const segment = segments[index];
    const [, rest, name, optional] = /^\{(\*?)(\w+)(\??)\}$/.exec(part) ?? [];
    if (name && rest) return { ...params, [name]: segments.slice(index).join("/") };
    if (name && segment !== undefined) params[name] = segment;
    else if (!optional && part.toLowerCase() !== segment?.toLowerCase()) return undefined;
  }
  return segments.length <= expected.length ? params : undefined;
}

function unescapeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

async function invoke(fn: AppFunction, request: ReceivedRequest, params: Record<string, string>): Promise<Reply> {
  const headers = Object.fromEntries(Object.entries(request.headers).map(([name, value]) => [name, String(value)]));
  const { method, url, body } = request;
  const outcome = await fn.invoke({ http: { method, url: url.href, headers, params, body: { bytes: body } } });
  if (!outcome.ok) return { status: 500 };
  const response = outcome.value?.http;
  if (!response) return { status: 204 };
  return { status: Number(response.statusCode), headers: response.headers, body: response.body?.bytes };
}
