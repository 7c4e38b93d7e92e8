// A button that opens a menu.

import { button, stepFocus } from "./controls.js";
import { h } from "./dom.js";

/** @typedef {{label: string, run: () => unknown, isDestructive?: boolean}} Choice */

/** @type {(all: [isOffered: unknown, label: string, run: () => unknown, isDestructive?: boolean][]) => Choice[]} */
export const offered = (all) =>
  all.filter(([isOffered]) => isOffered).map(([, label, run, isDestructive]) => ({ label, run, isDestructive }));

/** @type {(name: string, choices: () => Choice[]) => HTMLElement} */
export function menuButton(name, choices) {
  const opener = h(
    "button.quiet.more",
    { type: "button", ariaLabel: name, ariaHasPopup: "menu", onclick: open },
    "•••",
  );
  function open() {
    const items = choices().map(({ label, run, isDestructive }) => {
      const choose = () => {
        menu.hidePopover();
        return run();
      };
      return Object.assign(button(label, choose, isDestructive ? "danger" : "normal"), { role: "menuitem" });
    });
    const menu = h("div.menu", { popover: "auto", role: "menu", ariaLabel: name }, items);
    menu.onkeydown = (event) => void stepFocus(event, items, "ArrowUp", "ArrowDown");
    menu.ontoggle = (event) => void (event.newState === "closed" && menu.remove());
    addEventListener("resize", () => menu.remove(), { once: true });
    opener.after(menu);
    menu.showPopover();
    const { right, bottom } = opener.getBoundingClientRect();
    menu.style.left = `${scrollX + Math.max(8, right - menu.offsetWidth)}px`;
    menu.style.top = `${scrollY + Math.min(bottom + 4, innerHeight - menu.offsetHeight - 8)}px`;
    items[0].focus();
  }
  return opener;
}
