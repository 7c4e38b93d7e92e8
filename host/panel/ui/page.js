// What pages are made of.

import { h } from "./dom.js";

export const brand = () => h("span.brand", {}, h("img", { src: "panel/icon.svg", alt: "" }), "mcpbay");

/** @type {(title: Child, about: Child, ...actions: Child[]) => HTMLElement} */
export const pageHeading = (title, about, ...actions) =>
  h("div.heading", {}, h("div", {}, h("h1", {}, title), h("p.hint", {}, about)), h("div.actions", {}, actions));

/** @type {(title: string, action: Child, ...content: Child[]) => HTMLElement} */
export const section = (title, action, ...content) =>
  h("section.box.stack", {}, h("div.heading", {}, h("h2", {}, title), action), content);

/** @type {(title: string, advice: Child, action?: Child) => HTMLElement} */
export const empty = (title, advice, action) =>
  h("div.empty", {}, h("strong", {}, title), h("p.hint", {}, advice), action);

/** @type {(rows: [string, Child][]) => HTMLElement} */
export const facts = (rows) =>
  h(
    "dl",
    {},
    rows.map(([term, value]) => value && [h("dt", {}, term), h("dd", {}, value)]),
  );

/**
 * @template T
 * @param {T[]} items
 * @param {Record<string, (item: T) => Child>} columns By heading.
 */
export function table(items, columns) {
  const head = h(
    "tr",
    {},
    Object.keys(columns).map((heading) => h("th", { scope: "col" }, heading)),
  );
  const rows = items.map((item) =>
    h(
      "tr",
      {},
      Object.entries(columns).map(([heading, cell]) =>
        h("td", {}, h("span.label", {}, heading), h("div", {}, cell(item))),
      ),
    ),
  );
  return h("div.table", { tabIndex: 0 }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows)));
}
