// A server's log, as it is written.

import { request, serverPath } from "../api.js";
import { h } from "../ui/dom.js";
import { poll } from "../ui/loading.js";

const KEPT_CHARACTERS = 200_000;

/** @type {(id: string, signal: AbortSignal) => Child} */
export function liveLog(id, signal) {
  const log = h("pre.log", { tabIndex: 0, role: "log", ariaLabel: "Log", ariaLive: "off" });
  const text = log.appendChild(new Text());
  async function follow() {
    const { body } = await request("GET", `${serverPath(id)}/logs`, { follow: true }, signal);
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    text.data = "";
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      text.appendData(chunk.value);
      text.deleteData(0, Math.max(0, text.length - KEPT_CHARACTERS));
      if (isAtEnd) log.scrollTop = log.scrollHeight;
    }
  }
  return [log, poll(signal, 2000, follow)];
}
