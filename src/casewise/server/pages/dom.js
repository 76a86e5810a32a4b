// Elements are only ever made here, and strings only ever become text nodes.

export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (value === undefined || value === null) continue;
    if (key === "style") Object.assign(element.style, value);
    else if (key.includes("-") || key === "list" || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

export const count = (number, noun) =>
  number.toLocaleString("en") + (noun ? ` ${noun}${number === 1 ? "" : "s"}` : "");
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const moment = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");

export function shown(value) {
  if (value === null || value === undefined) return "—";
  if (typeof value === "number" && !Number.isInteger(value)) return String(+value.toPrecision(Math.abs(value) < 1 ? 4 : 7));
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export const button = (text, onclick, more = {}) => h("button", { type: "button", onclick, ...more }, text);
export const empty = (title, ...text) => h("div.empty", {}, h("h2", {}, title), h("p", {}, text));
export const card = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);

export const table = (header, rows) =>
  h("table", {}, h("thead", {}, h("tr", {}, header.map((name) => h("th", {}, name)))), h("tbody", {}, rows));

export const select = (options, properties) =>
  Object.assign(h("select", properties, options.map(([value, text]) => h("option", { value }, text))),
    properties.value === undefined ? {} : { value: properties.value });

let serial = 0;

// A label and its input, with any suggestions, for a `.fields` grid.
export function field(text, input, suggestions = []) {
  input.id = `field-${++serial}`;
  if (suggestions.length) input.setAttribute("list", `list-${serial}`);
  const list = h("datalist", { id: `list-${serial}` }, suggestions.map((value) => h("option", { value })));
  return [h("label.clip", { htmlFor: input.id, title: text }, text), input, suggestions.length > 0 && list];
}

export function toast(text, { undo, isError } = {}) {
  const undoing = undo && button("Undo", () => attempt(undo).then(() => note.remove()));
  const note = h(isError ? "div.error" : "div", {}, h("span.grow", {}, text), undoing,
    button("×", () => note.remove(), { className: "quiet", ariaLabel: "Close" }));
  const area = document.getElementById("toasts");
  fill(area, area.querySelector(".error"), note);
  setTimeout(() => note.remove(), isError ? 20000 : 12000);
}

export async function attempt(work) {
  try {
    return await work();
  } catch (error) {
    toast(error.message, { isError: true });
  }
}

// A modal form. It stays open, with the message, if `submit` fails.
export function dialog(title, content, action, submit) {
  const problem = h("p.error", { role: "alert" });
  const main = action && h("button.main", {}, action);
  const onsubmit = async (event) => {
    event.preventDefault();
    main.disabled = true;
    try {
      await submit();
      box.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    main.disabled = false;
  };
  const footer = h("footer", {}, button(action ? "Cancel" : "Close", () => box.close()), main);
  const box = h("dialog", { onclose: () => { box.remove(); dispatchEvent(new Event("changed")); }, ariaLabel: title },
    h("form", { onsubmit }, h("h2", {}, title), content, problem, footer));
  document.body.append(box);
  box.showModal();
  return box;
}

export function debounced(work, delay) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, delay);
  };
}

// Gives a check that holds until it is asked for another, so a slow answer cannot overwrite a newer one.
export function turns() {
  let latest = 0;
  return () => {
    const mine = ++latest;
    return () => mine === latest;
  };
}

export function picker(text, chosen, more) {
  const onchange = () => {
    const files = [...input.files];
    input.value = "";
    attempt(async () => { for (const file of files) await chosen(file); });
  };
  const input = h("input", { type: "file", hidden: true, multiple: true, onchange });
  return h("span", {}, button(text, () => input.click(), more), input);
}
