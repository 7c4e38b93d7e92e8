// Configs that point a client at this host.

import { api } from "../api.js";
import { copyable } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { field, row, select } from "../ui/forms.js";
import { loaded } from "../ui/loading.js";
import { notice } from "../ui/notices.js";
import { facts, pageHeading, section } from "../ui/page.js";
import { capitalized } from "../ui/text.js";

/** @type {Record<string, string>} */
const SPELLINGS = {
  vscode: "VS Code",
  gemini: "Gemini CLI",
  roo: "Roo Code",
  opencode: "OpenCode",
  "deepseek-harness": "DeepSeek Harness",
};

/** @type {(signal: AbortSignal, id?: string) => Child} */
export function connectPage(_signal, id) {
  const content = loaded(async () => {
    /** @type {[Host, Server[], {key: string}]} */
    const [host, servers, { key }] = await Promise.all([api.get("/host"), api.get("/servers"), api.get("/client-key")]);
    const client = select(
      host.clients.map((name) => [name, SPELLINGS[name] ?? name.split("-").map(capitalized).join(" ")]),
      "claude-code",
    );
    const server = select(
      [["", "All servers as one"], ...servers.map(({ id, name }) => /** @type {[string, string]} */ ([id, name]))],
      id,
    );
    const snippet = h("div.stack");
    function show() {
      const teams = servers.find(({ id }) => id === server.value)?.definition.teams;
      const isClosed = teams && !teams.includes("default") && !teams.includes("*");
      const config = async () =>
        copyable((await api.get("/client-config", { client: client.value, server: server.value })).text, "the config");
      fill(
        snippet,
        isClosed &&
          notice("warn", h("p", {}, "This key does not open that server. Put a key of one of its teams in its place.")),
        loaded(config),
      );
    }
    client.onchange = server.onchange = show;
    show();
    const hint = h(
      "p.hint",
      {},
      "Merge it into the client's config, or let ",
      h("code", {}, "mcpbay client-config CLIENT --write"),
      " add every server.",
    );
    return [
      section(
        "A config for your client",
        undefined,
        row(field("Client", client), field("Server", server)),
        snippet,
        hint,
      ),
      section(
        "Any other client",
        undefined,
        facts([
          ["All servers as one", copyable(`${host.baseUrl}/mcp`, "the URL")],
          ["Header", copyable(`Authorization: Bearer ${key}`, "the header")],
        ]),
      ),
    ];
  });
  return [
    pageHeading("Connect a client", "The client key opens the default team's servers, and cannot manage the host."),
    content,
  ];
}
