// Calls and errors in the last hour.

import { h } from "../ui/dom.js";
import { counted } from "../ui/text.js";

const MINUTES_A_BAR = 2;

/** @type {(minutes: Activity["minutes"]) => {calls: number, errors: number}} */
const total = (minutes) =>
  minutes.reduce((sum, { calls, errors }) => ({ calls: sum.calls + calls, errors: sum.errors + errors }), {
    calls: 0,
    errors: 0,
  });

/** @type {(minutes: Activity["minutes"]) => Child} */
export function chart(minutes) {
  const bars = Array.from({ length: Math.ceil(minutes.length / MINUTES_A_BAR) }, (_, at) =>
    total(minutes.slice(at * MINUTES_A_BAR, (at + 1) * MINUTES_A_BAR)),
  );
  const most = Math.max(1, ...bars.map((bar) => bar.calls));
  const drawn = bars.map(({ calls, errors }) => {
    const bar = h(calls ? "i.used" : "i");
    bar.style.setProperty("--height", `${(100 * calls) / most}%`);
    bar.style.setProperty("--errors", `${(100 * errors) / (calls || 1)}%`);
    return bar;
  });
  const { calls, errors } = total(minutes);
  const caption = calls ? `${counted(calls, "call")} and ${counted(errors, "error")}` : "No calls";
  return [h("div.bars", { ariaHidden: "true" }, drawn), h("p.hint", {}, `${caption} in the last hour`)];
}
