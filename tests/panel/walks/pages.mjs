// Signing in and out, several servers at once, the other pages, and meanwhile a crash loop.

import assert from "node:assert/strict";
import { MARKUP, stranger, walk } from "./bed.mjs";

const served = { steady: stranger, flaky: { ...stranger, env: { CRASH: "oops" } } };

await walk({ served }, async ({ host, page, dialog, card, press, see, type, tab, go, choose, inspect }) => {
  await press("Sign out");
  await type("Admin key", "wrong");
  await press("Sign in");
  await see("That is not the admin key");
  await inspect("sign-in");
  await type("Admin key", host.key);
  await page.keyboard.press("Enter");
  await see("served.json", card("steady"));
  assert.equal(
    await page.evaluate(() => document.cookie + JSON.stringify(localStorage)).then((all) => all.includes(host.key)),
    false,
  );

  await page.getByRole("button", { name: "Actions for steady" }).press("Enter");
  await page.keyboard.press("ArrowDown");
  assert.equal(await page.locator(":focus").innerText(), "Restart");
  assert.equal(await page.getByRole("menuitem", { name: /Edit|Uninstall|Purge/ }).count(), 0);
  await page.keyboard.press("Escape");
  assert.equal(await page.locator(":focus").getAttribute("aria-label"), "Actions for steady");
  await press("Actions for steady");
  await inspect("menu");

  await press("Add MCP server");
  const waiting = { ...stranger, env: { TOKEN: `\${LATER}` } };
  await type("Paste anything", JSON.stringify({ mcpServers: { steady: { ...stranger, idleTimeout: 5 }, waiting } }));
  await press("Continue");
  await press("Install selected");
  await see("Nothing was added");
  await inspect("several");
  await page.getByRole("checkbox", { name: /^steady/ }).uncheck();
  await press("Install selected");
  await press("Set secrets", card("waiting"));
  await type("LATER", "now-it-is-set");
  await press("Save");
  await see("Running", card("waiting"));

  await press("Add MCP server");
  await tab("Custom image");
  await type("Name", "boxed");
  await type("Image", "boxed:1");
  await type("Bind mounts", "notes:/notes:ro");
  await inspect("image");
  await press("Install");
  await see("Failed", dialog);
  await press("Done");
  const { definition } = await host.api("GET", "/servers/boxed");
  assert.deepEqual(definition.mounts, [{ source: "notes", target: "/notes", read_only: true }]);
  await choose("boxed", "Endpoint URLs");
  await see(`${host.url}/mcp/boxed/sse`, dialog);
  await press("Close");
  await choose("boxed", "Disable");
  await see("Disabled", card("boxed"));

  await go("Connect");
  await page.getByLabel("Client").selectOption("Codex");
  await page.getByLabel("Server").selectOption("steady");
  await see(`url = "${host.url}/mcp/steady/mcp"`);
  await inspect("connect");

  await go("Teams & keys");
  await press("New team");
  await type("Name", "research");
  await press("Create team");
  await page.getByRole("cell", { name: "research", exact: true }).waitFor();
  await press("New key");
  await type("Name", "laptop");
  await dialog.getByLabel("Team").selectOption("research");
  await type("Rate limit", "60/min");
  await press("Create key");
  const headers = { authorization: `Bearer ${await dialog.locator("code").innerText()}` };
  const isRefused = async () => (await fetch(`${host.url}/mcp`, { headers })).status === 401;
  assert(!(await isRefused()));
  await inspect("key");
  await press("Close");
  await see("60/min");
  await inspect("teams");
  await press("Revoke laptop");
  await press("Revoke", dialog);
  await see("Revoked");
  assert(await isRefused());
  await press("Delete research");
  await page.getByLabel("Also delete its data").check();
  await inspect("delete-team");
  await press("Delete", dialog);
  await page.getByRole("button", { name: "Delete research" }).waitFor({ state: "detached" });
  await host.api("POST", "/teams", { name: "research" });

  await go("Audit");
  await page.getByLabel("Kind").selectOption("Changes");
  await see("Add server");
  await inspect("audit");
  await go("Settings");
  await see("LATER");
  await inspect("settings");
  await press("Delete LATER");
  await press("Delete", dialog);
  await see("Missing");

  await go("Servers");
  await card("flaky").getByText("Failed", { exact: true }).waitFor();
  await see(MARKUP, card("flaky").locator("pre"));
  await see("oops", card("flaky").locator("pre"));
  await inspect("servers");
});
