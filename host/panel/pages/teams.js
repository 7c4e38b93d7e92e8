// Teams and their keys.

import { api } from "../api.js";
import { button, copyable } from "../ui/controls.js";
import { ask, confirmLoss, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, row, select } from "../ui/forms.js";
import { loaded } from "../ui/loading.js";
import { badge } from "../ui/notices.js";
import { empty, pageHeading, section, table } from "../ui/page.js";
import { listed, moment } from "../ui/text.js";

/** @typedef {() => Promise<void>} Reload */

export function teamsPage() {
  const content = loaded(async (reload) => {
    /** @type {[Team[], Key[]]} */
    const [teams, keys] = await Promise.all([api.get("/teams"), api.get("/keys")]);
    const keyTable = table(keys, {
      Key: ({ name, id }) => [name && h("div", {}, name), h("code", {}, id)],
      Team: ({ team }) => team,
      State: ({ state }) => badge(state === "active" ? "good" : "plain", state),
      Servers: ({ scope }) => scope?.servers?.join(", ") ?? "All of its team's",
      Limit: ({ rateLimit }) => rateLimit ?? "None",
      Expires: ({ expiresAt }) => (expiresAt ? h("time", {}, moment(expiresAt)) : "Never"),
      Action: (key) =>
        key.state !== "revoked" &&
        button("Revoke", () => revoke(key, reload), "danger", `Revoke ${key.name ?? key.id}`),
    });
    const teamTable = table(teams, {
      Team: ({ name }) => name,
      "Active keys": ({ activeKeys }) => activeKeys,
      Action: ({ name }) =>
        name !== "default" && button("Delete", () => deleteTeam(name, reload), "danger", `Delete ${name}`),
    });
    const noKeys = empty("No keys yet", "Give each person or agent a key, so that you can limit, audit and revoke it.");
    return [
      section(
        "Keys",
        button("New key", () => newKey(teams, reload), "primary"),
        keys.length > 0 ? keyTable : noKeys,
      ),
      section(
        "Teams",
        button("New team", () => newTeam(reload)),
        teamTable,
      ),
    ];
  });
  return [pageHeading("Teams & keys", "Each team has its own processes, data and logins."), content];
}

/** @type {(teams: Team[], reload: Reload) => void} */
function newKey(teams, reload) {
  const [name, rate, servers] = [
    input(),
    input("", { placeholder: "60/min" }),
    input("", { placeholder: "all of the team's" }),
  ];
  const team = select(
    teams.map(({ name }) => [name, name]),
    "default",
  );
  const expires = select([
    ["", "Never"],
    ["7d", "In 7 days"],
    ["30d", "In 30 days"],
    ["365d", "In a year"],
  ]);
  async function create() {
    const { key } = await api.post("/keys", {
      team: team.value,
      name: name.value.trim() || undefined,
      expires: expires.value || undefined,
      rateLimit: rate.value.trim() || undefined,
      scope: { servers: servers.value.trim() ? listed(servers.value) : undefined },
    });
    openDialog("Your new key", () => [h("p", {}, "Copy it now. It is not shown again."), copyable(key, "the key")]);
    await reload();
  }
  ask(
    "New key",
    "Create key",
    create,
    row(field("Name", name, "Who or what it is for."), field("Team", team)),
    row(field("Expires", expires), field("Rate limit", rate)),
    field("Servers", servers, "Prefixes, separated by commas."),
  );
}

/** @type {(key: Key, reload: Reload) => void} */
function revoke(key, reload) {
  const submit = () => api.delete(`/keys/${encodeURIComponent(key.id)}`).then(reload);
  confirmLoss(`Revoke ${key.name ?? key.id}?`, "Revoke", submit, "Its sessions end at once, and it never works again.");
}

/** @param {Reload} reload */
function newTeam(reload) {
  const name = input("", { required: true });
  ask(
    "New team",
    "Create team",
    () => api.post("/teams", { name: name.value.trim() }).then(reload),
    field("Name", name),
  );
}

/** @type {(name: string, reload: Reload) => void} */
function deleteTeam(name, reload) {
  const [data, dataLabel] = checkbox("Also delete its data, secrets and logins", false);
  const submit = () =>
    api.delete(`/teams/${encodeURIComponent(name)}`, { data: data.checked || undefined }).then(reload);
  const loss = "Its keys are revoked for good. While its data is kept, no new team can have its name.";
  confirmLoss(`Delete ${name}?`, "Delete", submit, loss, dataLabel);
}
