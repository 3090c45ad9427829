// The status page's only style and script. The page's policy admits them by their hashes.

export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --line: #e1e4ea; --text: #1b2230; --faint: #5d6778;
  --accent: #2563c9; --good: #17753f; --warn: #8f5a00; --bad: #c0262d;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151c; --card: #1a202a; --line: #2d3543; --text: #e4e8ef; --faint: #98a3b5;
    --accent: #6ea5ff; --good: #5bcf8b; --warn: #e8b34b; --bad: #ff8484;
  }
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0 auto; max-width: 72rem; padding: 0 1.5rem 2rem; background: var(--page); color: var(--text);
  font: 14px/1.45 system-ui, sans-serif; }
h1, h2, h3, p { margin: 0; }
h1 { font-size: 1.35rem; }
h2 { font-size: 1.1rem; }
h3 { font-size: 1em; }
code { font: .93em ui-monospace, monospace; }
small, .faint { color: var(--faint); font-size: .93em; }
header { position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; align-items: center; gap: .5rem 1rem;
  padding: 1rem 0; background: var(--page); }
nav { display: flex; flex: 1; flex-wrap: wrap; gap: .4rem; }
button, input { padding: .3rem .75rem; border: 1px solid var(--line); border-radius: 6px; background: var(--card);
  color: var(--tone, inherit); font: inherit; }
button { cursor: pointer; }
button[aria-pressed="true"] { border-color: currentColor; box-shadow: inset 0 0 0 1px currentColor; }
input { flex: 0 1 19rem; min-width: 0; }
section { margin-bottom: 1.25rem; border: 1px solid var(--line); border-radius: 10px; background: var(--card);
  overflow: hidden; overflow-wrap: anywhere; }
section > :not(table) { margin: 1rem 1.25rem; }
.title { display: flex; flex-wrap: wrap; align-items: baseline; gap: .25rem .75rem; }
.title > :last-child:not(:first-child) { margin-left: auto; }
.banner { padding: .55rem .8rem; border-left: 3px solid var(--tone); border-radius: 4px;
  background: color-mix(in srgb, var(--tone) 9%, transparent); }
.capacity { display: grid; grid-template-columns: repeat(auto-fit, minmax(15rem, 1fr)); gap: 1rem 2rem; }
.capacity svg { display: block; width: 100%; height: 8px; margin: .35rem 0; border-radius: 4px;
  background: var(--line); fill: var(--tone, var(--accent)); }
table { width: 100%; border-collapse: collapse; table-layout: fixed; }
th, td { padding: .45rem .6rem; text-align: left; vertical-align: baseline; }
tr > :first-child { padding-left: 1.25rem; }
tr > :last-child { padding-right: 1.25rem; }
thead th { color: var(--faint); font-size: .86em; font-weight: 600; }
thead th:first-child { width: 34%; }
thead th:nth-child(4) { width: 21%; }
thead .number { width: 8%; }
thead, tbody { border-top: 1px solid var(--line); }
tbody th { font-weight: 600; }
tbody th span { color: var(--faint); font-weight: 400; }
td code { display: block; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
.note td { padding-top: 0; }
.warning { color: var(--warn); }
.state { color: var(--tone); font-weight: 600; white-space: nowrap; }
.state::before { content: ""; display: inline-block; width: .55em; height: .55em; margin: 0 .5em .08em 0;
  border-radius: 50%; background: currentColor; }
tbody.failing { background: color-mix(in srgb, var(--bad) 6%, transparent); }
summary { color: var(--faint); cursor: pointer; }
details p, details ul { margin: .4rem 0; }
.ready { --tone: var(--good); }
.failing { --tone: var(--bad); }
.pending, .recreating { --tone: var(--warn); }
.deleting, .paused, .held { --tone: var(--accent); }
@media (max-width: 44rem) {
  body { padding: 0 .5rem 1rem; }
  header { position: static; }
  nav, input { flex: 1 1 100%; }
  thead, .number { display: none; }
  table, tbody, .note, .note td { display: block; }
  tr:not(.note) { display: grid; grid-template-columns: 1fr auto; padding: .3rem 0; }
  tr:not(.note) > * { padding-block: .1rem; }
  tr > :nth-child(odd) { padding-left: 1.25rem; }
  tr > :nth-child(even) { padding-right: 1.25rem; text-align: right; }
}
`;

/** The filter lives in the fragment, so that it outlasts a reload. */
export const SCRIPT = `
const input = document.querySelector("input");
const buttons = [...document.querySelectorAll("nav button")];
const saved = new URLSearchParams(location.hash.slice(1));
let state = buttons.find((button) => button.value === saved.get("state"))?.value ?? "";
input.value = saved.get("q") ?? "";

function filter() {
  const words = input.value.toLowerCase().split(/\\s+/);
  for (const table of document.querySelectorAll("table")) {
    for (const service of table.tBodies) {
      const text = service.dataset.text;
      service.hidden = (state !== "" && service.className !== state) || !words.every((word) => text.includes(word));
    }
    table.hidden = [...table.tBodies].every((service) => service.hidden);
    table.nextElementSibling.hidden = !table.hidden;
  }
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === state);
}
function change() {
  filter();
  history.replaceState(null, "", "#" + new URLSearchParams({ q: input.value, state }));
}
input.addEventListener("input", change);
for (const button of buttons) {
  button.addEventListener("click", () => {
    state = button.value === state ? "" : button.value;
    change();
  });
}
filter();
`;
