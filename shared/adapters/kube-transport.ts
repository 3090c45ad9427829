// Signs in to one API server and exchanges raw JSON. The generated client drops unknown fields and rewrites dates.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import type { TokenCredential } from "@azure/identity";
import type { KubeConfig } from "@kubernetes/client-node";
import type { ClusterConfig } from "../config/config.ts";
import { ClusterError } from "../ports.ts";
import { messageOf } from "../util/text.ts";
import { isSafeEndpoint } from "../util/values.ts";
import type { Settings } from "./storage.ts";

export interface KubeRequest {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  path: string;
  contentType?: string;
  body?: object;
}

export type KubeTransport = (request: KubeRequest) => Promise<{ status: number; body: unknown }>;

/** The application that AKS's API servers accept tokens for. */
const AKS_SCOPE = "6dae42f8-4368-4678-94ff-3960e28e3630/.default";
/** Above the minute that an API server gives a request by default, so that any answer it would give is heard. */
const TIMEOUT_MS = 75_000;
/** A server that takes no connection is unreachable rather than slow, and commands should say so sooner. */
const CONNECT_MS = 20_000;

export function kubeTransport(
  config: ClusterConfig,
  settings: Settings,
  credential: () => TokenCredential,
): KubeTransport {
  // Loaded on first use, so that one cluster's bad kubeconfig stops no other.
  let kubeconfig: KubeConfig | undefined;
  const agents = {
    "http:": new http.Agent({ keepAlive: true }),
    "https:": new https.Agent({ keepAlive: true, maxSockets: 16 }),
  };

  async function exchange(request: KubeRequest): ReturnType<KubeTransport> {
    const { method, path, contentType = "application/json", body } = request;
    kubeconfig ??= await loadKubeconfig(config, settings);
    const url = new URL(`${kubeconfig.getCurrentCluster()?.server.replace(/\/$/, "")}${path}`);
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const options: https.RequestOptions = { method, headers: {}, signal };
    // The kubeconfig and the credential each cache and renew their token, so they are asked on every request.
    await kubeconfig.applyToHTTPSOptions(options);
    const token = config.kubernetes.server === undefined ? undefined : await entraToken(credential(), signal);
    const payload = body && JSON.stringify(body);
    options.headers = {
      ...(options.headers as http.OutgoingHttpHeaders),
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
      "user-agent": "berth",
      accept: "application/json",
      "content-type": contentType,
      // Node sends no length by itself for a DELETE, whose body the server would then not read.
      ...(payload && { "content-length": Buffer.byteLength(payload) }),
    };
    if (!kubeconfig.getCurrentCluster()?.proxyUrl) options.agent = agents[url.protocol as keyof typeof agents];

    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const sent = (url.protocol === "https:" ? https : http).request(url, options, resolve);
      const connectTimer = setTimeout(() => {
        if (sent.socket?.connecting) sent.destroy(new Error(`no connection within ${CONNECT_MS / 1000} s`));
      }, CONNECT_MS);
      sent.on("close", () => clearTimeout(connectTimer));
      sent.on("error", reject).end(payload);
    });
    const content = await text(response);
    const status = response.statusCode ?? 0;
    const answer = status < 300 ? content : withoutToken(content, options.headers);
    const isJson = response.headers["content-type"]?.includes("json") === true;
    return { status, body: isJson ? JSON.parse(answer) : { message: answer.slice(0, 200).trim() } };
  }

  return (request) =>
    exchange(request).catch((error: unknown) => {
      throw new ClusterError(0, `Cluster ${config.name} cannot be reached: ${messageOf(error)}`);
    });
}

async function entraToken(credential: TokenCredential, abortSignal: AbortSignal): Promise<string> {
  const access = await credential.getToken(AKS_SCOPE, { abortSignal });
  // Without one the request would be anonymous, and its refusal would point at RBAC.
  if (!access) throw new Error("Entra ID gave no token");
  return access.token;
}

/** A proxy's error page may quote the request, and refusals end up in logs and on Services. */
function withoutToken(answer: string, headers: object): string {
  const [, value] = Object.entries(headers).find(([name]) => name.toLowerCase() === "authorization") ?? [];
  const token = typeof value === "string" ? value.replace(/^\S+ /, "") : "";
  return token === "" ? answer : answer.replaceAll(token, "[token]");
}

async function loadKubeconfig({ name, kubernetes }: ClusterConfig, settings: Settings): Promise<KubeConfig> {
  // Imported late: it is half of the bundle, and instances that only forward events never need it.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const { server, certificateAuthorityData: caData, kubeconfigSetting, kubeconfigFile, context } = kubernetes;
  const kubeconfig = new KubeConfig();
  if (server !== undefined) {
    kubeconfig.loadFromClusterAndUser(
      { name, server, caData, skipTLSVerify: server.startsWith("http:") },
      { name: "berth" },
    );
    return kubeconfig;
  }
  const source = kubeconfigFile ?? `the setting ${kubeconfigSetting}`;
  const content =
    kubeconfigFile === undefined ? settingOf(settings, kubeconfigSetting) : readFileSync(kubeconfigFile, "utf8");
  try {
    kubeconfig.loadFromString(content);
  } catch {
    // The parser's own message would quote the secret.
    throw new Error(`${source} does not hold a kubeconfig`);
  }
  if (kubeconfigFile !== undefined) kubeconfig.makePathsAbsolute(dirname(kubeconfigFile));
  if (context !== undefined) kubeconfig.setCurrentContext(context);
  if (!isSafeEndpoint(kubeconfig.getCurrentCluster()?.server ?? ""))
    throw new Error(`${source} has no current context with an https server`);
  return kubeconfig;
}

function settingOf(settings: Settings, name: string | undefined): string {
  if (name === undefined) throw new Error("its `kubernetes` block needs server, kubeconfigSetting or kubeconfigFile");
  const value = settings[name];
  if (!value) throw new Error(`the setting ${name} is empty`);
  if (value.startsWith("@Microsoft.KeyVault("))
    throw new Error(
      `the Key Vault reference in ${name} was not resolved; check that Berth's identity may read the secret`,
    );
  return value;
}
