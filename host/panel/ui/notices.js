// Telling the operator how things stand.

import { panelsWay } from "./advice.js";
import { h } from "./dom.js";
import { capitalized, messageOf } from "./text.js";

/** @typedef {"good" | "warn" | "bad" | "busy" | "plain"} Tone */

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, capitalized(text.replaceAll("-", " ")));

/** @type {(tone: Tone, ...content: Child[]) => HTMLElement} */
export const notice = (tone, ...content) => h(`div.notice.${tone}`, {}, content);

/**
 * One of the host's messages, which put names and commands in backticks.
 * @param {unknown} message
 * @param {string} [serverId] The server that it is about.
 */
export function sentence(message, serverId) {
  const parts = messageOf(message).split(/`([^`]+)`/);
  const ways = parts.map((part, at) => at % 2 === 1 && panelsWay(part, serverId));
  /** @type {(part: string, at: number) => Child} */
  const shown = (part, at) =>
    at % 2 ? ways[at] || h("code", {}, part) : ways[at + 1] ? part.replace(/\brun $/, "use ") : part;
  return h("p", {}, parts.map(shown));
}

/** @type {(error: unknown, ...more: Child[]) => HTMLElement} */
export const failure = (error, ...more) => h("div.notice.bad", { role: "alert" }, sentence(error), more);

/** @type {(text: Child, tone?: Tone) => void} */
export function toast(text, tone = "plain") {
  const element = h(`div.toast.${tone}`, { popover: "manual", onclick: () => element.remove() }, text);
  // As a popover, it shows above an open dialog.
  document.getElementById("toasts")?.replaceChildren(element);
  element.showPopover();
  setTimeout(() => element.remove(), tone === "bad" ? 15_000 : 3000);
}
