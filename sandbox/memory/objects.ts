// Types that the in-memory API server's Services and ServiceSets have in common.
import type { Metadata, Service } from "../../shared/kubernetes/objects.ts";

export type ObjectKind = "Service" | "ServiceSet" | "Node" | "Namespace" | "EndpointSlice";

/** An object as its user writes it, without the metadata that the API server sets. */
export type Draft<T> = Omit<T, "metadata"> & { metadata: Partial<Metadata> & { name: string } };

/** Called on every change. For a Service it also gets the last stored version, even if that has just been deleted. */
export type ChangeListener = (kind: ObjectKind, name: string, service?: Service) => void;
