// "Add plugin".

import { api } from "../api.js";
import { tabs } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, form, input } from "../ui/forms.js";
import { refresh } from "../ui/loading.js";
import { toast } from "../ui/notices.js";
import { editRights, reviewUpdate, rightsIn } from "./rights.js";

export function openInstallDialog() {
  openDialog("Add plugin", (close) => tabs({ Upload: () => upload(close), Download: () => download(close) }));
}

/** @param {() => void} close */
function upload(close) {
  const file = h("input", { type: "file", accept: ".wasm", required: true });
  const read = async () => ({ wasm: await inBase64(/** @type {FileList} */ (file.files)[0]) });
  return installing(
    read,
    close,
    field("Plugin file", file, "A .wasm file. It gets no permission until you grant one."),
  );
}

/** @param {() => void} close */
function download(close) {
  const url = input("", { required: true, inputMode: "url", placeholder: "https://example.com/plugin.wasm" });
  const digest = input("", { required: true });
  const read = async () => ({ url: url.value.trim(), sha256: digest.value.trim() });
  return installing(read, close, field("URL", url), field("SHA-256", digest, "As its publisher gives it."));
}

/** @type {(read: () => Promise<object>, close: () => void, ...fields: Child[]) => HTMLElement} */
function installing(read, close, ...fields) {
  const [replace, replaceLabel] = checkbox("Replace the plugin that has its name", false);
  async function submit() {
    /** @type {PluginListing} */
    const plugin = await api.post("/plugins", { ...(await read()), replace: replace.checked });
    close();
    refresh();
    if (plugin.update) return reviewUpdate(plugin);
    if (rightsIn(plugin.asks).length > 0 && rightsIn(plugin.grants).length === 0) editRights(plugin);
    toast(`Installed ${plugin.name} ${plugin.version}`);
  }
  return form("Install", submit, fields, replaceLabel);
}

/** @type {(file: File) => Promise<string>} */
const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`cannot read ${file.name}; choose it again`));
    reader.readAsDataURL(file);
  });
