// Something that Berth cannot do, or that somebody must look at. Every view and alert shows the same list of these.

export const PROBLEM_KINDS = [
  "ServiceFailing",
  "ServiceStuck",
  "ServiceSetFailing",
  "NoBackends",
  "ResourceFailing",
  "StepFailing",
  "AzureAccess",
  "ClusterAccess",
  "StorageAccess",
  "Halted",
  "AppSilent",
  "RuleCapacity",
  "SecurityRuleCapacity",
  "Orphans",
  "ClusterEventsQuiet",
  "AzureEventsQuiet",
  "MisspeltClass",
] as const;

export type ProblemKind = (typeof PROBLEM_KINDS)[number];

export interface Problem {
  kind: ProblemKind;
  /** `critical`: traffic is lost, or Berth cannot act on a whole cluster or resource. */
  severity: "critical" | "warning";
  /** Who can fix it. A tenant's mistake never pages the platform team. */
  owner: "platform" | "tenant";
  /** Such as `Service shop/web` or `load balancer lb1`. With `kind`, it identifies the problem. */
  subject: string;
  /** When it was first seen, in ISO 8601. */
  since: string;
  message: string;
  fix: string;
}
