// The only way that the panel makes elements. A string is always text, never markup.

/**
 * @template {string} Selector
 * @typedef {Selector extends `${infer Tag}.${string}` ? Tag : Selector} TagOf
 */

/**
 * @template {string} Selector
 * @param {Selector} selector A tag and its classes, such as `p.hint`.
 * @param {Partial<HTMLElementTagNameMap[TagOf<Selector> & keyof HTMLElementTagNameMap]>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[TagOf<Selector> & keyof HTMLElementTagNameMap]}
 */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  fill(element, children);
  return /** @type {any} */ (Object.assign(element, properties));
}

/**
 * Replaces an element's content.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/** @type {(child: Child) => (Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  if (child === false || child === null || child === undefined || child === "") return [];
  return [typeof child === "object" ? JSON.stringify(child) : String(child)];
}

/**
 * Returns a function that fills `element` only when its value has changed, so that focus and selection survive polling.
 * @template T
 * @param {Element} element
 * @param {(value: T) => Child} render
 * @returns {(value: T) => void}
 */
export function redraws(element, render) {
  let shown = "";
  return (value) => {
    const next = JSON.stringify(value, (key, member) => (key === "logPosition" ? undefined : member));
    if (next !== shown) fill(element, render(value));
    shown = next;
  };
}
