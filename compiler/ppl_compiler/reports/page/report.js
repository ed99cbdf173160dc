const byId = (id) => document.getElementById(id);
const make = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const report = JSON.parse(byId("data").textContent);
const topologyMap = new TopologyMap(byId("map"));
let shown = [], chosen = null, hopIndex = 0;

function listFindings() {
  const counts = new Map();
  report.findings.forEach((finding, index) => {
    const places = finding.subjects.map(({ file, line }) => `${file}:${line}`);
    finding.number = index + 1;
    finding.words = [finding.code, finding.message, ...places, ...finding.subjects.map(({ id }) => id),
      ...finding.hops.map(({ place }) => place), ...finding.remarks.map(([, text]) => text)].join(" ").toLowerCase();
    finding.row = make("li", { id: `finding-${finding.number}`, role: "option", "aria-selected": false },
      title(finding), make("span", {}, finding.message), make("span", { class: "place" }, places[0] ?? ""));
    finding.row.onclick = () => choose(finding);
    for (const kind of [finding.severity, finding.code]) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  });
  for (const kind of new Set(["error", "warning", "note", ...[...counts.keys()].sort()])) {
    if (counts.has(kind)) byId("kind").append(make("option", { value: kind }, `${kind} (${counts.get(kind)})`));
  }
}

function title({ severity, code, number }) {
  return make("b", { class: severity }, `#${number} ${severity}[${code}]`);
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/), kind = byId("kind").value;
  shown = report.findings.filter((finding) =>
    ["", finding.severity, finding.code].includes(kind) && words.every((word) => finding.words.includes(word)));
  const rows = new DocumentFragment();
  for (const finding of shown) rows.append(finding.row);
  byId("findings").replaceChildren(rows);
  byId("count").textContent = `${shown.length} of ${report.findings.length} findings`;
  choose(shown.includes(chosen) ? chosen : shown[0]);
}

function choose(finding) {
  chosen?.row.setAttribute("aria-selected", false);
  chosen = finding;
  byId("finding").hidden = !finding;
  if (!finding) return;
  finding.row.setAttribute("aria-selected", true);
  finding.row.scrollIntoView({ block: "nearest" });
  byId("findings").setAttribute("aria-activedescendant", finding.row.id);
  byId("heading").replaceChildren(title(finding), " ", finding.message);
  byId("subjects").replaceChildren(...finding.subjects.flatMap((subject) => cite(subject, finding.hops.length ? 0 : 1)));
  byId("remarks").replaceChildren(...finding.remarks.flatMap(([label, text]) => [make("dt", {}, label), make("dd", {}, text)]));
  byId("hops").replaceChildren(...finding.hops.map((hop, index) => {
    const row = make("li", {}, hop.place, ...hop.changes.map((change) => make("span", { class: "change" }, change)));
    row.onclick = () => step(index);
    return row;
  }));
  byId("walk").hidden = !finding.hops.length;
  byId("figure").hidden = !("map" in finding);
  if ("map" in finding) draw(finding);
  step(0);
}

function draw(finding) {
  topologyMap.show(report.maps[finding.map], finding);
  const keys = [["way", "\u2192 the packet's way", finding.path], ["end", "\u25cf ends", finding.ends],
    ["cut", "\u25cf closed", [...finding.cutNodes, ...finding.cutLinks]]];
  byId("legend").replaceChildren(...keys.filter((key) => key[2].length).map(([role, text]) => make("span", { class: role }, text)));
}

function step(index) {
  const hop = chosen?.hops[index];
  if (!hop) return;
  hopIndex = index;
  [...byId("hops").children].forEach((row, other) => row.setAttribute("aria-current", other === index && "step"));
  byId("position").textContent = `hop ${index + 1} of ${chosen.hops.length}`;
  byId("hop").replaceChildren(...hop.rules.flatMap((rule) => cite(rule, 2)),
    make("p", { class: "place" }, "leaves as"), make("p", { class: "header" }, hop.header));
  if ("map" in chosen) topologyMap.standAt(chosen.at[index]);
}

function cite({ id, role, file, line, last }, context) {
  const lines = report.sources[file], code = make("pre", {});
  for (let number = line - context; number <= last + context; number++) {
    const cited = line <= number && number <= last;
    if (cited || lines[number]?.trim()) code.append(make(cited ? "mark" : "span", {}, make("i", {}, number), lines[number] ?? ""));
  }
  return [make("p", {}, make("b", {}, id), ` ${role} `, make("span", { class: "place" }, `${file}:${line}`)), code];
}

function move(rows) {
  choose(shown[Math.max(0, Math.min(shown.length - 1, shown.indexOf(chosen) + rows))]);
}

const onMap = (action) => () => chosen && "map" in chosen && action();
const KEYS = {
  ArrowDown: () => move(1), ArrowUp: () => move(-1), PageDown: () => move(10), PageUp: () => move(-10),
  Home: () => move(-Infinity), End: () => move(Infinity),
  ArrowRight: () => step(hopIndex + 1), ArrowLeft: () => step(hopIndex - 1),
  "+": onMap(() => topologyMap.zoom(1.4)), "-": onMap(() => topologyMap.zoom(1 / 1.4)), 0: onMap(() => topologyMap.fit()),
  "/": () => byId("search").focus(),
};
const BUTTONS = { next: "ArrowRight", previous: "ArrowLeft", "zoom-in": "+", "zoom-out": "-", "zoom-all": "0" };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target === byId("kind")) return;
  if (target.closest("main, header") && /Up|Down|Home|End/.test(key)) return; // there, these scroll
  if (target === byId("search")) {
    if (key !== "Enter" && key !== "ArrowDown") return;
    byId("findings").focus();
  } else if (key in KEYS) KEYS[key]();
  else return;
  event.preventDefault();
});
for (const [id, key] of Object.entries(BUTTONS)) byId(id).onclick = KEYS[key];
byId("search").oninput = byId("kind").onchange = filter;
for (const text of report.notices) byId("notices").append(make("p", {}, text));
for (const text of report.unchecked) byId("unchecked").lastChild.append(make("li", {}, text));
byId("unchecked").hidden = !report.unchecked.length;
listFindings();
filter();
byId("findings").focus();
