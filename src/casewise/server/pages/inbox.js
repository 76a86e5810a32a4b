// Groups of like alerts, or hosts, with the chosen alert's evidence beside them.

import { changed, changing, download, finished, get, known, upload } from "./api.js";
import { decide } from "./correct.js";
import { attempt, button, count, debounced, empty, fill, h, moment, picker, select, toast, turns } from "./dom.js";
import { badge, KINDS, title, why } from "./why.js";

const PAGE = 50;
const ORDERS = { rank: "Ranked", newest: "Newest", teach: "Teach me next", hosts: "Incidents" };
const STATUSES = ["open", "confirmed", "corrected", "dismissed", "muted", "cleared", "any"];
const view = { order: "rank", status: "open", kind: [], q: "", host: null, start: null, stop: null, offset: 0 };

function filter() {
  const { order, offset, kind, ...rest } = view;
  const hidesDoubt = known.base.can_alert && order !== "teach" && view.status === "open";
  return { ...rest, kind: kind.length || !hidesDoubt ? kind : ["rule", "known", "novel"] };
}

function timeline({ start, step, counts }, narrow) {
  const totals = counts.known.map((_, at) => Object.values(counts).reduce((sum, each) => sum + each[at], 0));
  const most = Math.max(...totals);
  const bars = totals.map((total, at) => {
    const from = start + at * step;
    const parts = Object.entries(counts).filter(([, each]) => each[at]).map(([kind, each]) =>
      h(`i.${kind}`, { style: { height: `${(100 * Math.sqrt(total / most) * each[at]) / total}%` } }));
    const text = `${count(total, "alert")} from ${moment(from)}`;
    return button(parts, () => narrow({ start: from, stop: from + step }), { title: text, ariaLabel: text, tabIndex: total ? 0 : -1 });
  });
  return [h("div.bars", {}, bars), h("div.ends", {}, h("span", {}, `${moment(start)} UTC`),
    h("span", {}, `up to ${count(most)} in ${count(step)} s`), h("span", {}, moment(start + totals.length * step)))];
}

const span = (row) => (known.base.has_times ? moment(row.last).slice(5) : "");

function groupCells(row) {
  const where = [row.host && row.target ? `${row.host} → ${row.target}` : row.host, row.trait];
  return [h("div.clip", {}, badge(row.kind), " ", h("b", {}, title(row))), h("b", {}, count(row.alerts)),
    h("div.clip.dim", {}, where.filter(Boolean).join(" · ") || row.reasons),
    h("div.dim", {}, row.settles ? `would settle about ${count(row.settles)}` : span(row))];
}

function hostCells(row) {
  const kinds = Object.keys(KINDS).filter((kind) => row[kind]);
  return [h("b.clip", {}, row.host), h("b", {}, count(row.alerts)),
    h("div.clip", {}, kinds.map((kind) => [badge(kind), ` ${count(row[kind])} `])), h("div.dim", {}, span(row))];
}

function nothing() {
  const { status, base } = known;
  if (!status.records) {
    return empty("No alerts yet", status.following ? `Waiting for ${status.following}.` :
      "Upload a log or a table, or start the server with --follow LOG.");
  }
  const isNarrowed = view.q || view.host || view.start || view.kind.length || view.status !== "open";
  return isNarrowed ? empty("Nothing passes the filters", "Remove one of them above.") :
    empty("All clear", `None of ${count(status.records, "record")} is waiting. Alerts are kept for ${base.retention.days} days.`);
}

