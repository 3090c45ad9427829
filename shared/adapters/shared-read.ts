interface Lane<T> {
  /** The read that has not started yet. */
  next: Promise<T> | undefined;
  /** Settles once the latest read has. */
  done: Promise<void>;
}

/**
 * Callers that arrive while a read of the same key is under way share the next one. So each still sees
 * every write made before it asked, and a burst costs one request at a time, not one for each caller.
 */
export function sharedReads<T>(): (key: string, read: () => Promise<T>) => Promise<T> {
  const lanes = new Map<string, Lane<T>>();

  return (key, read) => {
    const lane = lanes.get(key) ?? { next: undefined, done: Promise.resolve() };
    if (lane.next !== undefined) return lane.next;
    const release = (): void => {
      if (lane.next === undefined) lanes.delete(key);
    };
    lane.next = lane.done.then(() => {
      lane.next = undefined;
      return read();
    });
    lane.done = lane.next.then(release, release);
    lanes.set(key, lane);
    return lane.next;
  };
}
