// The weights: a heat map, sliders, the library, the experts, and learning again.

import { changed, changing, done, download, finished, get, known, send, upload } from "./api.js";
import { attempt, button, card, count, debounced, dialog, empty, field, fill, h, percent, picker, select, table, toast, turns } from "./dom.js";

const MOST_FEATURES = 50;
const MOST_LABELS = 30;

const heaviest = (weights) => Object.keys(weights).sort((a, b) => weights[b] - weights[a]).slice(0, MOST_FEATURES);
const accuracy = ({ before, after }) =>
  (after === null ? "There is too little to validate on." : `Held-out accuracy ${percent(before, 2)} → ${percent(after, 2)}.`);

function heatMap(found) {
  const [names, rows] = [heaviest(found.global), [["All cases", found.global], ...Object.entries(found.labels).slice(0, MOST_LABELS)]];
  const most = Math.max(...rows.flatMap(([, weights]) => names.map((name) => weights[name])));
  const cell = (label, name, weight) => h("td", {
    title: `${label}, ${name}: ${percent(weight)}`, ariaLabel: percent(weight),
    style: { background: `color-mix(in srgb, var(--accent) ${100 * (weight / most) ** 0.7}%, var(--card))` },
  });
  const grid = table(["", ...names], rows.map(([label, weights]) => h("tr", {}, h("th", {}, label), names.map((name) => cell(label, name, weights[name])))));
  grid.className = "heat";
  return card("Which features matter for which label", h("div.scroll", { tabIndex: 0 }, grid),
    h("p.dim", {}, `Method: ${found.method}. The strongest colour is ${percent(most)} of the similarity.`,
      rows.length > 1 && new Set(rows.map(([, weights]) => JSON.stringify(weights))).size === 1 && " Here, all labels share the same weights."));
}

function sliders(found, draft) {
  const [grid, outcome, turn] = [h("div.sliders.scroll.short"), h("p", { role: "status" }), turns()];
  const request = (more) => send("weights", { weights: draft.moved, label: draft.label || null, ...more });
  const trial = debounced(async () => {
    const isLatest = turn();
    const say = (text) => isLatest() && (outcome.textContent = text);
    if (!Object.keys(draft.moved).length) return say("Move a slider to see its effect. The others share what is left.");
    say(await finished(request({ dry_run: true }), say).then(accuracy, (error) => error.message));
  }, 300);

  function draw() {
    const weights = found.labels[draft.label] ?? found.global;
    const manual = (draft.label ? found.manual.labels[draft.label] : found.manual.global) ?? {};
    fill(grid, heaviest(weights).map((name) => {
      const share = draft.moved[name] ?? weights[name];
      const output = h(name in draft.moved || name in manual ? "output.moved" : "output", {}, percent(share));
      const oninput = ({ target }) => {
        output.className = "moved";
        output.value = percent((draft.moved[name] = +(target.value ** 2).toFixed(4)));
        trial();
      };
      // Most shares are small, so the scale is a square root.
      return [field(name, h("input", changing({ type: "range", min: 0, max: 1, step: 0.01, value: Math.sqrt(share), oninput }))), output];
    }));
    trial();
  }

  const save = (more) => attempt(async () => {
    if (!more && !Object.keys(draft.moved).length) return toast("Move a slider first.");
    const result = await finished(request(more), (text) => (outcome.textContent = text));
    draft.moved = {};
    done(`Weights set. ${accuracy(result)}`, "undo", { change: result.change });
  });
  const choose = (change) => Object.assign(draft, { moved: {} }, change) && draw();
  const labels = select([["", "All cases"], ...Object.keys(found.labels).map((name) => [name, name])],
    { value: draft.label, ariaLabel: "Whose weights", onchange: () => choose({ label: labels.value }) });
  draft.redraw = draw;
  draw();
  return card("Set weights", h("div.row", {}, labels, h("span.grow"), button("Reset", () => choose()),
    button("Back to learned", () => save({ weights: null }), changing()), button("Apply", () => save(), changing({ className: "main" }))), outcome, grid);
}

