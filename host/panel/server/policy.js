// Which tools a server offers, and the changes that wait for approval.

import { api, serverPath } from "../api.js";
import { save } from "../servers/actions.js";
import { button } from "../ui/controls.js";
import { h, redraws } from "../ui/dom.js";
import { checkbox, field, form, input, pairs, row } from "../ui/forms.js";
import { poll, refresh } from "../ui/loading.js";
import { badge } from "../ui/notices.js";
import { facts, section, table } from "../ui/page.js";
import { listed } from "../ui/text.js";

/** @type {(current: () => Server) => HTMLElement} */
export function policyForm(current) {
  const { file, definition } = current();
  const { toolPolicy: policy = {}, pinTools = false } = definition;
  if (file) {
    const renamed = Object.entries(policy.rename ?? {}).map((names) => names.join(" → "));
    return section(
      "Tool policy",
      undefined,
      facts([
        ["Allowed", policy.allow ? policy.allow.join(", ") || "None" : "All"],
        ["Denied", policy.deny?.join(", ") || "None"],
        ["Renamed", renamed.join(", ") || "None"],
        ["Pinning", pinTools ? "On" : "Off"],
      ]),
    );
  }
  const allow = input(policy.allow?.join(", "), { placeholder: policy.allow?.length === 0 ? "none" : "all" });
  const deny = input(policy.deny?.join(", "), { placeholder: "none" });
  const rename = pairs("Renamed tools", "renaming", policy.rename, ["tool", "new name"]);
  const [pin, pinLabel] = checkbox("Hold back new and changed tools until I approve them", pinTools);
  function submit() {
    const allowed = listed(allow.value);
    const toolPolicy = {
      allow: allowed.length > 0 || policy.allow?.length === 0 ? allowed : undefined,
      deny: listed(deny.value),
      rename: rename.read(),
    };
    return save(current(), { ...current().definition, toolPolicy, pinTools: pin.checked });
  }
  const hint = "Separated by commas; * stands for any text.";
  return section(
    "Tool policy",
    undefined,
    form("Save policy", submit, row(field("Allow", allow, hint), field("Deny", deny, hint)), rename.element, pinLabel),
  );
}

/** @type {(current: () => Server, signal: AbortSignal, onApproval: () => void) => Child} */
export function heldTools(current, signal, onApproval) {
  const path = `${serverPath(current().id)}/held-tools`;
  const list = h("div.stack");
  const draw = redraws(list, (/** @type {HeldTool[]} */ tools) =>
    tools.map(({ name, fingerprint, isNew, differences }) => {
      const approve = () =>
        api
          .post(`${path}/approve`, { fingerprints: [fingerprint] })
          .then(onApproval)
          .then(refresh);
      return section(
        `${name} waits for approval`,
        button("Approve", approve, "primary", `Approve ${name}`),
        h("div.badges", {}, badge("warn", isNew ? "new tool" : "changed tool")),
        table(differences, {
          Part: ({ path }) => path || "the whole tool",
          Approved: ({ before }) => before && h("del", {}, before),
          Now: ({ after }) => after && h("ins", {}, after),
        }),
      );
    }),
  );
  const isPinning = () => current().definition.pinTools && ["running", "sleeping"].includes(current().status);
  return [poll(signal, 3000, async () => draw(isPinning() ? await api.get(path) : [])), list];
}
