// The host's settings, and its secrets.

import { api } from "../api.js";
import { secretPath } from "../servers/secrets.js";
import { button } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, input, secretInput } from "../ui/forms.js";
import { loaded } from "../ui/loading.js";
import { badge } from "../ui/notices.js";
import { empty, facts, pageHeading, section, table } from "../ui/page.js";

export function settingsPage() {
  return [
    pageHeading("Settings", "How this host runs, and the secrets that it keeps."),
    loaded(hostSection),
    loaded(secretsSection),
  ];
}

async function hostSection() {
  /** @type {Host} */
  const host = await api.get("/host");
  /** @type {(value: string, flag: string) => Child} */
  const set = (value, flag) => [value, " ", h("code.hint", {}, flag)];
  return section(
    "Host",
    undefined,
    facts([
      ["Public URL", set(host.publicUrl ?? "Not set", "--public-url")],
      ["Listens on", set(host.listen, "--listen")],
      ["Runtime", set(host.runtime, "--runtime")],
      ["Anonymous clients", set(host.allowAnonymous ? "Allowed" : "Refused", "--allow-anonymous")],
      ["Version", host.version],
    ]),
    h("p.hint", {}, "To change one, restart the host with its flag."),
  );
}

/** @param {() => Promise<void>} reload */
async function secretsSection(reload) {
  /** @type {Secret[]} */
  const secrets = await api.get("/secrets");
  /** @param {Secret} [secret] */
  function set(secret) {
    const [name, value] = [
      input(secret?.name, { required: true, readOnly: Boolean(secret) }),
      secretInput({ required: true }),
    ];
    const submit = () =>
      api
        .put(secretPath(name.value.trim()), { value: value.value, team: secret?.team, caller: secret?.caller })
        .then(reload);
    ask("Set a secret", "Save", submit, field("Name", name), field("Value", value, "The servers that use it restart."));
  }
  /** @param {Secret} secret */
  function remove({ name, team, caller }) {
    const submit = () => api.delete(secretPath(name), { team, caller }).then(reload);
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
