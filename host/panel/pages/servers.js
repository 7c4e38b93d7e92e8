// The list of servers.

import { openAddDialog } from "../add/dialog.js";
import { api } from "../api.js";
import { serverCard } from "../servers/card.js";
import { resumeProgress } from "../servers/progress.js";
import { button } from "../ui/controls.js";
import { fill, h, redraws } from "../ui/dom.js";
import { input } from "../ui/forms.js";
import { poll, spinner } from "../ui/loading.js";
import { empty, pageHeading } from "../ui/page.js";
import { counted } from "../ui/text.js";

/** @type {(signal: AbortSignal) => Child} */
export function serversPage(signal) {
  /** @type {Server[]} */
  let servers = [];
  /** @type {Map<string, ReturnType<typeof serverCard>>} */
  const cards = new Map();
  /** @type {Set<Element>} */
  const onScreen = new Set();
  const [grid, tally, nothing] = [h("div.cards"), h("span"), h("div", {}, spinner())];
  const filter = input("", {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter servers",
    oninput: draw,
  });
  const watcher = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) onScreen[isIntersecting ? "add" : "delete"](target);
    fetchDetails();
  });
  signal.addEventListener("abort", () => watcher.disconnect());

  const drawNothing = redraws(nothing, (/** @type {{all: number, shown: number}} */ { all, shown }) => {
    if (shown > 0) return;
    if (all > 0) return empty("No server matches", "Try a shorter filter.");
    const advice = "Paste a config from any MCP client, a launch command or a URL.";
    return empty("No servers yet", advice, button("Add your first server", openAddDialog, "primary"));
  });

  function fetchDetails() {
    for (const card of cards.values()) if (onScreen.has(card.element)) card.fetchDetails();
  }

  function draw() {
    const ids = new Set(servers.map(({ id }) => id));
    for (const [id, { element }] of cards) {
      if (ids.has(id)) continue;
      watcher.unobserve(element);
      onScreen.delete(element);
      element.remove();
      cards.delete(id);
    }
    const wanted = filter.value.trim().toLowerCase();
    let [place, shown] = [grid.firstElementChild, 0];
    for (const server of servers) {
      const card = cards.get(server.id) ?? serverCard(server);
      if (card.element === place) place = place.nextElementSibling;
      else watcher.observe(grid.insertBefore(card.element, place));
      cards.set(server.id, card);
      card.update(server);
      card.element.hidden = !`${server.name} ${server.prefix} ${server.status}`.toLowerCase().includes(wanted);
      if (!card.element.hidden) shown++;
    }
    const troubled = servers.filter(({ status }) => status === "failed" || status === "needs-authorization").length;
    fill(tally, counted(servers.length, "server"), troubled > 0 && `, ${troubled} in need of attention`);
    drawNothing({ all: servers.length, shown });
  }

  const problem = poll(signal, 2000, async () => {
    servers = await api.get("/servers");
    draw();
    fetchDetails();
  });
  queueMicrotask(resumeProgress);
  return [
    pageHeading("Servers", tally, filter, button("Add MCP server", openAddDialog, "primary")),
    problem,
    nothing,
    grid,
  ];
}
