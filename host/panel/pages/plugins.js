// The plugins that the host has found.

import { api } from "../api.js";
import { h } from "../ui/dom.js";
import { loaded } from "../ui/loading.js";
import { badge, failure } from "../ui/notices.js";
import { pageHeading, table } from "../ui/page.js";

export function pluginsPage() {
  const content = loaded(async () => {
    /** @type {[PluginListing[], Host]} */
    const [plugins, host] = await Promise.all([api.get("/plugins"), api.get("/host")]);
    const list = table(plugins, {
      Plugin: ({ name, version }) => [h("strong", {}, name), h("p.hint", {}, version)],
      Kind: ({ kind }) => kind,
      Status: ({ status, error }) => badge(error ? "bad" : status === "disabled" ? "plain" : "good", status),
      Source: ({ source }) => source,
      About: ({ description, error }) => [description, error && failure(error)],
    });
    const advice = [
      "To add one, put its .wasm file in ",
      h("code", {}, host.pluginFolder),
      " and restart the host. ",
      h("code", {}, "--disable-plugin NAME"),
      " turns one off.",
    ];
    return [h("div.box", {}, list), h("p.hint", {}, advice)];
  });
  return [
    pageHeading("Plugins", "WebAssembly components that read configs, speak transports and find logins."),
    content,
  ];
}
