// How well the base does, and all that was done to it.

import { changed, changing, finished, get, known, send, upload } from "./api.js";
import { attempt, button, card, count, fill, h, moment, percent, picker, table } from "./dom.js";

function plots(found) {
  const ink = getComputedStyle(document.body).color;
  return h("div.plots", {}, Object.entries(found.plots).map(([name, svg]) => h("figure", {}, h("h3", {}, name),
    h("img", { alt: name, src: `data:image/svg+xml,${encodeURIComponent(svg.replaceAll(found.ink, ink))}` }))));
}

const age = (found) => (found.state === known.status.state ? "" : ` The base has changed since (revision ${found.revision}).`);

function evaluation(found) {
  if (!found) return h("p.dim", {}, "Nothing is measured yet. Use the held-out cases or, better, a labelled file that the base has never seen.");
  const { figures } = found;
  const tiles = [["Accuracy", figures.accuracy], ["Macro F1", figures.macro_f1],
    ["Attacks caught", figures.alerts?.detection_rate], ["False alarms", figures.alerts?.false_alarm_rate]];
  const caution = found.source === "held-out cases" ? " The weights may have seen them, which flatters." : "";
  return [h("p.dim", {}, `On ${found.source}: ${count(figures.rows, "record")}.${caution}${age(found)}`),
    h("div.tiles", {}, tiles.filter(([, value]) => typeof value === "number").map(([name, value]) => h("div", {}, h("b", {}, percent(value, 2)), name))),
    plots(found)];
}

const selection = (found) => (found ?
  [h("p.dim", {}, `From ${found.source}: ${found.figures.features.join(", ")}.${age(found)}`), plots(found)] :
  h("p.dim", {}, "See how few features would do. The base stays as it is."));

function history(log, decisions) {
  const undo = (path, body) => button("Undo", () => attempt(() => send(path, body).then(changed)), changing({ className: "quiet" }));
  const entries = [
    ...log.map((each) => ({ ...each, time: Date.parse(each.time) / 1000, undone: each.undone_by,
      undo: !["build", "purge"].includes(each.kind) && undo("undo", { change: each.change }) })),
    ...decisions.filter((each) => !each.change).map((each) => ({ ...each, undo: undo(`decisions/${each.id}/undo`),
      summary: `${each.status === "muted" ? "Muted the group of" : "Dismissed"} ${count(each.count, "alert")}` })),
  ].sort((a, b) => a.time - b.time).reverse();
  return table(["Change", "Time (UTC)", "Who", "What", "Note", ""], entries.map((each) => h(each.undone ? "tr.undone" : "tr", {},
    h("td", {}, each.change), h("td", {}, moment(each.time)), h("td", {}, each.who),
    h("td.wrap", {}, each.summary), h("td.wrap", {}, each.note), h("td", {}, !each.undone && each.undo))));
}

export function qualityPage() {
  const [measured, path, changes, step] = [h("div"), h("div"), h("div.scroll.short"), h("span.dim", { role: "status" })];
  const run = (started) => finished(started, (text) => (step.textContent = text)).then(refresh);
  const job = (text, route) => button(text, () => attempt(() => run(send(route))), changing());

  async function refresh() {
    const [found, log, decisions] = await Promise.all(["quality", "log", "decisions"].map((name) => get(name)));
    fill(measured, evaluation(found.evaluation));
    fill(path, selection(found.selection));
    fill(changes, history(log, decisions));
  }

  const content = [
    known.base.label !== null && [
      card("Quality", h("div.row", {}, job("Measure on held-out cases", "quality/held-out"),
        picker("Measure on a labelled file", (file) => run(upload("quality/uploads", file)), changing()), step), measured),
      card("Feature selection", job("Find the selection path", "quality/selection"), path),
    ],
    card("History", changes),
  ];
  return { content, refresh, watches: ["state", "version"] };
}
