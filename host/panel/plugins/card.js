// One plugin in the list.

import { button } from "../ui/controls.js";
import { h, redraws } from "../ui/dom.js";
import { menuButton } from "../ui/menu.js";
import { badge, notice, sentence } from "../ui/notices.js";
import { capitalized, counted } from "../ui/text.js";
import { choicesFor } from "./actions.js";
import { reviewUpdate, rightsList } from "./rights.js";

/** @type {Record<PluginListing["status"], import("../ui/notices.js").Tone>} */
const TONES = { enabled: "good", disabled: "plain", waiting: "warn", broken: "bad", missing: "bad" };

/** @param {PluginListing} plugin */
export function pluginCard(plugin) {
  const [body, cost] = [h("div.stack.tight"), h("div.usage")];
  const menu = menuButton(`Actions for ${plugin.name}`, () => choicesFor(plugin));
  const heading = h("div.heading", {}, h("h3", {}, plugin.name), menu);
  const element = h("article.box.card.plugin", { ariaLabel: plugin.name }, heading, body, cost);
  const [drawBody, drawCost] = [redraws(body, about), redraws(cost, costOf)];
  /** @param {PluginListing} next */
  function update(next) {
    plugin = next;
    drawBody({ ...plugin, usage: undefined });
    drawCost({ usage: plugin.usage });
  }
  return { element, update };
}

/** @type {(plugin: PluginListing) => Child} */
function about(plugin) {
  const { kind, version, status, everywhere, error, update } = plugin;
  const labels = [kind && capitalized(kind), version, plugin.replacesDefault && "replaces the built-in one"];
  return [
    h(
      "div.badges",
      {},
      badge(TONES[status], status),
      everywhere && badge("busy", "all servers"),
      h("span.hint", {}, labels.filter(Boolean).join(" · ")),
    ),
    plugin.description && sentence(plugin.description),
    error && notice("bad", sentence(error)),
    status === "broken" && h("code.hint", {}, plugin.source),
    update &&
      notice(
        "warn",
        h("p", {}, `Version ${update.version} waits for your approval.`),
        button("Review", () => reviewUpdate(plugin)),
      ),
    rightsList(plugin),
  ];
}

/** @type {(value: number, unit: string) => string} */
const amount = (value, unit) => `${value.toLocaleString([], { maximumFractionDigits: 1 })}\u00a0${unit}`;

/** @type {(plugin: Pick<PluginListing, "usage">) => Child} */
function costOf({ usage }) {
  if (!usage) return;
  const { calls, seconds, memoryBytes, peakMemoryBytes, traps } = usage;
  if (calls === 0 && traps === 0) return h("p.hint", {}, "Not used since the host started");
  const time = seconds < 1 ? amount(seconds * 1000, "ms") : amount(seconds, "s");
  const [memory, peak] = [memoryBytes, peakMemoryBytes].map((bytes) => amount(bytes / 2 ** 20, "MiB"));
  return [
    h(
      "p.hint",
      {},
      `${counted(calls, "call")} in ${time} · `,
      h(traps ? "strong" : "span", {}, counted(traps, "trap")),
    ),
    h("p.hint", {}, `${memory} in use, ${peak} at most`),
  ];
}
