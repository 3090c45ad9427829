// `berth release` and `berth purge`. Each lists what it will do first, and then acts only on that list.
import type { Operator } from "../../shared/operator/commands/operator.ts";
import { planPurgeOf, purge as purgeCluster, type PurgeScope } from "../../shared/operator/commands/purge.ts";
import { planRelease, release as releaseCluster, requireStoppedApp } from "../../shared/operator/commands/release.ts";
import { changesOf } from "../../shared/operator/views/changes.ts";
import { count } from "../../shared/operator/views/words.ts";
import { connect, onlyCluster } from "./connect.ts";
import type { Flags } from "./flags.ts";
import { describeResources } from "./plan.ts";
import { confirm, type OutputLine, output, section, table, tell, toned, withProgress } from "./terminal.ts";

type LeaveFlags = Flags & { yes?: true };

function warnOfNoStorage({ storage }: Operator): void {
  if (storage === undefined) tell("No storage is named: records stay, and nothing shows whether the app still runs.");
}

export async function release(flags: LeaveFlags): Promise<void> {
  const operator = connect(flags);
  const clients = onlyCluster(operator);
  warnOfNoStorage(operator);
  const listed = await planRelease(operator, clients);
  const { cluster, finalizer, services, records } = listed;
  const rows = services.map(({ name, addresses, terminating }) => [
    name,
    addresses.join(",") || "-",
    toned("red", terminating ? "is being deleted: it goes at once, and its Azure resources stay" : ""),
  ]);
  output(flags.output, listed, (): OutputLine[] => [
    toned("bold", `Cluster ${cluster}`),
    ...section(`Finalizer ${finalizer} comes off`, table(rows)),
    "",
    `${count(services.length, "finalizer")} and ${count(records, "record")} to remove. Azure is left as it is.`,
  ]);
  await requireStoppedApp(operator, clients);
  await confirm(cluster, flags.yes);
  await withProgress("Releasing", releaseCluster(operator, clients, listed));
  tell("Released. Take the cluster out of the configuration before the app runs again.");
}

export async function purge(flags: LeaveFlags & PurgeScope): Promise<void> {
  const operator = connect(flags);
  const clients = onlyCluster(operator);
  const cluster = clients.config.name;
  if (!flags.orphans) warnOfNoStorage(operator);
  const listed = await withProgress("Reading Azure", planPurgeOf(operator, clients, flags));
  const { evidence, left, records } = listed;
  const resources = changesOf(listed.revisions);
  const deleted = resources.filter(({ action }) => action === "remove").length;
  const nothing = resources.length + records === 0;
  const summary = `In Azure: ${resources.length - deleted} to change, ${deleted} to delete.`;
  output(flags.output, { cluster, evidence, resources, left, records }, (): OutputLine[] => [
    toned("bold", flags.orphans ? `Orphans of cluster ${cluster}` : `Cluster ${cluster}`),
    ...(evidence === undefined ? [] : [evidence]),
    ...section("Azure", describeResources(resources)),
    ...section("Left alone", left),
    "",
    nothing ? "Nothing to remove." : summary + (records > 0 ? ` ${count(records, "record")} to remove.` : ""),
  ]);
  if (nothing) return;
  if (!flags.orphans) await requireStoppedApp(operator, clients);
  await confirm(cluster, flags.yes);
  await withProgress("Still purging", purgeCluster(operator, clients, listed, tell));
  tell("Purged.");
}
