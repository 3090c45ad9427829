import { readExplanation } from "../../shared/operator/commands/inspect.ts";
import { describeApp } from "../../shared/operator/views/cluster.ts";
import { candidateRows, describeState, explanationFields } from "../../shared/operator/views/explanation-fields.ts";
import type { Explanation } from "../../shared/operator/views/explanation.ts";
import { MEMBER_WORDS } from "../../shared/operator/views/path-pool.ts";
import type { PathStep } from "../../shared/operator/views/path-step.ts";
import { describeBreak, describePortPath, type PacketPath, PATH_CAVEAT } from "../../shared/operator/views/path.ts";
import { count } from "../../shared/operator/views/words.ts";
import { listSome } from "../../shared/util/text.ts";
import { connect, onlyCluster, serviceName } from "./connect.ts";
import type { ServiceFlags } from "./flags.ts";
import { TONES } from "./status.ts";
import { type OutputLine, output, section, type Span, table, toned } from "./terminal.ts";

export async function explain(text: string, flags: ServiceFlags): Promise<void> {
  const name = serviceName(text, flags);
  const operator = connect(flags);
  output(flags.output, await readExplanation(operator, onlyCluster(operator), name), describeExplanation);
}

type Field = [string, Span | undefined | false];

export function fields(all: readonly Field[]): OutputLine[] {
  return table(all.flatMap(([label, value]) => (value ? [[`${label}:`, value]] : [])));
}

export function describeExplanation(found: Explanation): OutputLine[] {
  const { at, state, app } = found;
  return [
    ...fields([
      ["Service", `${found.name} in cluster ${found.cluster}`],
      ["State", toned(TONES[state], describeState(found))],
      ...explanationFields(found),
      ["App", app.state !== "running" && toned("red", describeApp(app, at))],
      ["What to do", found.advice && toned("bold", found.advice)],
    ]),
    ...section("Warnings", found.warnings),
    ...section("Path of a packet", pathLines(found.path)),
    ...section("Configurations", table(candidateRows(found))),
    ...section("In Azure", found.resources),
  ];
}

const STEP_MARKS: Record<PathStep["state"], Span> = {
  ok: toned("green", "ok"),
  configured: "configured",
  degraded: toned("yellow", "degraded"),
  broken: toned("red", "BROKEN"),
  unknown: toned("dim", "unknown"),
};

function pathLines({ ports, morePorts, pools }: PacketPath): OutputLine[] {
  if (ports.length === 0) return [];
  const indented = (rows: Span[][]): OutputLine[] => table(rows).map((row) => ["  ", ...row]);
  const stepRow = ({ step, state, names, detail }: PathStep): Span[] => [
    STEP_MARKS[state],
    step,
    detail + (names.length > 0 ? ` (${listSome(names, 3)})` : ""),
  ];
  return [
    ...ports.flatMap((port) => [
      [describePortPath(port), toned("red", port.breaksAt ? `: ${describeBreak(port.breaksAt)}` : "")],
      ...indented(port.steps.map(stepRow)),
    ]),
    ...(morePorts > 0 ? [`And ${count(morePorts, "more port")}.`] : []),
    ...pools
      .filter(({ members }) => members.length > 0)
      .flatMap(({ balancer, name, members, moreMembers }) => [
        `Members of pool ${name} on ${balancer}`,
        ...indented(members.map(({ address, node, state }) => [address, node ?? "-", MEMBER_WORDS[state]])),
        ...(moreMembers > 0 ? [`  And ${moreMembers} more.`] : []),
      ]),
    toned("dim", PATH_CAVEAT),
  ];
}
