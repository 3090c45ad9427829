import { idOf } from "./objects.ts";
import type { Key, KubeObject } from "./objects.ts";
import type { Observer } from "./watch.ts";

export interface TrackerOptions<Digest> {
  digest: (object: KubeObject, before?: Digest) => Digest;
  changedKeys: (before: Digest | undefined, after: Digest | undefined) => Key[];
  /** Set if any one key makes the app reread every object of this kind, so that the first list publishes only one. */
  oneKeyAtStart?: boolean;
}

/** Keeps a digest of each object of one kind, and publishes a key when a change matters to Berth. */
export class Tracker<Digest> implements Observer {
  readonly digests = new Map<string, Digest>();
  readonly #options: TrackerOptions<Digest>;
  readonly #publish: (key: Key) => void;
  #listedOnce = false;
  #firstKey?: Key;

  constructor(options: TrackerOptions<Digest>, publish: (key: Key) => void) {
    this.#options = options;
    this.#publish = publish;
  }

  changed(object: KubeObject): void {
    const id = idOf(object.metadata);
    const before = this.digests.get(id);
    const after = this.#options.digest(object, before);
    this.digests.set(id, after);
    this.#publishChange(before, after);
  }

  deleted(object: KubeObject): void {
    const id = idOf(object.metadata);
    this.#publishChange(this.digests.get(id) ?? this.#options.digest(object), undefined);
    this.digests.delete(id);
  }

  listed(ids: Set<string>): void {
    for (const [id, digest] of this.digests) {
      if (ids.has(id)) continue;
      this.digests.delete(id);
      this.#publishChange(digest, undefined);
    }
    // Publish only after the last page, so that the app's own list is at least as new as everything seen here.
    if (!this.#listedOnce && this.#firstKey) this.#publish(this.#firstKey);
    this.#listedOnce = true;
  }

  #publishChange(before: Digest | undefined, after: Digest | undefined): void {
    const keys = this.#options.changedKeys(before, after);
    if (this.#options.oneKeyAtStart && !this.#listedOnce) this.#firstKey ??= keys[0];
    else for (const key of keys) this.#publish(key);
  }
}
