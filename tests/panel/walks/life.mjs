// Paste, install, call a tool, edit, pin, uninstall and purge. The server's every text is markup.

import assert from "node:assert/strict";
import { MARKUP, stranger, walk } from "./bed.mjs";

await walk({}, async ({ host, page, dialog, card, press, see, type, tab, go, choose, inspect, told }) => {
  await see("No servers yet");
  assert(!page.url().includes("sign-in"));
  await inspect("empty");

  await press("Add MCP server");
  await type("Paste anything", "just some words");
  await press("Continue");
  await see("Cannot read the text");
  await inspect("paste");
  const args = [...stranger.args, 'it\'s "two" words\\', ""];
  const entry = {
    ...stranger,
    args,
    env: { GREETING: "Howdy-there", TOKEN: `\${TOKEN}` },
    idleTimeout: 99,
    unheardOf: 1,
  };
  await type("Paste anything", JSON.stringify({ mcpServers: { notes: entry } }));
  await press("Continue");
  await see("unheardOf", dialog.locator(".notice"));
  await type("TOKEN", "secret-123");
  await inspect("review");
  await press("Install");
  await see(`started ${MARKUP}`, dialog);
  await page.reload();
  await see(`started ${MARKUP}`, dialog);
  await see("notes is ready, with 1 tool");
  await inspect("progress");

  async function greet(expected) {
    await page.getByText(`Greets ${MARKUP}`).first().click();
    await type("who (required)", "world");
    await type("times", "2");
    await press("Call tool");
    await see(`${expected} ${MARKUP}`, page.getByRole("region", { name: "Result of greet" }));
  }
  await go("Try a tool");
  await greet("Howdy-there world 2 321-terces");
  await inspect("tools");
  await tab("Logs");
  await see(`started ${MARKUP}`, page.getByRole("log"));
  await inspect("logs");
  await tab("Calls");
  await page.getByRole("cell", { name: /tools.call greet/ }).waitFor();
  await inspect("calls");

  await tab("Policy");
  await type("Deny", "gre*");
  await page.getByLabel("Hold back").check();
  await press("Save policy");
  await told("Saved notes");
  await inspect("policy");
  await tab("Tools");
  await see("policy or pinning holds them back");
  await tab("Policy");
  await type("Deny", "");
  await press("Save policy");
  await tab("Tools");
  await see(`Greets ${MARKUP}`);

  await choose("notes", "Edit");
  await dialog.waitFor();
  const values = await dialog.getByLabel("variable value").evaluateAll((all) => all.map(({ value }) => value));
  assert.deepEqual(values, ["********", `\${TOKEN}`]);
  await press("+ Add variable");
  await type("variable name", "NOTE");
  await type("variable value", " and more");
  await press("Save");
  await see("greet waits for approval");
  await see("and more", page.locator("ins"));
  await inspect("pins");
  await press("Approve greet");
  await see(`Greets ${MARKUP} and more`, page.getByRole("tabpanel"));
  await page.getByText("waits for approval").waitFor({ state: "detached" });
  await page.reload();
  await greet("Howdy-there world 2 321-terces");
  const { definition } = await host.api("GET", "/servers/notes");
  assert.deepEqual([definition.command, definition.idleTimeout], [["node", ...args], 99]);

  await go("← All servers");
  await see("2 calls and 0 errors", card("notes"));
  await choose("notes", "Uninstall");
  await see("are kept", dialog);
  await press("Uninstall", dialog);
  await see("Not installed", card("notes"));
  await choose("notes", "Purge");
  await see("cannot be undone", dialog);
  await inspect("purge");
  await press("Purge", dialog);
  await see("No servers yet");
  assert.deepEqual(await host.api("GET", "/servers"), []);
});
