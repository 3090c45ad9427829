// What the operator's commands need of the world, beyond what the steps do.
import type { Right, Rival, Service } from "../kubernetes/objects.ts";

export interface ClusterAdmin {
  annotate(service: Service, key: string, value: string): Promise<void>;
  /** How often an Event with this reason has been recorded on the Service. */
  countEvents(service: Service, reason: string): Promise<number>;
  /** Undefined if the API server does not say. */
  whoAmI(): Promise<string | undefined>;
  /** Whether `user`, or else the caller, has this right. */
  may(right: Right, user: string | undefined): Promise<boolean>;
  hasServiceSets(): Promise<boolean>;
  /** The signs of the cluster's own service controller. */
  rival(): Promise<Rival>;
}

export interface StorageAdmin {
  hasTable(): Promise<boolean>;
  /** Undefined if the queue does not exist. */
  queueLength(queue: string): Promise<number | undefined>;
}
