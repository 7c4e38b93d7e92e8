// A remote server that needs OAuth, against npm's oidc-provider, and another from a registry.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { MARKUP, start, walk } from "./bed.mjs";

const open = await start(process.env.PANEL_FIXTURE, ["--listen", "127.0.0.1:0"], /(.+)\n/);
const guarded = await start(process.execPath, [process.env.PANEL_PROVIDER, new URL(open).origin], /^(http.+)\n/m);
const remotes = [{ type: "streamable-http", url: open }];
const entry = { server: { name: "org.example/weather", version: "1.0.0", description: MARKUP, remotes } };
const registry = createServer((request, response) => {
  response.end(JSON.stringify(request.url.includes("/versions/") ? entry : { servers: [entry] }));
});
await once(registry.listen(0, "127.0.0.1").unref(), "listening");

await walk(
  { registry: `http://127.0.0.1:${registry.address().port}` },
  async ({ host, page, dialog, card, press, see, type, tab, go, choose, inspect, told }) => {
    await press("Add MCP server");
    await tab("Remote URL");
    await type("Name", "tracker");
    await type("URL", guarded);
    await inspect("remote");
    await press("Install");
    await see("This server needs a login", dialog);
    await dialog.getByRole("button", { name: "Authorize" }).waitFor();
    await press("Later");

    async function logIn(name, signIn) {
      const opened = page.context().waitForEvent("page");
      await press("Authorize", card(name));
      const provider = await opened;
      await see("OAuth pending", card(name));
      await signIn?.(provider);
      await press("Continue", provider);
      await see("Logged in", provider);
      assert.equal(await provider.evaluate(() => opener), null);
      await provider.close();
      await see("OAuth authorized", card(name));
      await see("Running", card(name));
    }
    await logIn("tracker", async (provider) => {
      await provider.locator("[name=login]").fill("tester");
      await provider.locator("[name=password]").fill("any");
      await press("Sign-in", provider);
    });

    await go("tracker");
    await page.getByText("echo", { exact: true }).click();
    await type("Arguments as JSON", '{"text": "through the login"}');
    await press("Call tool");
    await see("through the login", page.getByRole("region", { name: "Result of echo" }));
    await see("OAuth authorized");
    await choose("tracker", "Log out");
    await press("Log out", dialog);
    await see("This server needs a login");

    const described = await (await fetch(new URL("/.well-known/oauth-protected-resource/mcp", guarded))).json();
    const registration = await fetch(`${described.authorization_servers[0]}/reg`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({
        redirect_uris: [`${host.url}/mcp-oauth/callback`],
        grant_types: ["authorization_code", "refresh_token"],
      }),
    });
    const client = await registration.json();
    await go("Servers");
    await press("Add MCP server");
    await tab("Remote URL");
    await type("Name", "registered");
    await type("URL", guarded);
    await page.getByText("Pre-registered OAuth client").click();
    await type("Client id", client.client_id);
    await type("Client secret", client.client_secret);
    await type("Scope", "notes");
    await page.getByText("More settings").click();
    await type("Other settings", '{"oauth": {"assume_pkce": true}}');
    await press("Install");
    await press("Later");
    await choose("registered", "Edit");
    assert.equal(await dialog.getByLabel("Client secret").inputValue(), "********");
    assert.match(await dialog.getByLabel("Other settings").inputValue(), /assume_pkce/);
    await inspect("edit");
    await press("Save");
    await told("Saved registered");
    const asked = page.context().waitForEvent("request", (request) => request.url().includes("client_id="));
    await logIn("registered");
    assert.equal(new URL((await asked).url()).searchParams.get("client_id"), client.client_id);

    await host.api("PUT", "/secrets/TEAM_TOKEN", { value: "of the team", team: "default" });
    await press("Add MCP server");
    const pasted = { mcpServers: { other: { url: open, headers: { "X-Token": `\${TEAM_TOKEN}` } } } };
    await type("Paste anything", JSON.stringify(pasted));
    await press("Continue");
    await see("will be given their secret TEAM_TOKEN", dialog);
    await page.keyboard.press("Escape");
    await dialog.waitFor({ state: "detached" });

    await press("Add MCP server");
    await tab("Catalog");
    await type("Search the MCP Registry", "weather");
    await press("Search");
    await see(MARKUP);
    await inspect("catalog");
    await press("Choose org.example/weather");
    await press("Install");
    await see("is ready", dialog);
  },
);
