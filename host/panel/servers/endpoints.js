// Where clients reach a server.

import { copyable } from "../ui/controls.js";

/** @type {(server: Server) => [string, Child][]} */
export const endpoints = ({ url, sseUrl }) => [
  ["Streamable HTTP", copyable(url, "the Streamable HTTP URL")],
  ["HTTP+SSE", copyable(sseUrl, "the HTTP+SSE URL")],
];
