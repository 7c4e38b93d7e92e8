// What the host's plugins make of a command or a URL.

import { api } from "../api.js";

const TYPING_PAUSE = 250;

/** @type {(subject: {command: string[]} | {url: string}) => Promise<Detected>} */
export const detect = (subject) => api.post("/detect", subject);

/**
 * Keeps the first option of `choice` saying what is detected for the text in `source`.
 * @param {HTMLInputElement | HTMLTextAreaElement} source
 * @param {HTMLSelectElement} choice
 * @param {(text: string) => Promise<string | undefined>} describe
 */
export function showDetected(source, choice, describe) {
  const [option] = choice.options;
  const label = option.text;
  let timer = 0;
  async function update() {
    const text = source.value;
    // Half a command is no mistake yet, and a whole one is judged when the form is sent.
    const found = text.trim() && (await describe(text).catch(() => undefined));
    if (text === source.value) option.text = found ? `Detected: ${found}` : label;
  }
  source.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(update, TYPING_PAUSE);
  });
  // A paste may hold hundreds of servers, whose fields are folded away.
  const watcher = new IntersectionObserver((changes) => {
    if (!changes.some(({ isIntersecting }) => isIntersecting)) return;
    watcher.disconnect();
    update();
  });
  watcher.observe(choice);
}
