// A package is upgraded and rolled back; the public URL is changed; the audit log is paged.

import assert from "node:assert/strict";
import { walk } from "./bed.mjs";
import { npmRegistry } from "./npm-registry.mjs";

const registry = await npmRegistry("notes-server");
registry.publish("1.0.0");

await walk(
  { variables: { NPM_CONFIG_REGISTRY: registry.url, npm_config_registry: registry.url } },
  async ({ host, page, dialog, card, press, see, type, tab, go, choose, inspect, told }) => {
    const detected = (text) =>
      dialog.locator("option:checked", { hasText: `Detected: ${text}` }).waitFor({ state: "attached" });
    await press("Add MCP server");
    await tab("Remote URL");
    await type("URL", `${registry.url}/sse?key=1`);
    await detected("HTTP+SSE");
    await tab("Command");
    await type("Launch command", "uvx notes");
    await detected("python:");
    await type("Launch command", "npx -y @playwright/mcp");
    await dialog.locator("option:checked", { hasText: /node:.*, headed/ }).waitFor({ state: "attached" });
    await type("Name", "notes");
    await type("Launch command", "npx -y notes-server");
    await inspect("command");
    await press("Install");
    await see("notes is ready", dialog);
    await go("Try a tool");
    await tab("Details");
    await see("notes-server 1.0.0");
    registry.publish("2.0.0");
    for (const [action, version] of [
      ["Upgrade", "2.0.0"],
      ["Roll back", "1.0.0"],
    ]) {
      await choose("notes", action);
      await see("notes is ready", dialog);
      await press("Done");
      await see(`notes-server ${version}`);
    }

    await go("Settings");
    await type("Where clients reach this host", "gateway.example");
    await press("Save");
    await see("Expected a URL such as");
    await type("Where clients reach this host", "https://gateway.example/tools/");
    await press("Save");
    await told("Saved the public URL");
    await go("Servers");
    await see("https://gateway.example/tools/mcp/notes/mcp", card("notes"));
    await go("Settings");
    await type("Where clients reach this host", "");
    await press("Save");
    await page.getByPlaceholder(host.url).waitFor();

    // So many at once that some share a millisecond.
    const call = () => host.api("POST", "/servers/notes/tools/call", { name: "greet", arguments: { who: "you" } });
    await Promise.all(Array.from({ length: 130 }, call));
    const all = () => host.api("GET", "/audit?limit=1000");
    while ((await all()).filter(({ kind }) => kind === "call").length < 130);
    const entries = await all();
    assert(!entries.some(({ method }) => method === "detect"));
    await go("Audit");
    const times = [];
    for (;;) {
      await page.locator("tbody").waitFor();
      times.push(...(await page.locator("time").evaluateAll((all) => all.map(({ dateTime }) => dateTime))));
      if ((await page.getByRole("button", { name: "Older" }).count()) === 0) break;
      await press("Older");
    }
    assert.deepEqual(
      times,
      entries.map(({ time }) => time),
    );
    await press("Newer");
    await page.getByRole("button", { name: "Older" }).waitFor();
  },
);
