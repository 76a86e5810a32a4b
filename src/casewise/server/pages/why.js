// A record beside its precedents and its closest normal case.

import { known } from "./api.js";
import { button, count, fill, h, moment, percent, shown, table } from "./dom.js";

export const KINDS = { rule: "Rule hit", known: "Known attack", novel: "Novel", doubtful: "Doubtful", clear: "Clear" };
const FIRST = 14;
let showsAll = false;

export const badge = (kind) => h(`span.badge.${kind}`, {}, KINDS[kind]);

export function title(row) {
  if (row.kind === "rule") return row.rule;
  if (row.kind === "novel") return row.verdict === null ? "Unlike any case" : `Unlike ${row.verdict}`;
  return row.kind === "doubtful" ? `Perhaps ${row.verdict}` : row.verdict ?? "Like a known case";
}

export const bar = (share) =>
  h("span.bar", { title: `${percent(share)} alike` }, h("i", { style: { width: percent(share) } }));

function beside({ precedents, closest_normal, rival }) {
  const cases = new Map([[precedents[0].case_id, ["Precedent", precedents[0]]]]);
  const contrast = closest_normal && !cases.has(closest_normal.case_id) ? ["Closest normal", closest_normal] : ["Rival", rival];
  if (closest_normal?.case_id === precedents[0].case_id) cases.set(closest_normal.case_id, ["Closest normal", closest_normal]);
  const others = precedents.slice(1).filter((each) => each.case_id !== contrast[1]?.case_id);
  for (const each of others.slice(0, 1)) cases.set(each.case_id, ["Precedent", each]);
  if (contrast[1]) cases.set(contrast[1].case_id, contrast);
  return [...cases.values()];
}

function comparison(found) {
  const [cases, { weights }] = [beside(found), found.precedents[0]];
  const named = [found.result.unusual, found.result.reasons].flatMap((text) => text?.split("; ") ?? []);
  const telling = (name) => (named.includes(name) ? 9 - named.indexOf(name) : 0) +
    Math.max(...cases.map(([, each]) => each.weights[name] * (1 - each.similarities[name]))) + weights[name] / 1000;
  const names = Object.keys(weights).sort((a, b) => telling(b) - telling(a));
  const header = cases.map(([role, each]) => [h("small", {}, role), h("b", {}, each.label === null ? `case ${each.case_id}` : shown(each.label)),
    h("small", { title: `Case ${each.case_id}, which stands for ${count(each.rows, "row")}` }, `${percent(each.similarity)} · #${each.case_id}`)]);
  const row = (name) => h("tr", {}, h("td", { title: name }, name), h("td.dim", {}, percent(weights[name])),
    h("td", { title: shown(found.record[name]) }, shown(found.record[name])),
    cases.map(([, each]) => h("td", { title: shown(each.values[name]) }, shown(each.values[name]), bar(each.similarities[name]))));
  const whole = h("div.compare");
  const draw = () => fill(whole,
    table(["Feature", "Weight", h("b", {}, "This record"), ...header], names.slice(0, showsAll ? 2000 : FIRST).map(row)),
    names.length > FIRST && h("p", {}, button(showsAll ? "Show fewer" : `Show all ${count(names.length, "feature")}`, () => {
      showsAll = !showsAll;
      draw().querySelector("button").focus();
    })));
  return draw();
}

export function why(alert, actions) {
  const { why: found, decision } = alert;
  const facts = [known.base.has_times && `${moment(alert.time)} UTC`, alert.host && [alert.host, alert.target].filter(Boolean).join(" → "),
    known.base.can_alert && `score ${alert.score.toFixed(2)}`, alert.confidence !== null && ["known", "doubtful"].includes(alert.kind) && `${percent(alert.confidence, 0)} sure`];
  const aside = Object.keys(known.base.set_aside).filter((name) => (found.record[name] ?? null) !== null && !name.startsWith("ctx_"));
  const lead = alert.kind === "rule" && !found.summary.includes(alert.rule) ? `It matched the rule ${alert.rule}. ` : "";
  return [
    h("div.row", {}, badge(alert.kind), h("b", {}, `Alert ${alert.id}`), h("span.dim", {}, facts.filter(Boolean).join(" · "))),
    h("p.sentence", {}, lead + found.summary),
    decision && h("p.dim", {}, `${decision.who} ${decision.status} this`, decision.label && ` as ${decision.label}`,
      ` at ${moment(decision.time)} UTC`, decision.note ? `: ${decision.note}` : "."),
    actions,
    found.rules.filter((near) => near.failed.length).slice(0, 3).map((near) =>
      h("p.dim", {}, `It nearly matches the rule ${near.rule.sid}, ${near.rule.message}, but for ${near.failed[0][0]}.`)),
    found.precedents.length ? comparison(found) :
      table(["Field", "This record"], Object.entries(found.record).map(([name, value]) => h("tr", {}, h("td", {}, name), h("td", {}, shown(value))))),
    aside.length > 0 && h("p.dim", {}, "Not compared: ", aside.map((name) => `${name} ${shown(found.record[name])}`).join(" · ")),
  ];
}
