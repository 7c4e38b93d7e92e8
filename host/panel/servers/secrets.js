// Asking for the secrets that a server refers to.

import { api } from "../api.js";
import { ask } from "../ui/dialog.js";
import { field, secretInput } from "../ui/forms.js";
import { refresh } from "../ui/loading.js";

/** @type {(name: string) => string} */
export const secretPath = (name) => `/secrets/${encodeURIComponent(name)}`;

/** @param {string[]} names */
export function secretFields(names) {
  const inputs = names.map(() => secretInput());
  async function save() {
    for (const [at, { value }] of inputs.entries()) if (value) await api.put(secretPath(names[at]), { value });
  }
  const hint = "Stored encrypted and never shown again. The server waits until it is set.";
  return { elements: names.map((name, at) => field(name, inputs[at], hint)), save };
}

/** @param {string[]} names */
export function askForSecrets(names) {
  const { elements, save } = secretFields(names);
  ask("Set secrets", "Save", () => save().then(refresh), elements);
}
