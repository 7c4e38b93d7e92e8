// Buttons, tabs and things to copy.

import { fill, h } from "./dom.js";
import { sentence, toast } from "./notices.js";

/**
 * A button that is busy while its action runs, and reports a failure.
 * @param {string} label
 * @param {() => unknown} action
 * @param {"normal" | "primary" | "quiet" | "danger"} [look]
 * @param {string} [name] For screen readers, where many buttons share a label.
 */
export function button(label, action, look = "normal", name = undefined) {
  const element = h(`button.${look}`, { type: "button", ariaLabel: name ?? null }, label);
  element.onclick = () => whileBusy(element, action).catch((error) => toast(sentence(error), "bad"));
  return element;
}

/** @type {(element: HTMLElement, action: () => unknown) => Promise<void>} */
export async function whileBusy(element, action) {
  // `disabled` would drop the focus.
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } finally {
    element.ariaBusy = null;
  }
}

/** @type {(text: string, subject: string) => HTMLElement} */
export function copyable(text, subject) {
  const code = h("code", {}, text);
  async function copy() {
    // Browsers offer no clipboard to a page on plain HTTP beyond loopback.
    if (!navigator.clipboard) {
      getSelection()?.selectAllChildren(code);
      return toast("Selected; now copy it");
    }
    await navigator.clipboard.writeText(text);
    toast(`Copied ${subject}`);
  }
  return h("div.copyable", {}, code, button("Copy", copy, "quiet", `Copy ${subject}`));
}

/** @type {(text: string) => HTMLElement} */
export const codeBlock = (text) => h("pre", { tabIndex: 0 }, text);

/** @type {(summary: Child, ...content: Child[]) => HTMLDetailsElement} */
export const folded = (summary, ...content) => h("details", {}, h("summary", {}, summary), h("div.stack", {}, content));

/**
 * Each panel is made when it is first chosen, and then keeps what was typed into it.
 * @param {Record<string, () => Child>} panels By label.
 * @param {string} [first]
 * @param {(label: string) => void} [onChoice]
 */
export function tabs(panels, first = undefined, onChoice = undefined) {
  const labels = Object.keys(panels);
  const content = labels.map((label) => h("div.stack", { role: "tabpanel", ariaLabel: label }));
  const buttons = labels.map((label, at) =>
    h("button", { type: "button", role: "tab", onclick: () => choose(at) }, label),
  );
  /** @param {number} chosen */
  function choose(chosen) {
    buttons.forEach((tab, at) => {
      tab.ariaSelected = String(at === chosen);
      tab.tabIndex = at === chosen ? 0 : -1;
      content[at].hidden = at !== chosen;
    });
    if (!content[chosen].hasChildNodes()) fill(content[chosen], panels[labels[chosen]]());
    onChoice?.(labels[chosen]);
  }
  const list = h("div.tabs", { role: "tablist" }, buttons);
  list.onkeydown = (event) => stepFocus(event, buttons, "ArrowLeft", "ArrowRight")?.click();
  choose(
    Math.max(
      labels.findIndex((label) => label.toLowerCase() === first),
      0,
    ),
  );
  return h("div.stack", {}, list, content);
}

/** @type {(event: KeyboardEvent, items: HTMLElement[], back: string, forth: string) => HTMLElement | undefined} */
export function stepFocus(event, items, back, forth) {
  if (event.key !== back && event.key !== forth) return;
  event.preventDefault();
  const at = items.indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const next = items.at((at + (event.key === forth ? 1 : -1)) % items.length);
  next?.focus();
  return next;
}