export function inboxPage() {
  const [tools, chart, list, detail] = ["div.row", "div.card.timeline", "div.card.list.scroll", "section.card.scroll"].map((tag) => h(tag));
  const [listing, explaining] = [turns(), turns()];
  let [rows, at, member, alert] = [[], 0, -1, null];
  const search = h("input.grow", {
    type: "search", value: view.q, placeholder: "Search  ( / )", ariaLabel: "Search", maxLength: 200,
    oninput: debounced(() => narrow({ q: search.value }), 200),
  });

  function narrow(change) {
    Object.assign(view, { offset: 0 }, change);
    [rows, at, member] = [[], 0, -1];
    return attempt(refresh);
  }

  async function judge(file) {
    const counts = await finished(upload("uploads", file));
    toast(`${file.name}: ${count(counts.records, "record")} judged, and ${count(counts.kept)} kept for a look.`);
    changed();
  }

  const toggles = (entries, isOn, toggle) => entries.map(([key, text, className]) =>
    button(text, () => toggle(key), { "aria-pressed": isOn(key), className, name: key }));
  const [choices, limits] = [h("div.row"), h("div.row")];
  fill(tools, choices, search, limits, picker("Upload", judge, changing()),
    button("Export", () => attempt(() => download("alerts.csv", filter()))));

  function showTools() {
    const focused = choices.contains(document.activeElement) && document.activeElement.name;
    const orders = Object.entries(ORDERS).filter(([key]) => key !== "hosts" || known.base.host);
    const kinds = Object.entries(KINDS).filter(([key]) => key !== "clear" && (key !== "rule" || known.base.active_rules) &&
      (key !== "known" || known.base.normal.length) && (key === "rule" || known.base.cases));
    fill(choices, h("div.joined", {}, toggles(orders, (key) => key === view.order, (order) => narrow({ order }))),
      toggles(kinds.map(([key, text]) => [key, text, `chip ${key}`]), (key) => view.kind.includes(key), (key) =>
        narrow({ kind: view.kind.includes(key) ? view.kind.filter((each) => each !== key) : [...view.kind, key] })),
      select(STATUSES.map((each) => [each, each]),
        { value: view.status, name: "status", ariaLabel: "Status", onchange: (event) => narrow({ status: event.target.value }) }));
    fill(limits, view.host !== null && button(`${view.host} ×`, () => narrow({ host: null })),
      view.start !== null && button(`from ${moment(view.start).slice(11)} ×`, () => narrow({ start: null, stop: null })));
    if (focused) choices.querySelector(`[name="${focused}"]`)?.focus();
  }

  async function refresh() {
    const [isLatest, chosen] = [listing(), rows[at]];
    const found = await get("inbox", { ...filter(), order: view.order, offset: view.offset, limit: PAGE });
    if (!isLatest()) return;
    if (!found.rows.length && view.offset) return narrow({});
    if (!found.is_current) setTimeout(() => list.isConnected && isLatest() && attempt(refresh), 1000);
    const isHosts = view.order === "hosts";
    const same = chosen ? found.rows.findIndex((row) => (isHosts ? row.host === chosen.host : row.group === chosen.group)) : -1;
    // The alert on show stays put while others arrive, until it is settled.
    const stays = same >= 0 && alert && !isHosts && (await get(`alerts/${alert.id}`).catch(() => null));
    if (!isLatest()) return;
    const kept = stays && stays.group === chosen.group && stays.status === alert.status ? stays : null;
    rows = found.rows;
    showTools();
    chart.hidden = !known.base.has_times || !found.timeline;
    if (!chart.hidden) fill(chart, timeline(found.timeline, narrow));
    const turn = (text, step, disabled) => button(text, () => narrow({ offset: view.offset + step }), { disabled });
    const items = rows.map((row, place) =>
      h(`div.item.${row.kind ?? Object.keys(KINDS).find((kind) => row[kind]) ?? "clear"}`,
        { role: "option", onclick: () => attempt(() => choose(place)), ondblclick: open }, (isHosts ? hostCells : groupCells)(row)));
    fill(list, !rows.length ? nothing() : [h("div", { role: "listbox", ariaLabel: "Alerts", tabIndex: 0 }, items),
      h("div.row", {}, h("span.dim.grow", {}, `${count(found.alerts, "alert")} in ${count(found.total, isHosts ? "host" : "group")}`,
        !found.is_current && "; still ranking…"),
      found.total > PAGE && [turn("Previous", -PAGE, !view.offset), turn("Next", PAGE, view.offset + PAGE >= found.total)])]);
    await choose(same >= 0 ? same : view.order === "teach" ? 0 : at, kept, same >= 0);
  }

  const open = () => view.order === "hosts" && rows[at] && narrow({ order: "rank", host: rows[at].host });

  async function choose(place, kept, isSame) {
    const isMoved = place !== at;
    at = Math.max(0, Math.min(place, rows.length - 1));
    list.querySelectorAll(".item").forEach((item, each) => {
      item.ariaSelected = each === at;
      if (each === at && isMoved) item.scrollIntoView({ block: "nearest" });
    });
    if (!kept) [member, alert] = [isSame ? Math.min(member, rows[at].alerts - 1) : -1, null];
    if (!rows.length) return explaining() && fill(detail, empty("Why", "An alert's evidence shows here."));
    await explain(kept);
  }

  async function explain(kept) {
    const [isLatest, row] = [explaining(), rows[at]];
    const within = view.order === "hosts" ? { host: row.host } : { group: row.group };
    const memberId = async () => (await get("alerts", { ...filter(), ...within, offset: Math.max(member, 0), limit: 1 })).rows[0]?.id;
    const id = kept?.id ?? (member < 0 && row.id !== undefined ? row.id : await memberId());
    const found = kept ?? (id === undefined ? null : await get(`alerts/${id}`));
    if (!isLatest() || !found || document.querySelector("dialog[open]")) return;
    if (JSON.stringify(found) + row.alerts === detail.shows && alert) return;
    [alert, detail.shows] = [found, JSON.stringify(found) + row.alerts];
    const key = (text, letter, more) => button([text, " ", h("kbd", {}, letter)], () => attempt(keys[letter]), more);
    const teaching = known.base.label === null ? [] : [["Confirm", "c"], known.base.normal.length && ["Normal", "n"], ["Relabel", "r"]];
    const actions = [...teaching, ["Dismiss", "d"], ["Mute", "m"]].filter(Boolean).map((pair) => key(...pair, changing()));
    fill(detail, why(found, h("div.row", {}, actions, h("span.grow"), view.order === "hosts" && button("Open this host", open),
      row.alerts > 1 && [h("span.dim", {}, `one of ${count(row.alerts)}`), key("‹", "h", { ariaLabel: "Previous alert" }), key("›", "l", { ariaLabel: "Next alert" })])));
  }

  function step(by) {
    if (!rows.length) return;
    const size = rows[at].alerts;
    member = ((member < 0 && view.order === "teach" ? -1 : Math.max(member, 0)) + by + size) % size;
    return explain();
  }

  const keys = {
    j: () => choose(at + 1), k: () => choose(at - 1), ArrowDown: () => choose(at + 1), ArrowUp: () => choose(at - 1),
    l: () => step(1), h: () => step(-1), "/": () => search.focus(), o: open,
  };
  for (const [letter, intent] of Object.entries({ c: "confirm", n: "normal", r: "relabel", d: "dismiss", m: "mute" })) {
    for (const isGroup of [false, true]) {
      keys[isGroup ? letter.toUpperCase() : letter] = () => alert && known.status.role === "analyst" &&
        decide(alert, intent, isGroup, filter(), () => (alert = null));
    }
  }
  chart.hidden = true;
  return { content: [tools, chart, h("div.split", {}, list, detail)], refresh, keys, watches: ["version", "state"] };
}
