// The frame, and which page an address shows.

import { isSignedIn, signOut } from "./api.js";
import { auditPage } from "./pages/audit.js";
import { connectPage } from "./pages/connect.js";
import { pluginsPage } from "./pages/plugins.js";
import { serverPage } from "./pages/server.js";
import { serversPage } from "./pages/servers.js";
import { settingsPage } from "./pages/settings.js";
import { signInPage } from "./pages/sign-in.js";
import { teamsPage } from "./pages/teams.js";
import { button } from "./ui/controls.js";
import { closeDialogs } from "./ui/dialog.js";
import { fill, h } from "./ui/dom.js";
import { brand, empty } from "./ui/page.js";

/** @type {[path: string, label: string, show: (signal: AbortSignal, ...parts: string[]) => Child][]} */
const PAGES = [
  ["servers", "Servers", (signal, id, tab) => (id ? serverPage(signal, id, tab) : serversPage(signal))],
  ["connect", "Connect", connectPage],
  ["teams", "Teams & keys", teamsPage],
  ["audit", "Audit", auditPage],
  ["plugins", "Plugins", pluginsPage],
  ["settings", "Settings", settingsPage],
];

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  closeDialogs();
  const [first, ...parts] = location.hash.split("/").slice(1);
  if (first === "sign-in") history.replaceState(null, "", "#/servers");
  if (first === "sign-in" || !isSignedIn()) {
    document.title = "Sign in · mcpbay";
    fill(app, signInPage(show, first === "sign-in" ? parts[0] : undefined));
    return;
  }
  const page = PAGES.find(([path]) => path === (first || "servers"));
  const links = PAGES.map((each) =>
    h("a", { href: `#/${each[0]}`, ariaCurrent: each === page ? "page" : null }, each[1]),
  );
  const content = page?.[2](visit.signal, ...parts) ?? empty("There is no such page", "Choose one from the menu.");
  const main = h("main", { tabIndex: -1 }, content);
  document.title = `${page?.[1] ?? "Not found"} · mcpbay`;
  fill(
    app,
    h("header.bar", {}, brand(), h("nav", { ariaLabel: "Pages" }, links), button("Sign out", signOut, "quiet")),
    main,
  );
  main.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
addEventListener("signed-out", show);
show();
