// Signing in, with the admin key or by a one-time link.

import { signIn } from "../api.js";
import { fill, h } from "../ui/dom.js";
import { field, form, secretInput } from "../ui/forms.js";
import { spinner } from "../ui/loading.js";
import { failure } from "../ui/notices.js";
import { brand } from "../ui/page.js";

/** @type {(proceed: () => void, code?: string) => Child} */
export function signInPage(proceed, code) {
  const key = secretInput({ required: true, autocomplete: "current-password" });
  const hint = [
    "It is in ",
    h("code", {}, "admin.key"),
    " in the host's data folder, unless ",
    h("code", {}, "MCPBAY_ADMIN_KEY"),
    " sets it.",
  ];
  const content = h("div.stack", {}, spinner());
  /** @param {Child} [problem] */
  function askForKey(problem) {
    fill(
      content,
      problem,
      form("Sign in", () => signIn(key.value).then(proceed), field("Admin key", key, hint)),
    );
    queueMicrotask(() => key.focus());
  }
  if (!code) askForKey();
  else signIn(code).then(proceed, (error) => askForKey(failure(error)));
  return h("main.sign-in", {}, h("div.box.stack", {}, brand(), h("h1", {}, "Sign in"), content));
}
