import { randomUUID } from "node:crypto";
import { STATUS_CODES } from "node:http";
import { WorkloadIdentityCredential } from "@azure/identity";
import type { TokenCredential } from "@azure/identity";
import { CLUSTER_EVENT_TYPE } from "../../shared/kubernetes/objects.ts";
import { isSafeEndpoint } from "../../shared/util/values.ts";
import { subjectOf } from "./objects.ts";
import type { Key } from "./objects.ts";
import type { Send } from "./publisher.ts";

/** The headers that sign a request to the topic. */
export type SignIn = (signal: AbortSignal) => Promise<Record<string, string>>;

const SCOPE = "https://eventgrid.azure.net/.default";
const TIMEOUT_MS = 15_000;

// The errors never quote the URL, since a key may have been pasted into it.
export function parseTopicUrl(text: string): URL {
  const url = URL.parse(text);
  if (!url) throw new Error("--topic must be the URL of an Event Grid topic");
  if (url.username || url.password) throw new Error("--topic must not hold credentials; set BERTH_TOPIC_KEY");
  if (!isSafeEndpoint(text)) {
    throw new Error("--topic must be an https URL; plain http is for loopback only");
  }
  if (!url.searchParams.has("api-version")) url.searchParams.set("api-version", "2018-01-01");
  return url;
}

export function signInFrom(env: NodeJS.ProcessEnv): SignIn {
  // A Secret made with `echo` ends in a newline.
  const key = env.BERTH_TOPIC_KEY?.trim();
  if (key) {
    // Checked here because fetch quotes a bad header value in its error.
    if (!/^[!-~]+$/.test(key)) throw new Error("BERTH_TOPIC_KEY holds characters that no topic key has");
    return () => Promise.resolve({ "aeg-sas-key": key });
  }
  const { AZURE_TENANT_ID: tenantId, AZURE_CLIENT_ID: clientId, AZURE_FEDERATED_TOKEN_FILE: tokenFilePath } = env;
  if (!tenantId || !clientId || !tokenFilePath) {
    throw new Error(
      "Set BERTH_TOPIC_KEY, or give the pod a workload identity " +
        "(AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE)",
    );
  }
  // AKS sets AZURE_AUTHORITY_HOST. With discovery, one that the library does not know is first looked up in the public cloud.
  const options = { tenantId, clientId, tokenFilePath, disableInstanceDiscovery: true };
  return signInWith(new WorkloadIdentityCredential(options));
}

/** The credential caches its token, and renews it in time. */
export function signInWith(credential: TokenCredential): SignIn {
  return async (abortSignal) => {
    const access = await credential.getToken(SCOPE, { abortSignal });
    if (!access) throw new Error("the workload identity gave no token");
    return { authorization: `Bearer ${access.token}` };
  };
}

export function sendTo(topic: URL, cluster: string, signIn: SignIn): Send {
  return async (keys, abandoned) => {
    const signal = AbortSignal.any([abandoned, AbortSignal.timeout(TIMEOUT_MS)]);
    const response = await fetch(topic, {
      method: "POST",
      headers: { ...(await signIn(signal)), "content-type": "application/cloudevents-batch+json; charset=utf-8" },
      body: JSON.stringify(keys.map((key) => cloudEvent(cluster, key))),
      // A redirect would carry the key to wherever it points.
      redirect: "error",
      signal,
    });
    // Read to free the connection, and not logged: a refusal may quote the key.
    await response.arrayBuffer();
    if (!response.ok) throw new Error(`the topic answered ${response.status} ${STATUS_CODES[response.status] ?? ""}`);
  };
}

function cloudEvent(cluster: string, key: Key): object {
  return {
    specversion: "1.0",
    id: randomUUID(),
    time: new Date().toISOString(),
    type: CLUSTER_EVENT_TYPE,
    source: `/clusters/${cluster}`,
    subject: subjectOf(key),
    data: { cluster, ...key },
  };
}
