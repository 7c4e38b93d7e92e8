// Forms and their fields.

import { button, whileBusy } from "./controls.js";
import { fill, h } from "./dom.js";
import { failure } from "./notices.js";

let hints = 0;

/** @type {(value?: string, more?: Partial<HTMLInputElement>) => HTMLInputElement} */
export const input = (value = "", more = {}) =>
  h("input", { value, autocomplete: "off", autocapitalize: "off", spellcheck: false, ...more });

/** @type {(value?: string, more?: Partial<HTMLTextAreaElement>) => HTMLTextAreaElement} */
export const textArea = (value = "", more = {}) =>
  h("textarea", { value, rows: 1, autocapitalize: "off", spellcheck: false, ...more });

/** @type {(more?: Partial<HTMLInputElement>) => HTMLInputElement} */
export const secretInput = (more = {}) => input("", { type: "password", autocomplete: "new-password", ...more });

/**
 * A value that is not among the options becomes one, so that saving keeps it.
 * @param {[value: string, label: string][]} options
 */
export function select(options, value = options[0][0]) {
  const all = options.some(([each]) => each === value) ? options : [...options, [value, value]];
  return h(
    "select",
    { value },
    all.map(([value, label]) => h("option", { value }, label)),
  );
}

/** @type {(label: string, control: HTMLElement, hint?: Child) => HTMLElement} */
export function field(label, control, hint) {
  const note = hint ? h("p.hint", { id: `hint-${++hints}` }, hint) : undefined;
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div.field", {}, h("label", {}, h("span", {}, label), control), note);
}

/** @type {(label: Child, checked: boolean) => [HTMLInputElement, HTMLElement]} */
export function checkbox(label, checked) {
  const box = h("input", { type: "checkbox", checked });
  return [box, h("label.check", {}, box, h("span", {}, label))];
}

/** @type {(...fields: Child[]) => HTMLElement} */
export const row = (...fields) => h("div.fields", {}, fields);

/**
 * Rows of names and values.
 * @param {string} legend
 * @param {string} noun What one row is.
 * @param {Record<string, string>} [initial]
 */
export function pairs(legend, noun, initial = {}, columns = ["name", "value"]) {
  const list = h("div.stack.tight");
  /** @type {Set<[HTMLInputElement, HTMLTextAreaElement]>} */
  const rows = new Set();
  function add(name = "", value = "") {
    const [left, right] = columns.map((column) => ({ placeholder: column, ariaLabel: `${noun} ${column}` }));
    /** @type {[HTMLInputElement, HTMLTextAreaElement]} */
    const controls = [input(name, left), textArea(value, right)];
    const remove = () => {
      rows.delete(controls);
      line.remove();
      adder.focus();
    };
    const line = h("div.pair", {}, controls, button("✕", remove, "quiet", `Remove ${noun} ${name}`));
    rows.add(controls);
    list.append(line);
    return controls[0];
  }
  const adder = button(`+ Add ${noun}`, () => add().focus(), "quiet");
  for (const [name, value] of Object.entries(initial)) add(name, value);
  function read() {
    const filled = [...rows].map(([name, value]) => [name.value.trim(), value.value]).filter((pair) => pair.join(""));
    const names = new Set(filled.map(([name]) => name));
    if (names.has("") || names.size < filled.length) throw new Error(`give each ${noun} a ${columns[0]} of its own`);
    return Object.fromEntries(filled);
  }
  return { element: h("fieldset", {}, h("legend", {}, legend), list, adder), read };
}

/**
 * A form that shows why it was refused, and keeps what was typed.
 * @param {string} label Of its button.
 * @param {() => unknown} submit
 * @param {Child[]} content
 */
export function form(label, submit, ...content) {
  const problem = h("div");
  const submitter = h("button.primary", { type: "submit" }, label);
  const element = h("form.stack", {}, content, problem, h("div.actions", {}, submitter));
  element.onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    whileBusy(submitter, submit).catch((error) => {
      fill(problem, failure(error));
      problem.scrollIntoView({ block: "nearest" });
    });
  };
  return element;
}
