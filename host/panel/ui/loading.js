// Content that comes from the host: while it loads, when it fails, and as it changes.

import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { failure } from "./notices.js";

export const spinner = () => h("p.loading", { role: "status" }, "Loading…");

/** @type {(render: (reload: () => Promise<void>) => Promise<Child>) => HTMLElement} */
export function loaded(render) {
  const element = h("div.stack", {}, spinner());
  async function reload() {
    fill(element, await render(reload).catch((error) => failure(error, button("Try again", reload))));
  }
  reload();
  return element;
}

/** Makes every poll run now. */
export const refresh = () => void dispatchEvent(new Event("refresh"));

/**
 * Runs `update` now and then again and again, while the page is visible.
 * @param {AbortSignal} signal
 * @param {number} milliseconds
 * @param {() => Promise<unknown>} update
 * @returns {HTMLElement} Shows why the last run failed.
 */
export function poll(signal, milliseconds, update) {
  const problem = h("div");
  let wake = () => {};
  let isDue = false;
  const hurry = () => {
    isDue = true;
    wake();
  };
  addEventListener("refresh", hurry, { signal });
  document.addEventListener("visibilitychange", hurry, { signal });
  (async () => {
    // The caller is still building what `update` fills.
    await undefined;
    while (!signal.aborted) {
      isDue = false;
      await update().then(
        () => fill(problem),
        (error) => problem.hasChildNodes() || fill(problem, failure(error)),
      );
      if (isDue) continue;
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        if (!document.hidden) setTimeout(resolve, milliseconds);
      });
    }
  })();
  return problem;
}
