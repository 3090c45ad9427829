// Wording that the terminal and the page share.

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

export function timeOf(at: number): string;
export function timeOf(at: number | undefined): string | undefined;
export function timeOf(at: number | undefined): string | undefined {
  return at === undefined ? undefined : new Date(at).toISOString();
}

/** As kubectl writes ages: `45s`, `12m`, `3h`, `5d`. */
export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

export function ago(time: string, now: string): string {
  return `${duration(Date.parse(now) - Date.parse(time))} ago`;
}

export function dueIn(time: string, now: string): string {
  const left = Date.parse(time) - Date.parse(now);
  return left > 0 ? `in ${duration(left)}` : "now";
}
