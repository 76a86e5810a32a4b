// Deciding on an alert or its group, with what that would change shown first.

import { done, known, send } from "./api.js";
import { count, debounced, dialog, field, fill, h, select, turns } from "./dom.js";
import { title } from "./why.js";

const EXPIRIES = [["", "Never"], ["1d", "In a day"], ["7d", "In a week"], ["30d", "In 30 days"], ["365d", "In a year"]];
const TITLES = { dismiss: "Dismiss, and teach nothing", mute: "Mute this group, and keep counting it" };

function effect(found) {
  if (!found.taught) return h("p", {}, `This settles ${count(found.alerts, "alert")}.`);
  const about = found.estimated ? "about " : "";
  const narrow = found.scopes.filter((scope) => scope !== "all");
  const harm = known.base.normal.length ? count(found.attacks_changed, "known attack") : count(found.cases_changed, "known case");
  return [
    h("p", {}, `This settles ${count(found.alerts, "alert")}, and teaches ${count(found.taught, "record")}`,
      found.new_labels.length > 0 && ` under the new label “${found.new_labels[0]}”`,
      narrow.length ? `, only where ${narrow.join(" or ")}.` : ", for all records."),
    h("p", {}, "It would change ", h("b", {}, about + count(found.others_changed, "other open alert")),
      found.others_cleared > 0 && ` (${about}${count(found.others_cleared)} would stop alerting)`,
      " and ", h(found.attacks_changed ? "b.error" : "b", {}, harm), "."),
  ];
}

export function decide(alert, intent, isGroup, filter, onsaved) {
  const { base } = known;
  const teaches = !(intent in TITLES);
  if (teaches && base.label === null) return;
  // A novel alert's verdict is just what it is least unlike, so confirming it takes a name.
  const confirmed = alert.kind !== "doubtful" && base.normal.includes(alert.verdict) ? "" : alert.verdict;
  const label = h("input", {
    required: true, autocomplete: "off", placeholder: "A known label, or a new name",
    value: { confirm: confirmed, normal: base.normal[0] }[intent] ?? "",
  });
  const reach = select([["", `Alert ${alert.id}`], ["group", `Its group: ${[title(alert), alert.host, alert.trait].filter(Boolean).join(", ")}`]], { value: isGroup || intent === "mute" ? "group" : "" });
  const scope = h("input", { autocomplete: "off", placeholder: base.host ? "Normal: this host. Attacks: all" : "all" });
  const [note, expires, normal] = [h("input", { autocomplete: "off" }), select(EXPIRIES, {}), h("input", { type: "checkbox" })];
  const outcome = h("div.effect", { role: "status" });
  const asked = () => ({
    alert: alert.id, action: teaches ? "teach" : intent, group: reach.value ? filter : null, note: note.value || null,
    overrules: alert.decision?.id ?? 0,
    ...(teaches && { label: label.value, scope: scope.value || null, expires: expires.value || null, normal: normal.checked }),
  });
  const turn = turns();
  let [previewed, shown, pending] = [null, null, null];
  const key = () => JSON.stringify({ ...asked(), note: null });

  async function preview() {
    const [isLatest, mine] = [turn(), key()];
    if (mine === previewed) return;
    previewed = null;
    if (teaches && !label.value.trim()) return fill(outcome, h("p.dim", {}, "Give a label to see what it would change."));
    fill(outcome, h("p.dim", {}, "Working out what it would change…"));
    try {
      const found = await send("decisions/preview", asked());
      if (isLatest()) [previewed, shown] = [mine, found];
      if (isLatest()) fill(outcome, effect(found));
    } catch (error) {
      if (isLatest()) fill(outcome, h("p.error", {}, error.message));
    }
  }

  const where = ["all", alert.host && `host=${alert.host}`].filter(Boolean);
  const fields = h("div.fields", { oninput: debounced(() => fields.isConnected && (pending = preview()), 250) },
    teaches && field("Label", label, Object.keys(base.labels)), field("Note", note), intent !== "mute" && field("Applies to", reach),
    teaches && [field("Scope", scope, where), field("Expires", expires), base.normal.length > 0 && field("A new label is harmless", normal)]);
  dialog(TITLES[intent] ?? "Teach the case base", [fields, outcome], "Save", async () => {
    // Nobody should change a known attack without having seen that it would.
    const wasSeen = key() === previewed;
    await pending;
    await preview();
    if (!wasSeen && shown?.attacks_changed) throw new Error("That changes known attacks. Save again if you mean it.");
    const made = await send("decisions", { ...asked(), newest: shown?.newest });
    onsaved();
    done(`${count(made.count, "alert")} ${made.status}${made.label ? ` as ${made.label}` : ""}.`, `decisions/${made.id}/undo`);
  });
  (teaches && !label.value ? label : note).focus();
  pending = preview();
}
