// Modal dialogs.

import { button } from "./controls.js";
import { h } from "./dom.js";
import { form } from "./forms.js";

/**
 * @param {string} title
 * @param {(close: () => void, closed: AbortSignal) => Child} content
 */
export function openDialog(title, content) {
  const life = new AbortController();
  const dialog = h("dialog", { ariaLabel: title });
  function close() {
    dialog.close();
    dialog.remove();
    life.abort();
  }
  dialog.onclose = close;
  const heading = h("div.heading", {}, h("h2", {}, title), button("✕", close, "quiet", "Close"));
  dialog.append(heading, h("div.stack", {}, content(close, life.signal)));
  document.body.append(dialog);
  dialog.showModal();
  /** @type {HTMLElement | null} */ (dialog.querySelector("textarea, input:not([type=checkbox])"))?.focus();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.dispatchEvent(new Event("close"));
}

/**
 * A dialog that is one form, and closes once that is accepted.
 * @type {(title: string, label: string, submit: () => unknown, ...content: Child[]) => void}
 */
export function ask(title, label, submit, ...content) {
  openDialog(title, (close) => {
    const element = form(label, () => Promise.resolve().then(submit).then(close), content);
    element.lastElementChild?.prepend(button("Cancel", close));
    return element;
  });
}

/** @type {(title: string, label: string, submit: () => unknown, loss: string, ...more: Child[]) => void} */
export function confirmLoss(title, label, submit, loss, ...more) {
  ask(title, label, submit, h("p.loss", {}, loss), more);
}
