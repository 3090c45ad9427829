// The problems of every cluster, at the top of the status page.
import type { Problem } from "../../health/problem.ts";
import type { ClusterView } from "../views/cluster.ts";
import { count, duration } from "../views/words.ts";
import { serviceLink } from "./document.ts";
import { type Content, html, type Html, withCode } from "./html.ts";

type ClusterProblem = Problem & { cluster: string };

/** `shown` problems stand open, and the rest are folded so that they do not bury the page. */
const OWNERS = [
  { owner: "platform", title: "For the platform team", shown: 4 },
  { owner: "tenant", title: "For the Services' owners", shown: 2 },
] as const;

const MAX_FOLDED = 100;

export function problemSections(clusters: readonly ClusterView[], now: string): Content {
  const rank = ({ severity }: Problem): number => Number(severity !== "critical");
  // When a shared cause fails many Services, the cause is listed before them.
  const isOfService = (problem: Problem): number => Number(serviceOfProblem(problem) !== undefined);
  const all = clusters
    .flatMap(({ name, problems }) => problems.map((problem) => ({ ...problem, cluster: name })))
    .sort((a, b) => rank(a) - rank(b) || isOfService(a) - isOfService(b) || a.since.localeCompare(b.since));
  const item = (problem: ClusterProblem): Html => problemItem(problem, clusters.length > 1, now);
  return OWNERS.map(({ owner, title, shown }) => {
    const problems = all.filter((problem) => problem.owner === owner);
    const rest = problems.slice(shown);
    const critical = rest.filter(({ severity }) => severity === "critical").length;
    const unlisted = rest.length - MAX_FOLDED;
    return (
      problems.length > 0 &&
      html`<section class="problems ${owner}">
        <div class="title">
          <h2>${title}</h2>
          <span class="faint">${count(problems.length, "problem")}</span>
        </div>
        ${problems.slice(0, shown).map(item)}
        ${
          rest.length > 0 &&
          html`<details>
            <summary>${rest.length} more${critical > 0 && `, ${critical} of them critical`}</summary>
            ${rest.slice(0, MAX_FOLDED).map(item)}
            ${unlisted > 0 && html`<p class="faint">And ${unlisted} more, which <code>format=json</code> lists.</p>`}
          </details>`
        }
      </section>`
    );
  });
}

/** Nothing if there is no problem. */
export function problemCount(problems: readonly Problem[]): Content {
  const tone = problems.some(({ severity }) => severity === "critical") ? "failing" : "pending";
  return problems.length > 0 && html`<span class="state ${tone}">${count(problems.length, "problem")}</span>`;
}

function serviceOfProblem({ subject }: Problem): string | undefined {
  return /^Service (\S+\/\S+)$/.exec(subject)?.[1];
}

function problemItem(problem: ClusterProblem, namesCluster: boolean, now: string): Html {
  const { kind, severity, subject, since, message, fix, cluster } = problem;
  const service = serviceOfProblem(problem);
  return html`<article class="banner ${severity === "critical" ? "failing" : "pending"}">
    <div class="title">
      <span class="state">${severity}</span>
      <h3>${service === undefined ? subject : serviceLink(cluster, service, subject)}</h3>
      <span class="faint">${kind}${namesCluster && ` in ${cluster}`}</span>
      <span class="faint">for ${duration(Date.parse(now) - Date.parse(since))}</span>
    </div>
    <p>${withCode(message)}</p>
    <p><strong>Fix:</strong> ${withCode(fix)}</p>
  </article>`;
}
