// A filter is uploaded, granted, applied, updated, disabled and removed; a broken file shows why.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MARKUP, stranger, walk } from "./bed.mjs";

const component = readFileSync(process.env.PANEL_FILTER);

/** The filter with another manifest, in a custom section that comes before its own. */
function withManifest(members) {
  const [name, manifest] = ["mcpbay-manifest", { name: "guard", kind: "filter", description: MARKUP, ...members }];
  const section = Buffer.from(String.fromCharCode(name.length) + name + JSON.stringify(manifest));
  const header = Buffer.from([0, (section.length & 127) | 128, section.length >> 7]);
  return Buffer.concat([component.subarray(0, 8), header, section, component.subarray(8)]);
}

await walk({}, async ({ host, page, dialog, card, press, see, type, tab, go, choose, inspect, closed }) => {
  async function upload(buffer) {
    await page.getByLabel("Plugin file").setInputFiles({ name: "guard.wasm", mimeType: "application/wasm", buffer });
    await press("Install");
  }
  const guard = () => host.api("GET", "/plugins/guard");

  await go("Plugins");
  await see("No plugins of your own yet");
  await press("Add plugin");
  await tab("Download");
  await type("URL", host.url.replace("http:", "https:"));
  await type("SHA-256", "0".repeat(64));
  await press("Install");
  await see("cannot download the plugin", dialog);
  await tab("Upload");
  await upload(Buffer.from("just some words"));
  await see("not a WebAssembly component", dialog);
  await inspect("plugin-upload");
  const asks = { hosts: ["*.example.com"], secrets: ["VENDOR_KEY"] };
  await upload(withManifest({ version: "1.0.0", ...asks }));
  await page.getByLabel("Read the secret VENDOR_KEY").check();
  await type("Also let it reach", "api.example.com");
  await inspect("plugin-permissions");
  await press("Save");
  await see("Reach api.example.com", card("guard"));
  await see(MARKUP, card("guard"));
  assert.deepEqual((await guard()).grants.secrets, ["VENDOR_KEY"]);
  await choose("guard", "Permissions");
  await page.getByLabel("Read the secret VENDOR_KEY").uncheck();
  await press("Save");
  await closed();
  const { grants } = await guard();
  assert.deepEqual([grants.hosts, grants.secrets], [["api.example.com"], []]);

  await choose("guard", "Apply to all servers");
  await type("Position", "3");
  await type("Settings", "[]");
  await press("Apply");
  await see("must be a JSON object", dialog);
  await type("Settings", '{"refuseCalls": true}');
  await inspect("plugin-apply");
  await press("Apply");
  await see("Every tool call passes through guard");
  assert.deepEqual((await guard()).everywhere, { position: 3, settings: { refuseCalls: true } });

  const filters = [{ plugin: "guard", settings: { refuseCalls: false } }];
  const command = [stranger.command, ...stranger.args];
  await host.api("POST", "/servers", { definition: { name: "notes", kind: "command", command, filters }, wait: true });
  await host.api("POST", "/servers/notes/tools/call", { name: "greet", arguments: { who: "you" } });
  await see(/\d calls in .* 0 traps/, card("guard"));

  await press("Add plugin");
  await upload(withManifest({ version: "2.0.0", ...asks, storage: true }));
  await see("install it with Replace ticked", dialog);
  await page.getByLabel("Replace the plugin").check();
  await press("Install");
  await see("Keep data of its own", dialog);
  await inspect("plugin-update");
  await press("Cancel");
  writeFileSync(join((await host.api("GET", "/host")).pluginFolder, "torn.wasm"), "just some words");
  await see("not a WebAssembly component", card("torn"));
  await see("Version 2.0.0 waits", card("guard"));
  await inspect("plugins");
  await press("Review", card("guard"));
  await press("Approve");
  await see("Filter · 2.0.0", card("guard"));
  assert((await guard()).grants.storage);

  await go("Servers");
  await choose("notes", "Edit");
  await type("Name", "renamed");
  await press("Save");
  await go("renamed");
  await tab("Details");
  await see("guard", page.getByRole("tabpanel"));
  await inspect("details");
  assert.deepEqual((await host.api("GET", "/servers/notes")).definition.filters, filters);

  await go("Plugins");
  await choose("stdio-bridge", "Disable");
  await press("Disable", dialog);
  await see("Disabled", card("stdio-bridge"));
  await go("Servers");
  await see("use Enable on the Plugins page", card("renamed"));
  await go("the Plugins page");
  await choose("stdio-bridge", "Enable");
  await see("Enabled", card("stdio-bridge"));

  await choose("guard", "Stop applying to all");
  await press("Stop applying");
  await page.getByText("Every tool call passes through").waitFor({ state: "detached" });
  await choose("guard", "Settings");
  await type("Settings", '{"account": 9007199254740993}');
  await press("Save");
  await closed();
  await page.reload();
  await choose("guard", "Settings");
  assert.match(await dialog.getByRole("textbox").inputValue(), /9007199254740993/);
  await press("Cancel");
  for (const name of ["guard", "torn"]) {
    await choose(name, "Remove");
    await press("Remove", dialog);
    await card(name).waitFor({ state: "detached" });
  }
  await see("No plugins of your own yet");
});
