import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import type { Get } from "./cluster.ts";
import { digestNamespace, digestNode, digestServiceSet, digestSlice, changedKeys } from "./digests.ts";
import type { Digest } from "./digests.ts";
import { idOf } from "./objects.ts";
import type { Key, WatchedKind } from "./objects.ts";
import { Publisher } from "./publisher.ts";
import type { Send } from "./publisher.ts";
import { digestService, changedServiceKeys } from "./service-digest.ts";
import { Tracker } from "./tracker.ts";
import type { TrackerOptions } from "./tracker.ts";
import { Watch } from "./watch.ts";
import type { WatchTiming } from "./watch.ts";

export interface Relay {
  /** Resolves when every kind has been listed once. */
  watching: Promise<void>;
  stop(): Promise<void>;
}

const PATHS: Record<WatchedKind, string> = {
  Service: "/api/v1/services",
  Node: "/api/v1/nodes",
  Namespace: "/api/v1/namespaces",
  EndpointSlice: "/apis/discovery.k8s.io/v1/endpointslices",
  ServiceSet: "/apis/berth.dev/v1alpha1/servicesets",
};

const TIMING: WatchTiming = { watchSeconds: 30, stallMs: 40_000, backoff: { firstMs: 100, maxMs: 10_000 } };

export function startRelay(options: { get: Get; send: Send; log: Logger; timing?: WatchTiming }): Relay {
  const { get, send, log, timing = TIMING } = options;
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const publisher = new Publisher(send, timing.backoff, log);
  const track = <D>(tracking: TrackerOptions<D>): Tracker<D> => new Tracker(tracking, (key) => publisher.add(key));
  const watch = <D>(kind: WatchedKind, observer: Tracker<D>): Watch =>
    new Watch({
      get,
      path: PATHS[kind],
      optional: kind === "ServiceSet",
      observer,
      timing,
      signal,
      log: log.child({ kind }),
    });

  const serviceTracker = track({ digest: digestService, changedKeys: changedServiceKeys });
  const changedSliceKeys = (before?: Digest, after?: Digest): Key[] =>
    changedKeys(before, after).filter((key) => serviceTracker.digests.get(idOf(key))?.local);

  const services = watch("Service", serviceTracker);
  const slices = watch(
    "EndpointSlice",
    track({ digest: digestSlice, changedKeys: changedSliceKeys, oneKeyAtStart: true }),
  );
  const independent = [
    services,
    watch("Node", track({ digest: digestNode, changedKeys, oneKeyAtStart: true })),
    watch("Namespace", track({ digest: digestNamespace, changedKeys, oneKeyAtStart: true })),
    watch("ServiceSet", track({ digest: digestServiceSet, changedKeys })),
  ];
  const runs = independent.map((each) => each.run());
  // EndpointSlices matter only for Services with `externalTrafficPolicy: Local`, so list the Services first.
  void services.ready.then(() => runs.push(slices.run()));

  return {
    watching: Promise.all([...independent, slices].map((each) => each.ready)).then(() => log.info("watching")),
    async stop() {
      stopping.abort();
      await Promise.all(runs);
      await publisher.close();
    },
  };
}
