// With 500 servers, a change redraws one card, and only the cards in reach are made.

import assert from "node:assert/strict";
import { walk } from "./bed.mjs";

await walk({}, async ({ host, page, card, see, type, choose, press, dialog }) => {
  await see("No servers yet");
  const charted = new Set();
  page.on("request", (request) => request.url().endsWith("/activity") && charted.add(request.url()));
  const servers = Array.from({ length: 500 }, (_, at) => ({
    name: `s${1000 + at}`,
    kind: "command",
    command: ["true"],
    enabled: false,
  }));
  await host.api("POST", "/import", { servers });
  while ((await host.api("GET", "/servers")).some(({ operation }) => operation));
  await page.reload();
  await see("500 servers");
  await see("No calls", card("s1000"));
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  await card("s1030").waitFor();
  await card("s1000").scrollIntoViewIfNeeded();
  assert((await page.locator("article").count()) < 100);

  await page.evaluate(() => {
    globalThis.redrawn = new Set();
    const note = ({ target }) =>
      target.matches(".cards, .activity") || redrawn.add(target.closest("article")?.ariaLabel);
    new MutationObserver((changes) => changes.forEach(note)).observe(document.querySelector(".cards"), {
      childList: true,
      subtree: true,
    });
  });
  await host.api("POST", "/servers/s1001/enable");
  await see("Failed", card("s1001"));
  assert.deepEqual(await page.evaluate(() => [...redrawn]), ["s1001"]);

  await type("Filter servers", "s1499");
  assert.equal(await page.locator("article").count(), 1);
  await choose("s1499", "Purge");
  await press("Purge", dialog);
  await see("499 servers");
  assert(charted.size < 100, `${charted.size} charts were fetched`);
});
