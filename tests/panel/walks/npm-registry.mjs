// An npm registry with one package, which is the stranger's server.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stranger } from "./bed.mjs";

function pack(manifest) {
  const folder = mkdtempSync(join(tmpdir(), "mcpbay-package-"));
  mkdirSync(join(folder, "package"));
  writeFileSync(join(folder, "package/package.json"), JSON.stringify(manifest));
  writeFileSync(join(folder, "package/index.mjs"), `#!/usr/bin/env node\n${readFileSync(stranger.args[0])}`);
  const archive = execFileSync("tar", ["-czf", "-", "package"], { cwd: folder });
  rmSync(folder, { recursive: true });
  return archive;
}

export async function npmRegistry(name) {
  const [bodies, versions] = [new Map(), {}];
  const server = createServer(({ url }, response) => {
    response.writeHead(bodies.has(url) ? 200 : 404, { connection: "close" }).end(bodies.get(url));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  function publish(version) {
    const [manifest, path] = [{ name, version, bin: { [name]: "index.mjs" } }, `/${name}/-/${name}-${version}.tgz`];
    versions[version] = { ...manifest, dist: { tarball: url + path } };
    bodies.set(path, pack(manifest));
    bodies.set(`/${name}`, JSON.stringify({ name, versions, "dist-tags": { latest: version } }));
  }
  return { url, publish };
}
