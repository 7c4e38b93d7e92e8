// Calls and changes, as a table.

import { api, serverPath } from "../api.js";
import { chart } from "../servers/chart.js";
import { h, redraws } from "../ui/dom.js";
import { poll, spinner } from "../ui/loading.js";
import { badge } from "../ui/notices.js";
import { empty, table } from "../ui/page.js";
import { capitalized, moment } from "../ui/text.js";

/** A change is on record as `addServer`, and a call as `tools/call`. */
const inWords = (/** @type {string} */ method) =>
  method.includes("/") ? method : capitalized(method.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`));

/** @type {(entries: AuditEntry[]) => HTMLElement} */
export const entryTable = (entries) =>
  table(entries, {
    Time: ({ time }) => h("time", { dateTime: time }, moment(time)),
    Caller: ({ caller, callerName }) => callerName ?? caller,
    Team: ({ team }) => team,
    Server: ({ server }) => server,
    What: ({ method, tool, subject }) => [inWords(method), " ", h("code", {}, tool ?? subject)],
    Outcome: ({ outcome }) =>
      badge(outcome === "ok" ? "good" : outcome === "cancelled" ? "plain" : "bad", outcome === "ok" ? "OK" : outcome),
    Took: ({ durationMs }) => `${Math.round(durationMs).toLocaleString()}\u00a0ms`,
  });

/** @type {(id: string, signal: AbortSignal) => Child} */
export function recentCalls(id, signal) {
  const content = h("div.stack", {}, spinner());
  const draw = redraws(content, (/** @type {Activity} */ { recent, minutes }) =>
    recent.length > 0
      ? h("div.box.stack", {}, h("div.activity", {}, chart(minutes)), entryTable(recent))
      : empty("No calls yet", "Try a tool, or connect a client."),
  );
  return [poll(signal, 3000, async () => draw(await api.get(`${serverPath(id)}/activity`))), content];
}
