// Wording that several pages share.

/** @type {(text: string) => string} */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {(error: unknown) => string} */
export const messageOf = (error) => capitalized(error instanceof Error ? error.message : String(error));

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(time: string) => string} */
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** @type {(text: string) => string[]} */
export const listed = (text) => text.split(/[,\n]/).flatMap((item) => item.trim() || []);

/** @type {(value: unknown) => string} */
export const pretty = (value) => JSON.stringify(value, null, 2);

/**
 * Parses JSON that will be written again, without rounding its long integers.
 * @param {string} text
 * @param {string} subject What to call it in an error.
 */
export function parseJson(text, subject) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keep = (_, value, context) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && context && JSON.rawJSON
      ? JSON.rawJSON(context.source)
      : value;
  try {
    return JSON.parse(text, keep);
  } catch (error) {
    throw new Error(`${subject} is not JSON: ${messageOf(error)}`);
  }
}

/** @type {(text: string, subject: string) => Record<string, unknown>} */
export function parseObject(text, subject) {
  const value = parseJson(text.trim() || "{}", subject);
  if (!text.trim() || text.trim().startsWith("{")) return value;
  throw new Error(`${subject} must be a JSON object, such as {"name": "value"}`);
}
