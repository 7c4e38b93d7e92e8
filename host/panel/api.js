// The admin API, and the session that opens it. Paths are relative, for hosts behind a proxy.

import { parseJson } from "./ui/text.js";

const TOKEN = `mcpbay-csrf:${location.pathname}`;

/** @typedef {Record<string, unknown>} Input */

export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;

/** @param {string} key The admin key, or the code of a one-time link. */
export async function signIn(key) {
  const response = await send("POST", "panel-session", { key });
  localStorage.setItem(TOKEN, (await response.json()).token);
}

export async function signOut() {
  await send("DELETE", "panel-session");
  forgetSession();
}

function forgetSession() {
  if (!isSignedIn()) return;
  localStorage.removeItem(TOKEN);
  dispatchEvent(new Event("signed-out"));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Input} [input] The body of a POST or PUT, and else the query.
 * @param {AbortSignal} [signal]
 */
async function send(method, path, input = {}, signal = undefined) {
  const hasBody = method === "POST" || method === "PUT";
  const given = Object.entries(input).filter(([, value]) => value !== undefined && value !== "");
  const query = hasBody ? "" : String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  const response = await fetch(query ? `${path}?${query}` : path, {
    method,
    signal,
    headers: { "x-mcpbay-csrf": localStorage.getItem(TOKEN) ?? "", "content-type": "application/json" },
    body: hasBody ? JSON.stringify(input) : undefined,
  }).catch(() => {
    throw new Error("the host does not answer; check that it is running");
  });
  if (response.ok) return response;
  if (response.status === 401) forgetSession();
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error?.message ?? error ?? `the host answered with status ${response.status}; see its log`);
}

/** @type {typeof send} */
export const request = (method, path, input, signal) => send(method, `api/v1${path}`, input, signal);

/** @type {(method: string) => (path: string, input?: Input) => Promise<any>} */
const json = (method) => async (path, input) => (await request(method, path, input)).json();

/**
 * For what may be sent back, and so must keep its long integers.
 * @type {(path: string) => Promise<any>}
 */
const getExactly = async (path) => parseJson(await (await request("GET", path)).text(), "the host's reply");

export const api = { get: json("GET"), getExactly, post: json("POST"), put: json("PUT"), delete: json("DELETE") };

/** @param {string} id */
export const serverPath = (id) => `/servers/${encodeURIComponent(id)}`;

/** @param {string} name */
export const pluginPath = (name) => `/plugins/${encodeURIComponent(name)}`;
