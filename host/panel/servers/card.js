// One server in the list.

import { api, serverPath } from "../api.js";
import { copyable } from "../ui/controls.js";
import { h, redraws } from "../ui/dom.js";
import { menuButton } from "../ui/menu.js";
import { choicesFor } from "./actions.js";
import { chart } from "./chart.js";
import { loginBadge, loginOf } from "./login.js";
import { origin, statusBadges, summary, troubles } from "./status.js";

const CHART_MILLISECONDS = 10_000;

/** @param {Server} server */
export function serverCard(server) {
  /** @type {Login | undefined} */
  let login;
  let chartedAt = 0;
  let isOnScreen = false;
  const [title, body, activity, endpoint] = [h("h2"), h("div.stack.tight"), h("div.activity"), h("div")];
  const menu = menuButton(`Actions for ${server.name}`, () => choicesFor(server, login));
  const element = h("article.box.card", {}, h("div.heading", {}, title, menu), body, activity, endpoint);
  const drawTitle = redraws(title, (/** @type {string} */ name) => h("a", { href: `#${serverPath(server.id)}` }, name));
  const drawEndpoint = redraws(endpoint, (/** @type {string} */ url) => copyable(url, `the URL of ${server.name}`));
  const drawChart = redraws(activity, chart);
  const drawBody = redraws(body, () => [
    h("div.badges", {}, statusBadges(server), loginBadge(login)),
    h("p.hint", {}, summary(server)),
    troubles(server),
    origin(server),
  ]);

  /** @param {Server} next */
  function update(next) {
    server = next;
    element.ariaLabel = server.name;
    menu.ariaLabel = `Actions for ${server.name}`;
    drawTitle(server.name);
    drawBody([server, login]);
    drawEndpoint(server.url);
  }

  /** What takes a request of its own is fetched only for the cards on screen. */
  async function fetchDetails() {
    if (!isOnScreen) return;
    if (Date.now() - chartedAt > CHART_MILLISECONDS) {
      chartedAt = Date.now();
      // The list reports a host that is gone, and drops a server that is.
      api.get(`${serverPath(server.id)}/activity`).then(
        ({ minutes }) => drawChart(minutes),
        () => {},
      );
    }
    login = await loginOf(server);
    update(server);
  }

  const watcher = new IntersectionObserver((changes) => {
    isOnScreen = changes.at(-1)?.isIntersecting ?? false;
    fetchDetails();
  });
  watcher.observe(element);
  return { element, update, fetchDetails, dispose: () => watcher.disconnect() };
}
