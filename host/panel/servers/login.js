// A remote server's OAuth login.

import { api, serverPath } from "../api.js";
import { confirmLoss } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { refresh } from "../ui/loading.js";
import { badge, sentence } from "../ui/notices.js";

/** @type {(server: Server) => string} */
const path = (server) => `${serverPath(server.id)}/authorization`;

/** @type {(server: Server) => {team?: string}} */
const owner = ({ definition: { teams = [] } }) =>
  teams.includes("default") || teams.includes("*") ? {} : { team: teams[0] };

/** @type {(server: Server) => boolean} */
export const mayLogIn = (server) =>
  server.definition.kind === "remote" && !server.operation && !["added", "disabled"].includes(server.status);

/** @type {(server: Server) => Promise<Login | undefined>} */
export const loginOf = async (server) =>
  mayLogIn(server) ? api.get(path(server), owner(server)).catch(() => undefined) : undefined;

/** @type {(login?: Login) => string | undefined} */
const addressOf = (login) => (login?.url && /^https?:\/\//i.test(login.url) ? login.url : undefined);

/** @type {(login?: Login) => Child} */
export function loginBadge(login) {
  if (!login || login.state === "not-authorized") return;
  const href = addressOf(login);
  return [
    badge(login.state === "authorized" ? "good" : "warn", `OAuth ${login.state}`),
    href && h("a", { href, target: "_blank", rel: "noreferrer" }, "Continue the login"),
    login.error && h("div.hint", {}, sentence(login.error)),
  ];
}

/** @param {Server} server */
export async function authorize(server) {
  // Browsers allow a new tab only during the click, before its address is known.
  const tab = open();
  if (tab) tab.opener = null;
  let address;
  try {
    address = addressOf(await api.post(path(server), owner(server)));
  } finally {
    if (address) tab?.location.replace(address);
    else tab?.close();
    refresh();
  }
}

/** @param {Server} server */
export function logOut(server) {
  const submit = () => api.delete(path(server), owner(server)).then(refresh);
  confirmLoss(
    `Log out of ${server.name}?`,
    "Log out",
    submit,
    "Its tokens are revoked. Calls fail until someone authorizes it again.",
  );
}
