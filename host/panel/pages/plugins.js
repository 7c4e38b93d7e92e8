// The host's plugins.

import { api } from "../api.js";
import { pluginCard } from "../plugins/card.js";
import { openInstallDialog } from "../plugins/install.js";
import { cardGrid } from "../ui/cards.js";
import { button } from "../ui/controls.js";
import { h, redraws } from "../ui/dom.js";
import { poll, spinner } from "../ui/loading.js";
import { notice } from "../ui/notices.js";
import { empty, pageHeading } from "../ui/page.js";

/** A broken file may share its name with the version that still serves. */
const keyOf = (/** @type {PluginListing} */ { name, status }) => `${name} ${status === "broken"}`;

/** @type {(signal: AbortSignal) => Child} */
export function pluginsPage(signal) {
  const [added, builtIn] = [cardGrid(keyOf, pluginCard), cardGrid(keyOf, pluginCard)];
  const [filters, nothing] = [h("div", {}, spinner()), h("div")];
  const groups = h(
    "div.stack",
    { hidden: true },
    [h("h2", {}, "Added"), nothing, added.element],
    [h("h2", {}, "Built in"), builtIn.element],
  );
  const drawFilters = redraws(
    filters,
    (/** @type {string[]} */ names) =>
      names.length > 0 &&
      notice("busy", h("p", {}, "Every tool call passes through ", h("strong", {}, names.join(" → ")))),
  );
  const advice = "Add one to read another config format, speak another transport, log in another way or filter calls.";
  const drawNothing = redraws(nothing, (isEmpty) => Boolean(isEmpty) && empty("No plugins of your own yet", advice));
  const problem = poll(signal, 3000, async () => {
    /** @type {PluginListing[]} */
    const plugins = await api.getExactly("/plugins");
    const own = plugins.filter(({ source }) => source !== "default");
    added.show(own);
    builtIn.show(plugins.filter(({ source }) => source === "default"));
    drawNothing(own.length === 0);
    drawFilters(filtersForAll(plugins));
    groups.hidden = false;
  });
  const about = "Sandboxed WebAssembly that reads configs, speaks transports, logs in and filters calls.";
  return [pageHeading("Plugins", about, button("Add plugin", openInstallDialog, "primary")), problem, filters, groups];
}

/** @type {(plugins: PluginListing[]) => string[]} */
const filtersForAll = (plugins) =>
  plugins
    .flatMap(({ name, everywhere }) => (everywhere ? { name, position: everywhere.position } : []))
    .sort((one, other) => one.position - other.position || (one.name < other.name ? -1 : 1))
    .map(({ name }) => name);
