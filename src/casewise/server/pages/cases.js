// Browsing the cases, searching by example, editing and retiring.

import { changing, done, get, known, send } from "./api.js";
import { attempt, button, dialog, empty, field, fill, h, percent, shown, table, turns } from "./dom.js";
import { bar } from "./why.js";

const PAGE = 40;
const MOST_COLUMNS = 200;

function edit(row) {
  const text = (name) => ((row[name] ?? null) === null ? "" : typeof row[name] === "object" ? shown(row[name]) : String(row[name]));
  const inputs = columns().map((name) => [name, h("input", { value: text(name) })]);
  const suggestions = (name) => (name === known.base.label ? Object.keys(known.base.labels) : known.base.categories[name]);
  const note = h("input");
  const fields = h("div.fields.scroll.short", {}, inputs.map(([name, input]) => field(name, input, suggestions(name))));
  const before = inputs.map(([, input]) => input.value);
  dialog(`Edit case ${row.case_id}`, [fields, h("p.fields", {}, field("Note", note))], "Save", async () => {
    const values = Object.fromEntries(inputs.map(([name, input]) => [name, input.value]).filter(([, value], at) => value !== before[at]));
    const change = await send(`cases/${row.case_id}`, { values, note: note.value || null }, { method: "PATCH" });
    done(`${change.summary}.`, "undo", { change: change.id });
  });
}

async function retire(row) {
  const change = await send(`cases/${row.case_id}`, undefined, { method: "DELETE" });
  done(`${change.summary}.`, "undo", { change: change.id });
}

// The label, then the columns of the search, then the rest.
function columns(first = []) {
  const { label, columns: all } = known.base;
  return [...new Set([...(label === null ? [] : [label]), ...first, ...all])].slice(0, MOST_COLUMNS);
}

function results(rows, searched) {
  const names = columns(searched);
  const extra = "family" in rows[0] ? ["family"] : [];
  const cell = (row, name) => h("td", { title: shown(row[name]) }, shown(row[name]), searched.includes(name) && bar(row.similarities[name]));
  return table(["", "case", searched.length > 0 && "similarity", ...extra, ...names].filter((name) => name !== false), rows.map((row) => h("tr", {},
    h("td", {}, button("Edit", () => edit(row), changing({ className: "quiet" })),
      button("Retire", () => attempt(() => retire(row)), changing({ className: "quiet" }))),
    h("td", {}, row.case_id), searched.length > 0 && h("td", {}, h("b", {}, percent(row.similarity))),
    [...extra, ...names].map((name) => cell(row, name)))));
}

export function casesPage() {
  const features = known.base.features.slice(0, MOST_COLUMNS);
  const inputs = features.map(({ name }) => [name, h("input", { autocomplete: "off" })]);
  const where = h("input", { placeholder: "such as  case_id > 100", autocomplete: "off" });
  const diverse = h("input", { type: "checkbox" });
  const [found, footer, turn] = [h("div.scroll.grow"), h("div.row"), turns()];
  let [starts, asked] = [[0], { query: {}, where: "" }];

  async function refresh() {
    if (!features.length) return fill(found, empty("No cases", "This base has rules alone."));
    const [isLatest, searched] = [turn(), Object.keys(asked.query)];
    try {
      const answer = searched.length ? await send("find", { ...asked, k: PAGE }) :
        { cases: await get("cases", { where: asked.where, start: starts.at(-1), limit: PAGE + 1 }), notices: [] };
      if (!isLatest()) return;
      const [rows, next] = [answer.cases.slice(0, PAGE), answer.cases[PAGE]];
      const given = rows[0]?.similarities ? Object.keys(rows[0].similarities) : [];
      fill(found, rows.length ? results(rows, given) : empty("No case passes the filter", "Loosen it, or clear the search."));
      const go = (text, move, disabled) => button(text, () => { move(); refresh(); }, { disabled });
      fill(footer, h("span.dim.grow", {}, answer.notices.join(" ") || (searched.length ? "The most similar first." : "By id.")),
        !searched.length && [go("Previous", () => starts.pop(), starts.length < 2), go("Next", () => starts.push(next.case_id), !next)]);
    } catch (error) {
      if (isLatest()) fill(found, empty("That search cannot be run", error.message));
    }
  }

  function onsubmit(event) {
    event?.preventDefault();
    const query = Object.fromEntries(inputs.map(([name, input]) => [name, input.value.trim()]).filter(([, value]) => value));
    [starts, asked] = [[0], { query, where: where.value, diverse: diverse.checked }];
    refresh();
  }

  const form = h("form.card.stack", { onsubmit, onreset: () => setTimeout(onsubmit) },
    h("div", {}, h("h2", {}, "Search by example"), h("span.dim", {}, "Fields left blank do not count.")),
    h("div.fields", {}, field("Filter", where), field("Diverse", diverse)),
    h("div.row", {}, h("button.main", {}, "Search"), h("button", { type: "reset" }, "Clear")),
    h("div.scroll", {}, h("div.fields", {}, inputs.map(([name, input]) => field(name, input, known.base.categories[name])))));
  return {
    content: h("div.split.narrow", {}, form, h("section.card.stack", {}, found, footer)),
    refresh, keys: { "/": () => where.focus() }, watches: ["state"],
  };
}
