// The ServiceSet custom resource, and the manifests that it renders to.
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

/** The states of a member (a Service of the set), worst first. The worst is the Ready condition's reason. */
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

export type MemberState = (typeof LINE_STATES)[number];

export interface MemberStatus {
  state: MemberState;
  message?: string | undefined;
}

export interface SetMember extends MemberStatus {
  name: string;
  type?: string | undefined;
}

export interface SetStatus {
  observedGeneration?: number | undefined;
  summary?: string;
  conditions?: Condition[];
  services?: SetMember[];
}

/** What Berth applies for one Service of a set. */
export interface Manifest {
  metadata: Pick<Metadata, "name" | "namespace" | "labels" | "annotations" | "ownerReferences">;
  spec: ServiceSpec;
}
