// The audit log.

import { api } from "../api.js";
import { entryTable } from "../server/calls.js";
import { button } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { field, input, row, select } from "../ui/forms.js";
import { loaded } from "../ui/loading.js";
import { empty, pageHeading } from "../ui/page.js";

const PAGE_SIZE = 100;
const OUTCOMES = ["ok", "tool-error", "error", "failed", "refused", "limited", "cancelled"];

export function auditPage() {
  const filters = {
    Kind: select([
      ["", "All"],
      ["call", "Calls"],
      ["admin", "Changes"],
    ]),
    Outcome: select([["", "All"], ...OUTCOMES.map((name) => /** @type {[string, string]} */ ([name, name]))]),
    Server: input(),
    Team: input(),
    Caller: input(),
  };
  const results = h("div");
  /** @param {string} [before] */
  function show(before) {
    const query = Object.fromEntries(
      Object.entries(filters).map(([label, { value }]) => [label.toLowerCase(), value.trim()]),
    );
    async function page() {
      /** @type {AuditEntry[]} */
      const entries = await api.get("/audit", { ...query, before, limit: PAGE_SIZE });
      if (entries.length === 0) return empty("Nothing on record", "No call or change matches these filters.");
      const older = entries.length === PAGE_SIZE && button("Older", () => show(entries.at(-1)?.time));
      return [entryTable(entries), older && h("div.actions", {}, older)];
    }
    fill(results, loaded(page));
  }
  const fields = row(Object.entries(filters).map(([label, control]) => field(label, control)));
  fields.classList.add("compact");
  fields.onchange = () => show();
  show();
  return [
    pageHeading(
      "Audit",
      "Every call and every change, newest first.",
      button("Refresh", () => show()),
    ),
    h("div.box.stack", {}, fields, results),
  ];
}
