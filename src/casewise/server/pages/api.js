// The JSON API, and what every page knows of the server.

import { h, toast } from "./dom.js";

export const known = { status: null, base: null };
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

// Properties for a control that changes something.
export const changing = (more = {}) =>
  known.status.role === "analyst" ? more : { ...more, disabled: true, title: "This token may only read" };

function address(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  return `api/${path}?${new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== ""))}`;
}

async function call(method, path, query, body) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const headers = { Authorization: `Bearer ${token.get()}`, ...(isJson && { "Content-Type": "application/json" }) };
  const response = await fetch(address(path, query), { method, headers, body: isJson ? JSON.stringify(body) : body })
    .catch(() => { throw new Error("The server does not answer. Is casewise serve still running?"); });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const get = async (path, query) => (await call("GET", path, query)).json();
export const send = async (path, body, { method = "POST", query } = {}) =>
  (await call(method, path, query, body)).json();
export const upload = (path, file) => send(path, file, { query: { name: file.name.slice(0, 200) } });

export async function download(path, query) {
  const href = URL.createObjectURL(await (await call("GET", path, query)).blob());
  h("a", { href, download: path.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export async function finished(started, onstep = () => {}) {
  let job = await started;
  for (let pause = 40; job.state === "running"; pause = Math.min(2 * pause, 400)) {
    onstep(`${job.step}…`);
    await new Promise((resume) => setTimeout(resume, pause));
    job = await get(`jobs/${job.id}`);
  }
  onstep("");
  if (job.error) throw new Error(job.error);
  if (job.notices.length) toast(job.notices.join(" "), { isError: true });
  return job.result;
}

export const changed = () => dispatchEvent(new Event("changed"));

let lastUndo = null;
export const undoLast = () => (lastUndo ? lastUndo() : toast("Nothing to undo here. Older changes are under Quality and history."));

// Say what was done, with one click or one key to take it back.
export function done(text, path, body) {
  lastUndo = async function undo() {
    await send(path, body);
    if (lastUndo === undo) lastUndo = null;
    toast("Undone.");
    changed();
  };
  toast(text, { undo: lastUndo });
  changed();
}