function library(found, draft) {
  const outcome = h("p", { role: "status" });
  const use = (entry) => {
    draft.moved = { ...entry.weights };
    draft.redraw();
  };
  const suggest = async () => {
    if (!Object.keys(draft.moved).length) return fill(outcome, "First move the sliders of the features that you care about.");
    const { entry, similarity } = await send("weights/suggest", { weights: draft.moved });
    fill(outcome, "Closest: ", h("b", {}, entry.name), `, ${percent(similarity)} similar. `, button("Put on the sliders", () => use(entry)));
  };
  const save = () => {
    const [name, note] = [h("input", { required: true }), h("input")];
    dialog("Save the weights in force", h("div.fields", {}, field("Name", name), field("Note", note)), "Save", () =>
      send("weights/library", { name: name.value, note: note.value || null, label: draft.label || null }).then(changed));
  };
  const rows = found.library.map((entry) => h("tr", {}, h("td", {}, entry.name), h("td.wrap.dim", {}, entry.note),
    h("td", {}, button("Try", () => use(entry), changing({ className: "quiet" })))));
  return card("Weight library", rows.length ? table(["Entry", "Note", ""], rows) : h("p.dim", {}, "Saved weights can be suggested later, from just the features that you care about."),
    h("p.row", {}, button("Suggest from the sliders", () => attempt(suggest), { disabled: !rows.length }), button("Save current", save, changing())), outcome);
}

function experts(found) {
  const stored = ({ change }) => done("Scores stored. Learn with “composite” or “expert” to use them.", "undo", { change });
  const score = () => {
    const label = select(Object.keys(found.labels).map((name) => [name, name]), {});
    const inputs = heaviest(found.global).map((name) => [name, h("input", { type: "number", min: 0, max: 10, step: "any" })]);
    const scores = () => Object.fromEntries(inputs.filter(([, input]) => input.value).map(([name, input]) => [name, +input.value]));
    dialog("How much does each feature tell of this label, from 0 to 10?",
      h("div.fields.scroll.short", {}, field("Label", label), inputs.map((pair) => field(...pair))), "Save",
      () => send("weights/scores", { label: label.value, scores: scores() }).then(stored));
  };
  const rows = found.disputes.slice(0, 100).map((each) =>
    h("tr", {}, [each.label, each.feature, `${each.lowest} to ${each.highest}`, each.mean.toFixed(1)].map((text) => h("td", {}, text))));
  const summary = found.experts.length ? `Scored by ${found.experts.join(", ")}, with ${count(found.disputes.length, "dispute")}.` : "No scores yet.";
  return card("Experts' questionnaire", h("p.dim", {}, summary),
    rows.length > 0 && h("div.scroll.short", {}, table(["Label", "Feature", "Scores", "Mean"], rows)),
    h("p.row", {}, button("Score a label", score, changing()),
      button("Download the sheet", () => attempt(() => download("weights/questionnaire.csv", { next_round: found.experts.length > 0 }))),
      picker("Upload a sheet", (file) => upload("weights/questionnaire", file).then(stored), changing())));
}

function learning(found, outcome) {
  const method = select(found.methods.map((name) => [name, name]), { value: found.method, ariaLabel: "Method" });
  const learn = async () => {
    const result = await finished(send("weights/learn", { method: method.value }), (text) => (outcome.textContent = text));
    outcome.textContent = `${accuracy(result)} ${result.change ? "Kept." : "That is worse, so it was not kept."}`;
    if (result.change) done(`Learned. ${accuracy(result)}`, "undo", { change: result.change });
  };
  return card("Learn again", h("div.row", {}, method, button("Learn from all the cases", () => attempt(learn), changing())), outcome);
}

export function weightsPage() {
  const [content, draft, outcome] = [h("div.stack"), { label: "", moved: {} }, h("p", { role: "status" })];
  content.style.flex = "none";
  async function refresh() {
    if (!known.base.features.length) return fill(content, empty("No weights", "This base has rules alone."));
    const [found, hasLabels] = [await get("weights"), known.base.label !== null];
    fill(content, heatMap(found), h("div.columns", {}, sliders(found, draft),
      h("div.stack", {}, hasLabels && learning(found, outcome), library(found, draft), hasLabels && experts(found))));
  }
  return { content, refresh, watches: ["state"] };
}
