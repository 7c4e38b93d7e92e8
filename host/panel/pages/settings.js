// The host's settings, and its secrets.

import { api } from "../api.js";
import { secretPath } from "../servers/secrets.js";
import { button, copyable } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialog.js";
import { h, redraws } from "../ui/dom.js";
import { field, form, input, secretInput } from "../ui/forms.js";
import { loaded, poll, refresh } from "../ui/loading.js";
import { badge, notice, sentence, toast } from "../ui/notices.js";
import { empty, facts, pageHeading, section, table } from "../ui/page.js";

/** @type {(signal: AbortSignal) => Child} */
export function settingsPage(signal) {
  const secrets = h("div");
  const draw = redraws(secrets, secretsSection);
  // A server misses a deleted secret only once it has restarted.
  const problem = poll(signal, 3000, async () => draw(await api.get("/secrets")));
  return [
    pageHeading("Settings", "How this host runs, and the secrets that it keeps."),
    loaded((reload) => hostSections(reload, [problem, secrets])),
  ];
}

/** @type {(reload: () => Promise<void>, between: Child) => Promise<Child>} */
async function hostSections(reload, between) {
  /** @type {Host} */
  const host = await api.get("/host");
  /** @type {(value: string, flag: string) => Child} */
  const set = (value, flag) => [value, " ", h("code.hint", {}, flag)];
  const flags = facts([
    ["Listens on", set(host.listen, "--listen")],
    ["Runtime", set(host.runtime, "--runtime")],
    ["Anonymous clients", set(host.allowAnonymous ? "Allowed" : "Refused", "--allow-anonymous")],
    ["Plugin folder", h("code", {}, host.pluginFolder)],
    ["Version", host.version],
  ]);
  return [
    section("Public URL", undefined, publicUrl(host, reload)),
    between,
    section("Host", undefined, flags, h("p.hint", {}, "To change one, restart the host with its flag.")),
  ];
}

/** @type {(host: Host, reload: () => Promise<void>) => Child} */
function publicUrl({ publicUrl, publicUrlIsFixed, formerUrl, baseUrl }, reload) {
  if (publicUrlIsFixed) {
    const why = "`--public-url` or `MCPBAY_PUBLIC_URL` sets it. To change it here, start the host without that.";
    return [copyable(baseUrl, "the public URL"), h("div.hint", {}, sentence(why))];
  }
  const url = input(publicUrl ? baseUrl : "", { inputMode: "url", placeholder: publicUrl ? "" : baseUrl });
  async function submit() {
    const path = "/host/public-url";
    await (url.value.trim() ? api.put(path, { url: url.value.trim() }) : api.delete(path));
    toast("Saved the public URL");
    await reload();
  }
  const hint =
    "Endpoint URLs, client configs and OAuth redirects begin with it. Leave it empty unless a proxy stands in front.";
  const kept = `The host also answers at ${formerUrl}, so that a mistake can be undone. To end that, save from the new address.`;
  return form(
    "Save",
    submit,
    field("Where clients reach this host", url, hint),
    formerUrl && notice("warn", h("p", {}, kept)),
  );
}

/** @param {Secret[]} secrets */
function secretsSection(secrets) {
  /** @param {Secret} [secret] */
  function set(secret) {
    const [name, value] = [
      input(secret?.name, { required: true, readOnly: Boolean(secret) }),
      secretInput({ required: true }),
    ];
    const submit = () =>
      api
        .put(secretPath(name.value.trim()), { value: value.value, team: secret?.team, caller: secret?.caller })
        .then(refresh);
    ask("Set a secret", "Save", submit, field("Name", name), field("Value", value, "The servers that use it restart."));
  }
  /** @param {Secret} secret */
  function remove({ name, team, caller }) {
    const submit = () => api.delete(secretPath(name), { team, caller }).then(refresh);
    confirmLoss(
      `Delete ${name}?`,
      "Delete",
      submit,
      "Its value is lost, and the servers that use it restart without it.",
    );
  }
  const list = table(secrets, {
    Name: ({ name }) => h("code", {}, name),
    State: ({ isSet }) => (isSet ? badge("good", "set") : badge("warn", "missing")),
    For: ({ team, caller }) => [team, caller].filter(Boolean).join(" / ") || "Everyone",
    "Used by": ({ usedBy }) => usedBy.join(", "),
    Action: (secret) => [
      button("Set", () => set(secret), "normal", `Set ${secret.name}`),
      " ",
      secret.isSet && button("Delete", () => remove(secret), "danger", `Delete ${secret.name}`),
    ],
  });
  const none = empty("No secrets yet", "A server refers to one by its name, and its value is never shown again.");
  return section(
    "Secrets",
    button("New secret", () => set()),
    secrets.length > 0 ? list : none,
  );
}
