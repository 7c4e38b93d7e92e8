// A server's tools, with their schemas.

import { api, serverPath } from "../api.js";
import { button, codeBlock, folded } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { loaded } from "../ui/loading.js";
import { empty } from "../ui/page.js";
import { pretty } from "../ui/text.js";
import { trial } from "./trial.js";

/** @type {(id: string, cursor?: string) => HTMLElement} */
export function toolList(id, cursor) {
  return loaded(async () => {
    /** @type {{tools: Tool[], nextCursor?: string}} */
    const { tools, nextCursor } = await api.get(`${serverPath(id)}/tools`, { cursor });
    if (tools.length === 0 && !nextCursor) {
      return empty("No tools", "The server has none, or its policy or pinning holds them back.");
    }
    /** @type {HTMLElement} */
    const more = h(
      "div",
      {},
      button("Show more tools", () => more.replaceWith(toolList(id, nextCursor))),
    );
    return [
      h(
        "div.stack.tight",
        {},
        tools.map((tool) => entry(id, tool)),
      ),
      nextCursor && more,
    ];
  });
}

/** @type {(id: string, tool: Tool) => HTMLElement} */
function entry(id, tool) {
  const element = h(
    "details.box.tool",
    {},
    h("summary", {}, h("code", {}, tool.name), h("span.hint", {}, tool.description)),
  );
  const open = () =>
    element.append(h("div.stack", {}, trial(id, tool), folded("Definition and schema", codeBlock(pretty(tool)))));
  element.addEventListener("toggle", open, { once: true });
  return element;
}
