// One Service's page: what `berth explain` prints.
import { listSome } from "../../util/text.ts";
import { describeApp } from "../views/cluster.ts";
import { candidateRows, describeState, explanationFields, type LabelledText } from "../views/explanation-fields.ts";
import type { Explanation } from "../views/explanation.ts";
import { MEMBER_WORDS, type MemberView, type PoolMemberState, type PoolView } from "../views/path-pool.ts";
import type { PathStep } from "../views/path-step.ts";
import { describeBreak, describePortPath, type PacketPath, PATH_CAVEAT, type PortPath } from "../views/path.ts";
import { count } from "../views/words.ts";
import { portalAnchors, renderDocument } from "./document.ts";
import { type Content, html, type Html, withCode } from "./html.ts";

const STEP_CLASSES: Record<PathStep["state"], string> = {
  ok: "ready",
  configured: "unknown",
  degraded: "pending",
  broken: "failing",
  unknown: "unknown",
};

const MEMBER_CLASSES: Record<PoolMemberState, string> = {
  gone: "failing",
  missing: "pending",
  unwanted: "pending",
  down: "pending",
  draining: "deleting",
  departing: "deleting",
  up: "ready",
};

export function renderServicePage(found: Explanation): string {
  const { at, name, cluster, state, app, message, advice, warnings, path, links } = found;
  // The advice refers to the message, so the two stand together.
  const fields = explanationFields(found).filter(([label]) => !advice || label !== "Message");
  const body = html`<header>
      <h1>Berth</h1>
      <a href="?">All Services</a>
    </header>
    <main>
      <section>
        <div class="title">
          <h2>${name}</h2>
          <span class="faint">in cluster ${cluster}</span>
          <span class="state ${state}">${describeState(found)}</span>
        </div>
        ${app.state !== "running" && html`<p class="banner failing">${describeApp(app, at)}</p>`}
        ${
          advice &&
          html`<div class="banner ${state}">
            ${message && html`<p>${withCode(message)}</p>`}
            <p><strong>What to do:</strong> ${withCode(advice)}</p>
          </div>`
        }
        ${warnings.map((warning) => html`<p class="warning">${warning}</p>`)} ${definitions(fields)}
        ${portalAnchors(links)}
      </section>
      ${pathSection(path)}
      ${titled(
        "Configurations",
        candidateRows(found).map(([one, use, verdict]) => html`<li><strong>${one}</strong>, ${use}: ${verdict}</li>`),
      )}
      ${titled(
        "In Azure",
        found.resources.map((resource) => html`<li>${resource}</li>`),
      )}
    </main>`;
  return renderDocument(`Berth: ${name}`, at, body);
}

function definitions(fields: readonly LabelledText[]): Html {
  const pair = ([label, value]: LabelledText): Content =>
    value &&
    html`<dt>${label}</dt>
      <dd>${withCode(value)}</dd>`;
  return html`<dl>${fields.map(pair)}</dl>`;
}

function titled(title: string, items: readonly Html[]): Content {
  return (
    items.length > 0 &&
    html`<section>
      <h2>${title}</h2>
      <ul>
        ${items}
      </ul>
    </section>`
  );
}

function pathSection({ ports, morePorts, pools }: PacketPath): Content {
  return (
    ports.length > 0 &&
    html`<section>
      <div class="title">
        <h2>Path of a packet</h2>
        <span class="faint">${PATH_CAVEAT}</span>
      </div>
      ${ports.map(portSteps)} ${morePorts > 0 && html`<p class="faint">And ${count(morePorts, "more port")}.</p>`}
      ${pools.map(poolMembers)}
    </section>`
  );
}

function portSteps(port: PortPath): Html {
  const item = ({ step, state, names, detail }: PathStep): Html =>
    html`<li class="${STEP_CLASSES[state]}">
      <div class="title">
        <h4>${step}</h4>
        <span class="state">${state}</span>
      </div>
      <p>${detail}</p>
      <code class="faint">${listSome(names, 3)}</code>
    </li>`;
  return html`<div>
    <div class="title">
      <h3>${describePortPath(port)}</h3>
      ${port.breaksAt && html`<span class="state failing">${describeBreak(port.breaksAt)}</span>`}
    </div>
    <ol class="path">
      ${port.steps.map(item)}
    </ol>
  </div>`;
}

function poolMembers({ balancer, name, members, moreMembers }: PoolView): Content {
  const item = ({ address, node, state }: MemberView): Html =>
    html`<li>
      <code>${address}</code><span>${node ?? "–"}</span>
      <span class="state ${MEMBER_CLASSES[state]}">${MEMBER_WORDS[state]}</span>
    </li>`;
  return (
    members.length > 0 &&
    html`<div>
      <h3>Members of pool ${name} on ${balancer}</h3>
      <ul class="members">
        ${members.map(item)}
      </ul>
      ${moreMembers > 0 && html`<p class="faint">And ${moreMembers} more.</p>`}
    </div>`
  );
}
