// A ServiceSet, what it renders to, and what Berth remembers about it.
import type { Condition, Metadata, Service, ServicePort } from "./objects.ts";
import type { Labels } from "./selector.ts";

export const SET_API_VERSION = "berth.dev/v1alpha1";

export type TemplatePort = ServicePort & { targetPort?: number | string };

/** Fields that are not named here pass through unread. */
export type ServiceSpec = Omit<Service["spec"], "ports"> & {
  ports?: TemplatePort[];
  selector?: Labels;
  clusterIP?: string;
  clusterIPs?: string[];
  ipFamilyPolicy?: string;
  externalIPs?: string[];
  allocateLoadBalancerNodePorts?: boolean;
};

export interface Template {
  metadata?: { labels?: Labels; annotations?: Labels };
  spec?: ServiceSpec;
}

export interface SetEntry {
  name: string;
  template?: string;
  count?: number;
}

export interface ServiceSet {
  metadata: Metadata;
  spec: {
    recreate?: "WhenRequired" | "Never";
    defaults?: Template;
    templates?: (Template & { name: string })[];
    services?: SetEntry[];
  };
  status?: SetStatus;
}

/** Every state of a Service in a set. The Ready condition gives the first that occurs as its reason. */
export const LINE_STATES = [
  "RenderError",
  "NameConflict",
  "NotOwned",
  "WriteFailed",
  "ReplacementInvalid",
  "RecreationRequired",
  "Contested",
  "Recreating",
  "Terminating",
  "Pending",
  "Ready",
] as const;

export type LineState = (typeof LINE_STATES)[number];

export interface LineStatus {
  state: LineState;
  message?: string | undefined;
}

export interface Line extends LineStatus {
  name: string;
  type?: string | undefined;
}

export interface SetStatus {
  observedGeneration?: number | undefined;
  summary?: string;
  conditions?: Condition[];
  services?: Line[];
}

/** All that Berth states about one Service. */
export interface Manifest {
  metadata: Pick<Metadata, "name" | "namespace" | "labels" | "annotations" | "ownerReferences">;
  spec: ServiceSpec;
}
