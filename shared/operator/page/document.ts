// What every page has: its policy, its head and foot, and its links.
import { hash } from "node:crypto";
import type { PortalLink } from "../views/portal.ts";
import { BERTH_VERSION } from "../views/version.ts";
import { SCRIPT, STYLE } from "./assets.ts";
import { type Content, html, Html } from "./html.ts";

export const PAGE_POLICY = [
  "default-src 'none'",
  `style-src 'sha256-${hash("sha256", STYLE, "base64")}'`,
  `script-src 'sha256-${hash("sha256", SCRIPT, "base64")}'`,
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

export function renderDocument(title: string, at: string, body: Html): string {
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <link rel="icon" href="data:," />
        <title>${title}</title>
        ${new Html(`<style>${STYLE}</style>`)}
      </head>
      <body>
        ${body}
        <footer class="faint">Berth ${BERTH_VERSION}, as of ${at.slice(0, 19).replace("T", " ")} UTC.</footer>
        ${new Html(`<script>${SCRIPT}</script>`)}
      </body>
    </html>`.markup;
}

/** The page's script adds the function key, so that a saved or forwarded page does not hold it. */
export function serviceLink(cluster: string, service: string, text: Content): Html {
  return html`<a href="?${new URLSearchParams({ service, cluster }).toString()}">${text}</a>`;
}

export function portalAnchors(links: readonly PortalLink[]): Content {
  const anchor = ({ kind, name, url }: PortalLink): Html =>
    html`<span>${kind} <a href="${url}" target="_blank" rel="noreferrer">${name}</a></span>`;
  return links.length > 0 && html`<p class="links faint"><span>In the Azure portal:</span>${links.map(anchor)}</p>`;
}
