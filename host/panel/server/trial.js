// A form that calls one tool.

import { request, serverPath } from "../api.js";
import { codeBlock, folded } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { field, form, input, select, textArea } from "../ui/forms.js";
import { refresh } from "../ui/loading.js";
import { badge } from "../ui/notices.js";
import { parseJson, parseObject, pretty } from "../ui/text.js";

/** @type {(id: string, tool: Tool) => Child} */
export function trial(id, tool) {
  const { properties, required } = tool.inputSchema ?? {};
  const known = Object.entries(properties ?? {}).map(([name, schema]) =>
    argument(name, schema ?? {}, Array.isArray(required) && required.includes(name)),
  );
  const others = textArea("", { placeholder: "{}" });
  const othersField = field("Arguments as JSON", others);
  const outcome = h("div.stack.tight", { role: "region", ariaLabel: `Result of ${tool.name}`, ariaLive: "polite" });
  async function call() {
    const given = Object.fromEntries(known.flatMap(({ read }) => read()));
    const body = { name: tool.name, arguments: { ...given, ...parseObject(others.value, "“Arguments”") } };
    fill(outcome);
    const response = await request("POST", `${serverPath(id)}/tools/call`, body);
    fill(outcome, shown(parseJson(await response.text(), "the result")));
    refresh();
  }
  const fields =
    known.length > 0 ? [known.map(({ element }) => element), folded("Other arguments", othersField)] : othersField;
  return [form("Call tool", call, fields), outcome];
}

/** @type {(name: string, schema: Schema, required: boolean) => {element: HTMLElement, read: () => [string, unknown][]}} */
function argument(name, schema, required) {
  const choices = Array.isArray(schema.enum) ? schema.enum : schema.type === "boolean" ? [true, false] : undefined;
  const isText = !choices && schema.type === "string";
  const isNumber = schema.type === "number" || schema.type === "integer";
  const placeholder =
    schema.default !== undefined ? JSON.stringify(schema.default) : isText ? "" : isNumber ? "a number" : "JSON";
  /** @type {(choice: unknown) => [string, string]} */
  const option = (choice) => [JSON.stringify(choice), typeof choice === "string" ? choice : JSON.stringify(choice)];
  const control = choices
    ? select([["", "—"], ...choices.map(option)])
    : isNumber
      ? input("", { placeholder })
      : textArea("", { placeholder });
  control.required = required && !isText;
  return {
    element: field(required ? `${name} (required)` : name, control, schema.description),
    read: () =>
      control.value === "" && !required ? [] : [[name, isText ? control.value : parseJson(control.value, `“${name}”`)]],
  };
}

/** @type {(result: ToolResult) => Child} */
function shown(result) {
  const parts = (Array.isArray(result.content) ? result.content : []).map((part) => {
    if (part?.type === "text") return codeBlock(part.text ?? "");
    const isPicture = part?.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(part.mimeType ?? "");
    return isPicture
      ? h("img", { src: `data:${part.mimeType};base64,${part.data}`, alt: "The tool's image" })
      : codeBlock(pretty(part));
  });
  const whole = folded("Whole result", codeBlock(pretty(result)));
  whole.open = parts.length === 0;
  return [
    h("div.badges", {}, result.isError ? badge("bad", "the tool reported an error") : badge("good", "result")),
    parts,
    whole,
  ];
}
