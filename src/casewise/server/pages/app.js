// Signing in, choosing the page, keys, and keeping up with the server.

import { get, known, token, undoLast } from "./api.js";
import { casesPage } from "./cases.js";
import { attempt, count, dialog, empty, field, fill, h, table } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { qualityPage } from "./quality.js";
import { weightsPage } from "./weights.js";

const PAGES = { inbox: inboxPage, cases: casesPage, weights: weightsPage, quality: qualityPage };
const KEYS = [
  ["j, k", "Next or previous group"], ["h, l", "Another alert of the group"],
  ["c", "Confirm the verdict"], ["n", "It is normal"], ["r", "Relabel, or name a new attack"],
  ["d", "Dismiss, teaching nothing"], ["Shift with c, n, r, d", "The same for the whole group"],
  ["m", "Mute the group, and keep counting it"], ["u", "Undo"], ["/", "Search"], ["1 to 4", "Pages"],
];
const main = document.querySelector("main");
const part = (id) => document.getElementById(id);
let page = null;
let polling = Promise.resolve();

function show() {
  const name = Object.hasOwn(PAGES, location.hash.slice(1)) ? location.hash.slice(1) : "inbox";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  page = PAGES[name]();
  fill(main, page.content);
  attempt(page.refresh);
}

function signIn() {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim().split("#token=").pop().replace(/[^!-~]/g, ""));
    poll();
  };
  const why = token.get() ? "That token is not known. A restart makes new ones, unless the server has --tokens." : "";
  sessionStorage.removeItem("token");
  page = known.status = null;
  fill(main, empty("Open the link that casewise serve printed", why),
    h("form.row.empty", { onsubmit }, field("Or paste its token", input), h("button.main", {}, "Sign in")));
}

async function catchUp() {
  // What a dialog is about must stay as it is behind it.
  if (!token.get() || document.querySelector("dialog[open]")) return;
  try {
    const [before, status] = [known.status, await get("status")];
    if (before?.state !== status.state) known.base = await get("base");
    known.status = status;
    const doing = status.jobs.map((job) => job.step);
    if (status.judging) doing.push(`Judging ${count(status.judging, "alert")} again`);
    part("activity").textContent = doing.length ? `${doing.join("; ")}…` : "";
    part("identity").textContent = [known.base.name, count(known.base.cases, "case"),
      status.following && `following ${status.following}`, status.name + (status.role === "reader" ? " (read-only)" : ""),
    ].filter(Boolean).join(" · ");
    fill(part("problems"), Object.entries(status.problems).map((pair) => h("p.error", {}, pair.join(": "))),
      status.notices.slice(-1).map((text) => h("p.dim", {}, text)));
    if (!page) show();
    else if (page.watches.some((name) => before[name] !== status[name])) await page.refresh();
  } catch (error) {
    if (error.status === 401) signIn();
    else fill(part("problems"), h("p.error", {}, error.message));
  }
}

const poll = () => (polling = polling.then(catchUp));

async function keepPolling() {
  if (!document.hidden) await poll();
  setTimeout(keepPolling, 1500);
}

function route() {
  if (!location.hash.startsWith("#token=")) return page && show();
  token.set(location.hash.slice("#token=".length));
  history.replaceState(null, "", "#inbox");
  page = known.status = null;
}

const help = () => dialog("Keys", table(["Key", "Does"], KEYS.map((pair) => h("tr", {}, pair.map((text) => h("td", {}, text))))));

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !page || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=range], [type=checkbox]), select")) {
    if (event.key !== "Escape") return;
    event.preventDefault(); // Or a search would be cleared.
    return event.target.blur();
  }
  const name = /^\d$/.test(event.key) && Object.keys(PAGES)[event.key - 1];
  const action = name ? () => (location.hash = name) : { "?": help, u: undoLast, ...page.keys }[event.key];
  if (!action) return;
  event.preventDefault();
  attempt(action);
});
addEventListener("hashchange", route);
addEventListener("changed", poll);
part("help").onclick = help;
part("theme").onclick = () => {
  const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  document.documentElement.dataset.theme = localStorage.theme = isDark ? "light" : "dark";
  if (page) attempt(page.refresh);
};
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
route();
if (!token.get()) signIn();
keepPolling();
